"""A whole run: read, plan, train, score and report."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax

from jaxseg.config import Config, starting_point
from jaxseg.data.dataset import Dataset
from jaxseg.data.listing import PARTS
from jaxseg.errors import JaxsegError
from jaxseg.planning.fingerprint import Fingerprint
from jaxseg.reporting.console import say
from jaxseg.runtime import accelerator, processes
from jaxseg.runtime.xla import tune_process
from jaxseg.tasks import model_file
from jaxseg.training import checkpoints
from jaxseg.workflows import plan, run_folder, team
from jaxseg.workflows.finish import finish, finish_folds
from jaxseg.workflows.fit import fit
from jaxseg.workflows.prepare import new_task, read_data, resolve
from jaxseg.workflows.run_folder import CHECKPOINTS, METRICS, Run
from jaxseg.workflows.saving import settle

_LESS_MEMORY = "Lower --cache-gb if features are cached. Otherwise, start anew with a lower --batch-size or --size."


def train(config: Config | str | Path | None = None, **settings: Any) -> Run:
    """Train a model, score its best epoch and write the report.

    Args:
        config: a `Config`, or a TOML file of one. With `resume`, by default the run's own.
        **settings: fields of `Config`, which override it.
    """
    tune_process()
    if not isinstance(config, Config):
        config = starting_point(config, settings.get("out"), settings.get("resume", False))
    config = config.overridden(**settings)
    if config.coordinator:
        processes.join(config.coordinator, config.processes, config.process_id)
    with accelerator.explaining_memory(_LESS_MEMORY):
        return team.together(partial(_lead, config))


def _lead(config: Config) -> Run:
    config = resolve(config)
    if (config.batch_size or 0) % (count := jax.process_count()):
        raise JaxsegError(f"{count} processes cannot share batches of {config.batch_size}. Give another --batch-size.")
    run = Run(Path(str(config.out)))
    with run_folder.locked(run.folder):
        if not (config.resume and run.started):
            run_folder.require_unused(run.folder, remedy="Continue a run with --resume, or choose another --out.")
        resuming = _has_progress(run)
        dataset = read_data(config, run if resuming else None)
        found = plan.look(config, dataset)
        config = plan.plan(config, dataset, found) if found else config
        if run.started:
            if config.minutes and config.minutes == run.config.minutes:
                config = replace(config, steps=config.steps or run.config.steps)
            run_folder.require_same_settings(run, config)
        if resuming:
            run_folder.require_same_data(run, dataset)
            if (run.folder / METRICS).exists() and run.config.settings() == config.settings():
                length = "--epochs" if config.epochs else "--steps"
                say(f"{run.folder} is finished. A larger {length} trains it further.")
                return run
        say(_describe(config, dataset), *dataset.notes, *([plan.describe(config)] if found else []))
        _train(run, config, dataset, found)
    return run


def _train(run: Run, config: Config, dataset: Dataset, found: Fingerprint | None) -> None:
    how = f"Continue with: jaxseg train --resume --out {shlex.quote(str(run.folder))}"
    task = None
    if config.fold or not config.folds:
        # Frozen weights are in the model file, so a resumed run needs no other source of them.
        task = model_file.load(run.folder) if settle(run) else new_task(config, dataset)
    try:
        (run.folder / METRICS).unlink(missing_ok=True)
        run_folder.record(run, config, dataset)
        if task:
            unbroken = not _has_progress(run)
            seconds = fit(run, config, task, dataset)
            finish(run, dataset, found, seconds if unbroken and config.minutes else None)
        else:
            finish_folds(run, _train_folds(run, config), dataset)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(how) from None
    except OSError as error:
        raise JaxsegError(f"{run.folder} cannot be written: {error}\nFinished epochs are kept. {how}") from error
    except Exception:
        if not _has_progress(run):  # leave the folder free for a corrected command
            run_folder.forget(run)
        raise


def _train_folds(run: Run, config: Config) -> list[Run]:
    """Each fold is a run of its own. The first one's minutes give all the same steps."""
    folds = []
    for number in range(1, (config.folds or 0) + 1):
        say(f"\nFold {number} of {config.folds}")
        out = run.folder / f"fold{number}"
        folds.append(_lead(replace(config, fold=number, out=out, resume=Run(out).started)))
        config = replace(config, steps=folds[0].config.steps)
        run_folder.record_settings(run, config)
    return folds


def _has_progress(run: Run) -> bool:
    return any(one.history or checkpoints.latest(one.folder / CHECKPOINTS) for one in (run, Run(run.folder / "fold1")))


def _describe(config: Config, dataset: Dataset) -> str:
    sizes = ", ".join(f"{len(dataset.part(part))} {part}" for part in PARTS)
    return f"{config.model} on {config.data}: {sizes} cases."
