"""A whole run: read, train, score and report."""

import shlex
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jaxseg
from jaxseg.config import Config, starting_point
from jaxseg.data.dataset import Dataset
from jaxseg.data.listing import PARTS
from jaxseg.errors import JaxsegError, unknown
from jaxseg.evaluation.report import curves_section, format_cell, write_report
from jaxseg.files import write_csv, write_json
from jaxseg.runtime import tune_process
from jaxseg.tasks import Task, model_file
from jaxseg.training import checkpoints
from jaxseg.workflows import run_folder
from jaxseg.workflows.console import say, score_line
from jaxseg.workflows.fit import best_epoch, fit
from jaxseg.workflows.prepare import new_task, read_data, resolve
from jaxseg.workflows.run_folder import CHECKPOINTS, METRICS, Run
from jaxseg.workflows.saving import settle


def train(config: Config | str | Path | None = None, **settings: Any) -> Run:
    """Train a model, score its best epoch and write the report.

    Args:
        config: a `Config`, or a TOML file of one. With `resume`, by default the run's own.
        **settings: fields of `Config`, which override it.
    """
    tune_process()
    config = resolve(_overridden(config, settings))
    run = Run(Path(str(config.out)))
    with run_folder.locked(run.folder):
        if config.resume and run.started:
            run_folder.require_same_settings(run, config)
        else:
            run_folder.require_unused(run.folder, remedy="Continue a run with --resume, or choose another --out.")
        resuming = bool(run.history or checkpoints.latest(run.folder / CHECKPOINTS))
        dataset = read_data(config, run if resuming else None)
        if resuming:
            run_folder.require_same_data(run, dataset)
            if (run.folder / METRICS).exists() and run.config.settings() == config.settings():
                say(f"{run.folder} is finished. A larger --epochs trains it further.")
                return run
        say(_describe(config, dataset), *dataset.notes)
        # Frozen weights are in the model file, so a resumed run needs no other source of them.
        task = model_file.load(run.folder) if settle(run) else new_task(config, dataset)
        _train(run, config, task, dataset)
    return run


def _overridden(config: Config | str | Path | None, settings: dict[str, Any]) -> Config:
    for name in settings.keys() - vars(Config()).keys():
        raise unknown("setting", name, vars(Config()))
    if not isinstance(config, Config):
        config = starting_point(config, settings.get("out"), settings.get("resume", False))
    return replace(config, **settings)


def _train(run: Run, config: Config, task: Task, dataset: Dataset) -> None:
    how = f"Continue with: jaxseg train --resume --out {shlex.quote(str(run.folder))}"
    try:
        (run.folder / METRICS).unlink(missing_ok=True)
        run_folder.record(run, config, dataset)
        fit(run, config, task, dataset)
        _finish(run, config, dataset)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(how) from None
    except OSError as error:
        raise JaxsegError(f"{run.folder} cannot be written: {error}\nFinished epochs are kept. {how}") from error
    except JaxsegError:
        if not checkpoints.latest(run.folder / CHECKPOINTS):  # leave the folder free for a corrected command
            run_folder.forget(run)
        raise


def _describe(config: Config, dataset: Dataset) -> str:
    sizes = ", ".join(f"{len(dataset.part(part))} {part}" for part in PARTS)
    return f"{config.model} on {config.data}: {sizes} cases."


def _finish(run: Run, config: Config, dataset: Dataset) -> None:
    """Score the saved model, just as `evaluate` would. metrics.json comes last, and marks the run finished."""
    task, history = model_file.load(run.folder), run.history
    scores = {
        part: task.score(records, dataset.part("train"), tolerance=config.tolerance)
        for part in ("val", "test")
        if (records := dataset.part(part))
    }
    for part, scored in scores.items():
        for name, rows in scored.tables.items():
            write_csv(run.folder / "scores" / f"{part}_{name}.csv", rows)
    best, shown = best_epoch(task, history), list(scores)[-1]
    source = "the test split" if shown == "test" else "the validation split, which also chose the epoch"
    loss = history[-1]["train_loss"]
    outcome = f"The training loss ended at {format_cell(loss)}. The best of {len(history)} epochs was number {best}."
    report = write_report(
        run.folder,
        f"{config.model} on {'synthetic phantoms' if dataset.synthetic else Path(str(config.data)).name}",
        [scores[shown].sections[0], curves_section(history), *scores[shown].sections[1:]],
        notes=[f"{outcome} These are its scores on {source}.", *dataset.notes],
        settings=config.settings() | {"jaxseg": jaxseg.__version__, "jax": version("jax"), "flax": version("flax")},
    )
    summaries = {part: scored.summary for part, scored in scores.items()}
    write_json(
        run.folder / METRICS, {"best_epoch": best, "train_loss": loss, **task.architecture.counts(), **summaries}
    )
    say(
        outcome + " The data are synthetic." * dataset.synthetic,
        *(score_line(part, summary, task.headline) for part, summary in summaries.items()),
        f"Report: {report}",
    )
