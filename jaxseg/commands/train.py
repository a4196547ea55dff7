"""A whole run: read, plan, train, score and report."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from jaxseg import run_folder
from jaxseg.config import Config, starting_point
from jaxseg.data.dataset import Dataset
from jaxseg.data.listing import PARTS
from jaxseg.data.partition import linked
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.errors import JaxsegError
from jaxseg.inference import model_file
from jaxseg.inference.predictor import Predictor
from jaxseg.planning.plan import Plan, make_plan
from jaxseg.planning.recipes import earlier_run, resolve, suited_to
from jaxseg.reporting.console import say
from jaxseg.run_folder import CHECKPOINTS, METRICS, Run
from jaxseg.runtime import accelerator, processes
from jaxseg.runtime.xla import tune_process
from jaxseg.training import checkpoints, distributed
from jaxseg.training.loop import fit
from jaxseg.training.saving import settle
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.finish import finish
from jaxseg.workflows.finish_folds import finish_folds
from jaxseg.workflows.own_parts import separate
from jaxseg.workflows.prepare import read_data, untrained
from jaxseg.workflows.publish import model_title
from jaxseg.workflows.warm_up import warming_up

_MINUTES_FOR_A_FOLD, _LEAST_FOLDS = 5, 3
_LESS_MEMORY = "Lower --cache-gb if features are cached. Otherwise, start anew with a lower --batch-size or --size."


def train(
    config: Config | str | Path | None = None,
    *,
    optimizer: Any = None,
    callbacks: Sequence[Callable[[dict[str, Any]], object]] = (),
    **settings: Any,
) -> Run:
    """Train a model, score its best epoch and write the report.

    Args:
        config: a `Config`, or a TOML file of one. With `resume`, by default the run's own.
        optimizer: any optax optimiser, in place of Adam and its schedule.
        callbacks: each is called with every epoch's row of the history.
        **settings: fields of `Config`, which override it. Besides names, `data` may be `Arrays`; `model` a Flax module,
            `(images, *, train) -> logits`; and `loss` a function, `(logits, targets)` -> a scalar, or one per sample.
    """
    tune_process()
    if not isinstance(config, Config):
        config = starting_point(config, settings.get("out"), settings.get("resume", False))
    config, own = separate(config, settings, optimizer, callbacks)
    if config.coordinator:
        processes.join(config.coordinator, config.processes, config.process_id)
    with accelerator.explaining_memory(_LESS_MEMORY):
        return distributed.together(partial(_lead, config, own), own)


def _lead(config: Config, own: OwnParts, shared: Preprocessing | None = None) -> Run:
    """The folds of an ensemble have `shared` preprocessing."""
    asked, config = config, resolve(config)
    run = Run(Path(str(config.out)))
    with run_folder.locked(run.folder):
        continuing = config.resume and run.started
        if config.overwrite and run_folder.holds_a_run(run):
            run_folder.require_replaceable(run, config)
        elif not continuing:
            remedy = "Continue a run with --resume, replace it with --overwrite, or choose another --out."
            run_folder.require_unused(run.folder, remedy=remedy)
        resuming = continuing and _has_progress(run)
        dataset = read_data(config, own, run if resuming else None)
        if model := run.config.model if continuing and not asked.model else suited_to(asked, dataset):
            config = resolve(replace(asked, model=model, out=config.out))
        folds = _folds(config, dataset, run if continuing else None)
        # Frozen weights are in the model file, so a resumed run needs no other source of them.
        resumed = model_file.load(run.folder, model=own.model) if resuming and not folds and settle(run) else None
        plan = make_plan(config, dataset, resumed.preprocessing if resumed else shared)
        if continuing:
            plan = _with_recorded_steps(plan, run)
            run_folder.require_same_settings(run, plan.config)
        if resuming:
            run_folder.require_same_data(run, dataset)
            if (run.folder / METRICS).exists() and run.config.settings() == plan.config.settings():
                length = "--epochs" if config.epochs else "--steps"
                say(f"{run.folder} is finished. A larger {length} trains it further.")
                return run
        sizes = ", ".join(f"{len(dataset.part(part))} {part}" for part in PARTS)
        say(f"{model_title(config)} on {config.data}: {sizes} cases.", *dataset.notes, *plan.notes)
        predictor = None if folds else resumed or untrained(plan, dataset, own)
        if config.overwrite:  # only now that nothing is left to refuse
            run_folder.remove(run)
        _train(run, plan, predictor, folds, dataset, own)
    return run


def _train(run: Run, plan: Plan, predictor: Predictor | None, folds: int, dataset: Dataset, own: OwnParts) -> None:
    """The predictor, or without one that many folds."""
    how = f"Continue with: jaxseg train --resume --out {shlex.quote(str(run.folder))}"
    how = "Continue with the same call and resume=True." if plan.config.own else how

    def record_steps(steps: int) -> None:
        run_folder.record_settings(run, replace(plan.config, steps=steps))

    try:
        (run.folder / METRICS).unlink(missing_ok=True)
        run_folder.record(run, plan.config, dataset)
        if predictor:
            unbroken = not _has_progress(run)
            with warming_up(predictor) if plan.config.minutes else nullcontext():
                best_epoch, seconds = fit(run, plan.training, predictor, dataset, own, record_steps)
            finish(run, plan, dataset, own, best_epoch, seconds if unbroken and plan.config.minutes else None)
        else:
            finish_folds(run, _train_folds(run, plan, folds, own), dataset, own)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(how) from None
    except OSError as error:
        raise JaxsegError(f"{run.folder} cannot be written: {error}\nFinished epochs are kept. {how}") from error
    except Exception:
        if not _has_progress(run):  # leave the folder free for a corrected command
            run_folder.forget(run)
        raise


def _train_folds(run: Run, plan: Plan, count: int, own: OwnParts) -> list[Run]:
    """Each fold is a run of its own. The first one's minutes give all the same steps."""
    folds, config, shared = [], plan.config, plan.preprocessing
    minutes = config.minutes / count if config.minutes and not config.folds else config.minutes
    for number in range(1, count + 1):
        say(f"\nFold {number} of {count}")
        out = run.folder / f"fold{number}"
        one = replace(
            config, folds=count, fold=number, minutes=minutes, out=out, resume=Run(out).started, overwrite=False
        )
        folds.append(_lead(one, own, shared))
        shared = model_file.read(folds[0])[0].preprocessing
        config = replace(config, steps=folds[0].config.steps)
        run_folder.record_settings(run, config)
    return folds


def _with_recorded_steps(plan: Plan, run: Run) -> Plan:
    """A timed run goes on to the steps that its clock gave."""
    config, recorded = plan.config, run.config
    if config.steps or not config.minutes or config.minutes != recorded.minutes or not recorded.steps:
        return plan
    training = replace(plan.training, length=replace(plan.training.length, steps=recorded.steps))
    return replace(plan, config=replace(config, steps=recorded.steps), training=training)


def _folds(config: Config, dataset: Dataset, continued: Run | None) -> int:
    """Of an ensemble, or 0 for one model. Where no patient is held out, each is a fold if the minutes allow it."""
    if config.folds:
        return 0 if config.fold else config.folds
    if continued and _has_progress(continued):
        first = Run(continued.folder / "fold1")
        return first.config.folds or 0 if first.started else 0
    patients = len(set(linked([record.patient for record in dataset.records], dataset.digests)))
    unscored = len(dataset.part("train")) == len(dataset.records) and not earlier_run(config)
    return patients if unscored and _LEAST_FOLDS <= patients <= (config.minutes or 0) / _MINUTES_FOR_A_FOLD else 0


def _has_progress(run: Run) -> bool:
    return any(one.history or checkpoints.latest(one.folder / CHECKPOINTS) for one in (run, Run(run.folder / "fold1")))
