"""Time the named models in jaxseg, Keras and PyTorch, and whole commands. See bench/README.md."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from bench import jobs
from bench.commands import command_table, time_commands
from bench.harness import ENVIRONMENT, FAILED, BenchError, is_installed, measure
from bench.options import interpreter, positive
from bench.ratios import PEERS, RUNTIME, SUBJECT, Comparison
from bench.record import machine, save
from bench.tables import TITLES, summary, tables
from bench.workers.layouts import LAYOUTS
from bench.workers.protocol import PREDICT, TRAIN, Job
from jaxseg.models.catalogue import catalogue

MODULES = {SUBJECT: (), "keras": ("keras", "tensorflow"), "torch": ("torch",), RUNTIME: ("onnx", "onnxruntime")}
SUITES = ("models", "commands", "untuned")
Entry = dict[str, Any]


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help=f"only {', '.join(jobs.REPRESENTATIVE)}; the default on a GPU")
    add(
        "--models",
        nargs="+",
        choices=[*catalogue(), "all"],
        metavar="NAME",
        help="these, or all; default: one of each kind",
    )
    add(
        "--suites",
        nargs="+",
        choices=SUITES,
        help="default: models and commands, or with --quick or --models the first",
    )
    add("--frameworks", nargs="+", choices=MODULES, default=list(MODULES))
    add("--size", type=positive, help="the input's side in the models suite; default: the recipe's")
    add("--batch", type=positive, help="in the models suite; default: the recipe's")
    add("--steps", type=positive, help="in a timed call; default: 1 to 8 on a CPU, 32 on a GPU")
    add("--rounds", type=positive, default=3, help="timed calls after the first; default: 3")
    add("--limit", type=positive, default=600, help="seconds for one framework on one model; default: 600")
    add("--predict-with", choices=catalogue(), metavar="NAME", default="unet_light", help="in the commands suite")
    add("--files", type=positive, default=1000, help="to predict in the commands suite; default: 1000")
    add("--again", action="store_true", help="measure the chosen rows even if --out has them")
    add("--out", type=Path, default=Path("runs/bench/speed.json"), help="default: %(default)s")
    for peer, compiler in (("keras", "jit_compile"), ("torch", "torch.compile")):
        add(f"--{peer}-python", type=interpreter, default=sys.executable, help="default: this interpreter")
        add(f"--{peer}-compile", choices=("auto", "on", "off"), default="auto", help=f"use {compiler}")
    return parser.parse_args(argv)


def has_gpu() -> bool:
    """Asked in another process, since starting JAX here would take the GPU's memory."""
    script = "import jax; print(jax.default_backend())"
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip() != "cpu"


def worker_commands(options: argparse.Namespace, gpu: bool) -> dict[str, list[str]]:
    """How to start each chosen framework that is installed."""
    commands = {}
    for name in options.frameworks:
        python = getattr(options, f"{name}_python", sys.executable)
        if not is_installed(python, MODULES[name]):
            print(f"{name} is absent from {python}.")
        elif not (gpu and name == RUNTIME):
            mode = [getattr(options, f"{name}_compile")] if name in PEERS else []
            commands[name] = [python, "-m", f"bench.workers.{name}_worker", *mode]
    return commands


def chosen(options: argparse.Namespace, gpu: bool) -> dict[str, list[Job]]:
    """The jobs of each chosen suite."""
    models = options.models or (jobs.REPRESENTATIVE if options.quick or gpu else jobs.DISTINCT)
    names = catalogue() if "all" in models else models
    suites = {
        "models": [jobs.named(name, gpu, options.size, options.batch) for name in names],
        "untuned": [job for job in jobs.untuned(gpu) if job.model in names],
        "commands": [jobs.named(options.predict_with, gpu, options.size)],
    }
    wanted = options.suites or (SUITES[:1] if options.models or options.quick or gpu else SUITES[:2])
    return {suite: [replace(job, steps=options.steps or job.steps) for job in suites[suite]] for suite in wanted}


@dataclass
class Results:
    """The JSON file, saved after each row."""

    path: Path
    again: bool

    def __post_init__(self) -> None:
        saved = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.rows: dict[str, Entry] = saved.get("rows", {})

    def row(self, title: str, settings: Entry, take: Callable[[], Entry]) -> Entry:
        """The saved row, if it ran with these settings and without a failure, or else a new one."""
        row, here = self.rows.get(title, {}), machine()
        settings = settings | {key: here[key] for key in ("processor", "cores")}
        if self.again or row.get("settings") != settings or row.get("failed"):
            print(f"Timing {title}...", file=sys.stderr)
            self.rows[title] = {"settings": settings, "date": here["date"], **take()}
            self.save()
        return self.rows[title]

    def save(self, **more: object) -> None:
        save(self.path, {"environment": ENVIRONMENT, **more, "rows": self.rows})


def compare(job: Job, commands: Mapping[str, list[str]], options: argparse.Namespace, results: Results) -> Comparison:
    # An exported model's input is square, a model outside the table has no peers, and a 3D one has only PyTorch.
    unable = [RUNTIME] * (job.height != job.width) + list(PEERS) * (job.model not in LAYOUTS)
    unable += ["keras"] * (job.depth > 1)
    able = {name: command for name, command in commands.items() if name not in unable}

    def take() -> Entry:
        comparison = Comparison(job, measure(job, able, options.rounds, options.limit))
        logs = [f"{name} failed:\n{each.log}" for name, each in comparison.frameworks.items() if each.stopped == FAILED]
        print(*logs, tables([comparison]), sep="\n", end="\n\n", file=sys.stderr)
        ratios = {row: asdict(ratio) for row in TITLES if (ratio := comparison.ratio(row))}
        return asdict(comparison) | {"ratios": ratios, "failed": bool(logs)}

    settings = {**asdict(job), "rounds": options.rounds, "workers": [command[2:] for command in able.values()]}
    return msgspec.convert(results.row(job.title, settings, take), Comparison)


def whole_commands(job: Job, options: argparse.Namespace, results: Results) -> str:
    settings = {"size": job.height, "rounds": options.rounds, "files": options.files}
    row = results.row(
        f"commands with {job.model}", settings, lambda: {"seconds": time_commands(job, options.rounds, options.files)}
    )
    return command_table(job, row["seconds"])


def main(argv: Sequence[str] | None = None) -> None:
    options, gpu = parse(argv), has_gpu()
    commands, results = worker_commands(options, gpu), Results(options.out, options.again)
    if not commands:
        raise BenchError("There is nothing to time.")
    summaries, compared = {}, []
    for suite, some in chosen(options, gpu).items():
        if suite == "commands":
            text = whole_commands(some[0], options, results)
        else:
            comparisons = [compare(job, commands, options, results) for job in some]
            summaries[suite] = {row: summary(comparisons, row) for row in (TRAIN, PREDICT)}
            text, compared = tables(comparisons), compared + comparisons
        print(f"== {suite}\n\n{text}\n", flush=True)
    results.save(summary=summaries)
    print(f"Saved {options.out}")

    workers = [worker for comparison in compared for worker in comparison.frameworks.values()]
    if any(comparison.ratio(PREDICT) for comparison in compared) and is_installed(sys.executable, ["matplotlib"]):
        from bench.chart import draw

        device = (
            next(w.device for w in workers if w.device) if gpu else "{processor}, {cores} cores".format(**machine())
        )
        draw(compared, device, chart := options.out.with_suffix(".png"))
        print(f"Saved {chart}")
    print(*dict.fromkeys(f"{w.version}, on {w.device}" for w in workers if w.version), sep="\n")
    if any(worker.stopped == FAILED for worker in workers):
        raise BenchError(f"Some workers failed. Their logs are in {options.out}, and the next call tries them again.")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
