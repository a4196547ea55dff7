"""The epochs of a run."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import jax
import numpy as np

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.files import write_csv
from jaxseg.reporting.console import epoch_line, progress, say
from jaxseg.runtime import accelerator
from jaxseg.tasks import Task
from jaxseg.training import checkpoints, losses
from jaxseg.training.samples import Samples
from jaxseg.training.schedule import Schedule
from jaxseg.training.store import SliceStore
from jaxseg.training.trainer import DivergedError, Measures, Trainer
from jaxseg.workflows import team
from jaxseg.workflows.run_folder import CHECKPOINTS, HISTORY, Run, record_settings
from jaxseg.workflows.saving import save_epoch
from jaxseg.workflows.selection import best_epoch, out_of_patience
from jaxseg.workflows.trainers import make_trainer


def fit(run: Run, config: Config, task: Task, dataset: Dataset) -> float:
    """Train to the end, from the checkpoint if there is one. Returns the seconds from the first step to the last."""
    with ExitStack() as stack:
        shared = stack.enter_context(team.shared_folder(run))

        def samples(part: str) -> Samples:
            records = dataset.part(part)
            store = SliceStore.build(records, task.preprocessing, task.labels, shared and shared / part)
            return Samples(stack.enter_context(store), task.targets(records))

        arguments = config, task, samples("train"), samples("val")
        return _run_epochs(run, config, task, team.begin(shared, *arguments) if shared else make_trainer(*arguments))


def _run_epochs(run: Run, config: Config, task: Task, trainer: Trainer) -> float:
    history: checkpoints.History = []
    if saved := checkpoints.restore(run.folder / CHECKPOINTS, trainer.state):
        state, history = saved
        trainer.restore(state)
        write_csv(run.folder / HISTORY, history)
        say(f"Resuming after epoch {len(history)}.")
    if accelerator.present() or jax.process_count() > 1:
        used, kind = len(trainer.devices), trainer.devices[0].device_kind
        say(f"Training in {task.precision} on {used} of {jax.device_count()} devices ({kind}).")
    if trainer.cache:
        say(f"Caching {trainer.cache.share:.0%} of the frozen features, in {trainer.cache.bytes / 1e9:.1f} GB.")
    schedule, per_epoch = _schedule(config, trainer), trainer.steps_per_epoch
    if config.minutes:
        say("Compiling.")
        trainer.compile()
    say("Figures are training/validation." + " The first epoch includes compilation." * (not config.minutes))

    first = last = time.monotonic()
    with progress("Training", None, trainer.steps_done) as advance:

        def rates(start: int) -> Iterator[float]:
            for rate in schedule.rates(start, per_epoch):
                yield rate
                advance(schedule.steps)

        while (done := trainer.steps_done) < schedule.steps and not out_of_patience(task, history, config):
            epoch, began = len(history) + 1, time.monotonic()
            try:
                trained = trainer.train(epoch, rates(done))
                last = time.monotonic()
                figures = {"train": _figures(task, trained), "val": _figures(task, trainer.validate())}
            except DivergedError as error:
                kept = f"{run.folder} keeps epoch {epoch - 1}" if history else "no epoch had finished"
                raise DivergedError(
                    f"{error} in epoch {epoch}; {kept}. Start a new run with a lower --learning-rate"
                    + (" or a --beta2 nearer 1." if (config.beta2 or 0) < config.beta1**2 else ".")
                ) from None
            row = {"epoch": epoch, "seconds": round(last - began, 3)}
            history.append(row | {f"{part}_{key}": figures[part][key] for key in figures["val"] for part in figures})
            if schedule.seconds:
                record_settings(run, replace(config, steps=schedule.steps))
            best = replace(task, variables=trainer.variables) if best_epoch(task, history, config) == epoch else None
            save_epoch(run, trainer.state, history, best)
            say(epoch_line(history[-1], (schedule.steps - trainer.steps_done) / per_epoch, began))
    if done < schedule.steps:
        say(f"Stopping early: {config.patience} epochs brought no better validation score.")
    return last - first


def _schedule(config: Config, trainer: Trainer) -> Schedule:
    steps = config.steps or (config.epochs or 0) * trainer.steps_per_epoch
    seconds = None if steps or not config.minutes else 60 * config.minutes
    return Schedule(steps or sys.maxsize, config.warmup or 0, config.decay or 0, seconds)


def _figures(task: Task, measures: Measures) -> dict[str, float | None]:
    sums = {name: values.sum(0, np.float64) for name, values in measures.items()}
    return {"loss": float(losses.total(sums)), **task.metrics(measures)}
