"""The epochs of a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxseg.data.dataset import Dataset
from jaxseg.files import write_csv
from jaxseg.inference.predictor import Predictor
from jaxseg.reporting.console import epoch_line, progress, say
from jaxseg.run_folder import CHECKPOINTS, HISTORY, Run
from jaxseg.runtime import accelerator
from jaxseg.training import checkpoints, distributed, losses
from jaxseg.training.checkpoints import Progress
from jaxseg.training.objectives import Measures, Objective, objective_for
from jaxseg.training.saving import save_epoch
from jaxseg.training.selection import Selection
from jaxseg.training.setup import OwnParts, TrainingPlan, make_trainer
from jaxseg.training.store import SliceStore
from jaxseg.training.trainer import DivergedError, Trainer


def fit(
    run: Run,
    plan: TrainingPlan,
    predictor: Predictor,
    dataset: Dataset,
    own: OwnParts,
    record_steps: Callable[[int], None],
) -> tuple[int, float]:
    """Train to the end, from the checkpoint if there is one.

    Returns the epoch whose model is kept, and the seconds from the first step to the last.
    """
    objective = objective_for(predictor, plan.loss, own.loss)
    with ExitStack() as stack:
        parts = {
            name: (dataset.part(name), objective.targets(dataset.part(name), dataset.summaries_of(name)))
            for name in ("train", "val")
        }
        if jax.process_count() > 1:
            trainer = stack.enter_context(distributed.leading(run, plan, predictor, own, parts))
        else:
            train, val = (
                (stack.enter_context(SliceStore.build(records, predictor.preprocessing, predictor.labels)), targets)
                for records, targets in parts.values()
            )
            trainer = make_trainer(plan, predictor, own, train, val)
        return _run_epochs(run, plan, predictor, trainer, own, record_steps)


def _run_epochs(
    run: Run,
    plan: TrainingPlan,
    predictor: Predictor,
    trainer: Trainer,
    own: OwnParts,
    record_steps: Callable[[int], None],
) -> tuple[int, float]:
    so_far, length = _resume(run, trainer), plan.length
    schedule, per_epoch = length.schedule(trainer.steps_per_epoch), trainer.steps_per_epoch
    selection = Selection(trainer.objective.best_by, falling_rate=bool(length.decay), patience=length.patience)
    _announce(trainer, predictor.precision, timed=bool(length.minutes))

    first = last = time.monotonic()
    with progress("Training", None, trainer.steps_done) as advance:

        def rates(start: int) -> Iterator[float]:
            for rate in schedule.rates(start, per_epoch):
                yield rate
                advance(schedule.steps)

        while (done := trainer.steps_done) < schedule.steps and not selection.out_of_patience(so_far.history):
            epoch, began = len(so_far.history) + 1, time.monotonic()
            try:
                trained = trainer.train(epoch, rates(done), so_far.false_alarms)
                last = time.monotonic()
                row: dict[str, Any] = {"epoch": epoch, "seconds": round(last - began, 3)}
                row |= _figures(trainer.objective, train=trained, val=trainer.validate())
            except DivergedError as error:
                kept = f"{run.folder} keeps epoch {epoch - 1}" if epoch > 1 else "no epoch had finished"
                raise DivergedError(
                    f"{error} in epoch {epoch}; {kept}. Start a new run with a lower --learning-rate"
                    + (" or a --beta2 nearer 1." if plan.adam.beta2 < plan.adam.beta1**2 else ".")
                ) from None
            so_far = Progress([*so_far.history, row], trainer.false_alarms(trained))
            if schedule.seconds:
                record_steps(schedule.steps)
            is_best = selection.best_epoch(so_far.history) == epoch
            save_epoch(run, trainer.state, so_far, replace(predictor, variables=trainer.variables) if is_best else None)
            say(epoch_line(row, (schedule.steps - trainer.steps_done) / per_epoch, began))
            for callback in own.callbacks:
                callback(dict(row))
    if done < schedule.steps:
        say(f"Stopping early: {length.patience} epochs brought no better validation score.")
    return selection.best_epoch(so_far.history), last - first


def _resume(run: Run, trainer: Trainer) -> Progress:
    if not (saved := checkpoints.restore(run.folder / CHECKPOINTS, trainer.state)):
        return Progress([], [])
    state, so_far = saved
    trainer.restore(state)
    write_csv(run.folder / HISTORY, so_far.history)
    say(f"Resuming after epoch {len(so_far.history)}.")
    return so_far


def _announce(trainer: Trainer, precision: str, timed: bool) -> None:
    if accelerator.present() or jax.process_count() > 1:
        used, kind = len(trainer.devices), trainer.devices[0].device_kind
        say(f"Training in {precision} on {used} of {jax.device_count()} devices ({kind}).")
    if trainer.cache:
        say(f"Caching {trainer.cache.share:.0%} of the frozen features, in {trainer.cache.bytes / 1e9:.1f} GB.")
    if timed:
        say("Compiling.")
        trainer.compile()
    say(
        f"Figures are {'training/validation' if trainer.validates else 'of training'}."
        + " The first epoch includes compilation." * (not timed)
    )


def _figures(objective: Objective, **parts: Measures) -> dict[str, float | None]:
    figures = {}
    for part, measures in parts.items():
        if not measures:  # no case is held out
            continue
        sums = {name: values.sum(0, np.float64) for name, values in measures.items()}
        figures[part] = {"loss": float(losses.total(sums)), **objective.metrics(measures)}
    return {f"{part}_{key}": figures[part][key] for key in figures["train"] for part in figures}
