"""Time checking and preparing a data set, at its size and at ten times that. See bench/README.md."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.data_probes import Figures, checking, isolated, preparing, refusing
from bench.data_sets import enlarge, oversized_files, synthetic_ct
from bench.harness import BenchError
from bench.options import positive
from bench.record import save
from jaxseg.errors import JaxsegError

SIZE, BATCH = 256, 4
MEMORY_CAP = 4_000_000_000


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.data", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="MANIFEST", help="of 2D pictures with masks")
    add("--copies", type=positive, default=10, help="how many times larger the second set is; default: 10")
    add("--ct-slices", type=positive, default=2000, help="of the synthetic CT; default: 2000")
    add("--image-ms", type=float, help="training time an image, from bench.speed, for shares of an epoch")
    add("--out", type=Path, default=Path("runs/bench/data.json"), help="default: %(default)s")
    return parser.parse_args(argv)


def describe(checked: Figures, prepared: Figures, image_ms: float | None) -> str:
    slices, training = prepared["slices"], prepared["training_slices"]

    def line(title: str, seconds: float, count: int, peak: int, share: bool) -> str:
        text = f"  {title:<22}{seconds:8.2f} s{1000 * seconds / count:8.3f} ms a slice"
        text += f"   peak {peak / 1e9:.2f} GB"
        if share and image_ms:
            text += f"{1000 * seconds / (image_ms * training):8.1%} of an epoch"
        return text

    return "\n".join(
        [
            f"{slices:,} slices, {training:,} of them for training",
            line("check, whole process", checked["seconds"], slices, checked["peak_bytes"], False),
            line("read and prepare, once", prepared["prepare_seconds"], slices, prepared["peak_bytes"], True),
            line("draw, each epoch", prepared["draw_seconds"], training, prepared["peak_bytes"], True),
        ]
    )


def measure_set(manifest: Path, scratch: Path, image_ms: float | None) -> dict[str, Figures]:
    checked = isolated(checking, manifest, scratch)
    prepared = isolated(preparing, manifest, SIZE, BATCH)
    print(describe(checked, prepared, image_ms), flush=True)
    return {"check": checked, "prepare": prepared}


def measure_limits(scratch: Path, ct_slices: int) -> dict[str, Figures]:
    found = {f"{p.name} is refused": isolated(refusing, p, cap=MEMORY_CAP) for p in oversized_files(scratch)}
    image, mask = synthetic_ct(scratch, ct_slices)
    found[f"512x512x{ct_slices} CT passes"] = isolated(checking, image, scratch, mask, cap=MEMORY_CAP)
    print(f"Whole processes under a cap of {MEMORY_CAP / 1e9:g} GB")
    for title, figures in found.items():
        print(f"  {title:<26}{figures['seconds']:6.2f} s   peak {figures['peak_bytes'] / 1e9:.2f} GB")
    return found


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(argv)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        given = measure_set(options.data, scratch, options.image_ms)
        larger = measure_set(enlarge(options.data, scratch, options.copies), scratch, options.image_ms)
        growth = {part: larger[part]["peak_bytes"] - given[part]["peak_bytes"] for part in given}
        print(
            "Peak memory grows by",
            ", ".join(f"{size / 1e9:.2f} GB to {part}" for part, size in growth.items()),
        )
        limits = measure_limits(scratch, options.ct_slices)
    save(options.out, {"image_ms": options.image_ms, "given": given, "larger": larger, "limits": limits})
    print(f"Saved {options.out}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, JaxsegError) as error:
        sys.exit(str(error))
