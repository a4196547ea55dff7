"""Time training and prediction in jaxseg, Keras on TensorFlow and PyTorch. See bench/README.md."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.harness import ENVIRONMENT, BenchError, is_installed, measure
from bench.options import interpreter, positive
from bench.ratios import SUBJECT, ratios, table
from bench.record import save
from bench.workers.protocol import Job

SIZE_AND_BATCH = {"unet_vgg16": (256, 4), "dsc": (100, 2), "dic": (200, 2)}
PEER_MODULES = {"keras": ("keras", "tensorflow"), "torch": ("torch",)}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    add, frameworks = parser.add_argument, [SUBJECT, *PEER_MODULES]
    add("--models", nargs="+", choices=SIZE_AND_BATCH, default=list(SIZE_AND_BATCH))
    add("--frameworks", nargs="+", choices=frameworks, default=frameworks)
    add("--size", type=positive, help="the input's side (for dic, the larger one); default: the paper's")
    add("--batch", type=positive, help="default: 4 for unet_vgg16, else 2")
    add("--images", type=positive, help="in an epoch; default: four batches")
    add("--rounds", type=positive, default=5, help="timed calls after the first; default: 5")
    add("--out", type=Path, default=Path("runs/bench/speed.json"), help="default: %(default)s")
    for peer, compiler in (("keras", "jit_compile"), ("torch", "torch.compile")):
        add(f"--{peer}-python", type=interpreter, default=sys.executable, help="default: this interpreter")
        add(f"--{peer}-compile", choices=("auto", "on", "off"), default="auto", help=f"use {compiler}")
    return parser.parse_args(argv)


def job_for(model: str, options: argparse.Namespace) -> Job:
    size, batch = SIZE_AND_BATCH[model]
    batch = options.batch or batch
    job = Job(model, options.size or size, batch, options.images or 4 * batch)
    if job.images % job.batch:
        raise BenchError(f"--images {job.images} is not a whole number of batches of {job.batch}.")
    if job.size < 32 or (model == "unet_vgg16" and job.size % 16):
        raise BenchError("--size must be at least 32, and for unet_vgg16 a multiple of 16.")
    return job


def worker_commands(options: argparse.Namespace) -> dict[str, list[str]]:
    """How to start each chosen framework that is installed."""
    commands = {}
    for name in options.frameworks:
        module = ["-m", f"bench.workers.{name}_worker"]
        if name == SUBJECT:
            commands[name] = [sys.executable, *module]
        elif is_installed(python := getattr(options, f"{name}_python"), PEER_MODULES[name]):
            commands[name] = [python, *module, getattr(options, f"{name}_compile")]
    return commands


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(argv)
    jobs, commands = [job_for(model, options) for model in options.models], worker_commands(options)
    absent = [name for name in options.frameworks if name not in commands]
    for name in absent:
        print(f"{name} is absent. Name an interpreter that has it with --{name}-python.")
    if not commands:
        raise BenchError("There is nothing to time.")

    models: list[dict[str, Any]] = []
    for job in jobs:
        print(f"Timing {job.model} in {', '.join(commands)}...", file=sys.stderr)
        results = measure(job, commands, options.rounds)
        print(table(job, results), end="\n\n", flush=True)
        frameworks = {name: asdict(result) for name, result in results.items()}
        against = {row: asdict(ratio) for row, ratio in ratios(results).items()}
        models.append(asdict(job) | {"frameworks": frameworks, "ratios": against})
        save(options.out, {"environment": ENVIRONMENT, "absent": absent, "models": models})
    print(f"Saved {options.out}")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
