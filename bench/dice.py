"""Dice for a training budget, in jaxseg and in a PyTorch peer. See bench/README.md."""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from typing import Any

import jaxseg
from bench.harness import ENVIRONMENT, JAXSEG, BenchError, wall_seconds
from bench.options import interpreter
from bench.record import aligned, save
from jaxseg.config import SAVED_AS, read_toml
from jaxseg.files import read_csv
from jaxseg.pretrained import SOURCES, hub

Result = dict[str, Any]  # seconds, training_seconds, steps, version, and two Dice scores by the title of its row
WEIGHTS = SOURCES["resnet18"]


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.dice", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", required=True, help="manifests (image,mask,patient,split), or their folders")
    add("--minutes", type=float, required=True, help="of training")
    add("--seeds", type=int, nargs="*", default=[0, 1, 2], help="default: 0 1 2")
    add("--torch-python", type=interpreter, help="an interpreter with the peer; without it, the peer is not run")
    add("--peer-seeds", type=int, nargs="*", help="default: --seeds")
    add("--out", type=Path, required=True, help="a folder; finished runs in it are reused")
    options = parser.parse_args(argv)
    options.data, options.out = [data.resolve() for data in options.data], options.out.resolve()
    if options.peer_seeds and not options.torch_python:
        parser.error("--peer-seeds needs --torch-python")
    if options.peer_seeds is None:
        options.peer_seeds = options.seeds if options.torch_python else []
    return options


def dice_of(summary: dict[str, Any]) -> list[float]:
    return [summary["scan_dice"], summary["patient_dice"]]


def run_jaxseg(data: Path, minutes: float, seed: int, run: Path) -> Result:
    hub.fetch(WEIGHTS)  # a download is not part of the time
    command = [*JAXSEG, "train", "--data", data, "--minutes", minutes, "--seed", seed, "--out", run]
    with tempfile.TemporaryDirectory() as empty:  # every run compiles, as a first one does
        seconds = wall_seconds(command, {"JAX_COMPILATION_CACHE_DIR": empty})
    metrics = json.loads((run / "metrics.json").read_text())
    return {
        "seconds": seconds,
        "training_seconds": metrics["training_seconds"],
        "steps": read_toml(run / SAVED_AS)["steps"],
        "version": f"{jaxseg.__version__} on JAX {version('jax')}",
        "dice": {"jaxseg": dice_of(metrics["test"])},
    }


def run_peer(python: str, data: Path, minutes: float, seed: int, run: Path) -> Result:
    manifest = data / "manifest.csv" if data.is_dir() else data
    if ".nii" in read_csv(manifest)[0]["image"]:
        name, arguments = "unet3d", [manifest]
    else:
        hub.fetch(WEIGHTS)
        name, arguments = "smp", [manifest, hub.cached_path(WEIGHTS)]
    seconds = wall_seconds([python, "-m", f"bench.workers.{name}_recipe", *arguments, minutes, seed, run], ENVIRONMENT)
    dice = {}
    for title, masks in {name: "plain", f"{name}, largest component": "largest"}.items():
        dice[title] = dice_of(jaxseg.score(run / masks, manifest, split="test"))
    return json.loads((run / "run.json").read_text()) | {"seconds": seconds, "dice": dice}


def data_name(data: Path) -> str:
    return data.name if data.is_dir() else data.parent.name if data.stem == "manifest" else data.stem


def finished(name: str, train: Callable[..., Result], data: Path, seed: int, options: argparse.Namespace) -> Result:
    """A run's result, from an earlier call if there is one. An interrupted run starts again: its time is lost."""
    run = options.out / data_name(data) / f"{name}-{options.minutes:g}min-seed{seed}"
    file = run / "result.json"
    if not file.exists():
        print(f"Running {run}...", file=sys.stderr)
        shutil.rmtree(run, ignore_errors=True)
        result = train(data, options.minutes, seed, run)
        overhead = result["seconds"] - result["training_seconds"]
        save(file, {"data": str(data), "seed": seed, "overhead_seconds": overhead, **result})
    if (result := json.loads(file.read_text()))["data"] != str(data):
        raise BenchError(f"{run} was trained on {result['data']}. Choose another --out.")
    return result


def table(results: Sequence[Result]) -> str:
    """The mean and range over seeds."""
    rows = defaultdict(list)
    for result in results:
        for title, (by_scan, by_patient) in result["dice"].items():
            rows[title].append(result | {"scan": by_scan, "patient": by_patient})
    columns = {
        "scan": ".3f",
        "patient": ".3f",
        "steps": ".0f",
        "training_seconds": ".0f",
        "overhead_seconds": ".0f",
        "seconds": ".0f",
    }
    lines = [["", "seeds", "Dice per scan", "per patient", "steps", "training, s", "overhead, s", "start to exit, s"]]
    for title, runs in rows.items():
        cells = [_summary([run[key] for run in runs], spec) for key, spec in columns.items()]
        lines.append([title, " ".join(str(run["seed"]) for run in runs), *cells])
    return aligned(lines)


def _summary(values: list[float], spec: str) -> str:
    return f"{mean(values):{spec}}" + (f" ({min(values):{spec}} to {max(values):{spec}})" if len(values) > 1 else "")


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(argv)
    sides = ("jaxseg", run_jaxseg, options.seeds), ("peer", partial(run_peer, options.torch_python), options.peer_seeds)
    runs = []
    for data in options.data:
        results = [
            finished(name, train, data, seed, options)
            for seed in sorted({*options.seeds, *options.peer_seeds})  # the two sides alternate
            for name, train, seeds in sides
            if seed in seeds
        ]
        print(f"{data}, {options.minutes:g} minutes\n{table(results)}\n", flush=True)
        runs += results
    file = options.out / f"dice-{options.minutes:g}min.json"
    save(file, {"minutes": options.minutes, "peer_environment": ENVIRONMENT, "runs": runs})
    print(f"Saved {file}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, jaxseg.JaxsegError) as error:
        sys.exit(str(error))
