"""Whole commands, from start to exit."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from bench.ct import write_ct_scans
from bench.harness import JAXSEG, wall_seconds
from bench.ratios import Spread
from bench.record import aligned
from bench.workers.protocol import Job

Times = dict[str, list[float]]
_SIDE, _DEPTH, _USAGE_ERROR = 256, 155, 2
_CT_SLICES, _CT_STEPS = 300, 150


def time_commands(job: Job, rounds: int, files: int) -> Times:
    """The job's model predicts. Short commands run `rounds` times, and the others once."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        model, (pictures, volume) = scratch / "model.safetensors", _synthetic_inputs(scratch, files)
        wall_seconds([sys.executable, "-m", "bench.workers.untrained", job.model, job.height, model], {})

        def run(count: int, *arguments: object, status: int = 0) -> list[float]:
            own_cache = {"JAXSEG_CACHE": str(scratch / "cache")}  # so that the first prediction compiles
            return [wall_seconds([*JAXSEG, *arguments], own_cache, status=status) for _ in range(count)]

        def predict(source: Path, count: int = 1) -> list[float]:
            return run(count, "predict", model, source, "--out", scratch / "masks" / source.name, "--overwrite")

        return {
            "--help": run(rounds, "--help"),
            "train --help": run(rounds, "train", "--help"),
            "a bad flag": run(rounds, "train", "--no-such-flag", status=_USAGE_ERROR),
            "predict one slice, first": predict(pictures / "0.png"),
            "predict one slice, repeated": predict(pictures / "0.png", rounds),
            f"predict a volume of {_DEPTH} slices, first": predict(volume),
            f"predict {files:,} files": predict(pictures),
            **_time_default_model(scratch),
        }


def _time_default_model(scratch: Path) -> Times:
    """The demo with nothing compiled, and a large CT. Its model is trained, as a mask of noise would mislead."""
    own_cache, (training, scan) = {"JAXSEG_CACHE": str(scratch / "cache")}, write_ct_scans(scratch, _CT_SLICES)
    model = ["--model", "unet_light", "--steps", _CT_STEPS]
    wall_seconds([*JAXSEG, "train", "--data", training, *model, "--out", scratch / "ct"], own_cache)
    shutil.rmtree(scratch / "cache" / "compiled", ignore_errors=True)  # the download stays
    demo = wall_seconds([sys.executable, "-m", "jaxseg.run", "--out", scratch / "demo"], own_cache)
    predict = [*JAXSEG, "predict", scratch / "ct", scan, "--out", scratch / "ct masks", "--overwrite"]
    wall_seconds(predict, own_cache)
    before = _cpu_seconds()
    wall = wall_seconds(predict, own_cache)
    title = f"unet_light: predict a 512x512x{_CT_SLICES} CT, repeated"
    return {"unet_light: the demo": [demo], title: [wall], f"{title}, in CPU-seconds": [_cpu_seconds() - before]}


def _cpu_seconds() -> float:
    """Of the commands that have ended."""
    used = os.times()
    return used.children_user + used.children_system


def command_table(job: Job, times: Times) -> str:
    lines = [[title, f"{Spread.of(s):.2f}" if len(s) > 1 else f"{s[0]:.2f}"] for title, s in times.items()]
    return f"Whole commands, with {job.model}: seconds from start to exit\n{aligned(lines)}"


def _synthetic_inputs(folder: Path, files: int) -> tuple[Path, Path]:
    """A folder of PNG slices and a NIfTI volume, of smooth noise."""
    import nibabel  # here, so that the other suites need no medical file reader

    rng, pictures, volume = np.random.default_rng(0), folder / "slices", folder / "volume.nii.gz"

    def noise() -> Image.Image:
        return Image.fromarray(rng.integers(256, size=(16, 16), dtype=np.uint8)).resize((_SIDE, _SIDE))

    pictures.mkdir()
    for index in range(files):
        noise().save(pictures / f"{index}.png")
    nibabel.save(nibabel.Nifti1Image(np.dstack([noise() for _ in range(_DEPTH)]), np.eye(4)), volume)
    return pictures, volume
