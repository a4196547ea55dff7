"""The epochs of a run."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import optax

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.store import SliceStore
from jaxseg.files import write_csv
from jaxseg.tasks import Task
from jaxseg.training import checkpoints
from jaxseg.training.trainer import DivergedError, Measures, Samples, Trainer
from jaxseg.workflows.console import epoch_line, progress, say
from jaxseg.workflows.run_folder import CHECKPOINTS, HISTORY, Run
from jaxseg.workflows.saving import save_epoch


def fit(run: Run, config: Config, task: Task, dataset: Dataset) -> None:
    """Train up to `config.epochs`, from the run's checkpoint if it has one."""
    with ExitStack() as stores:
        parts = [dataset.part("train"), dataset.part("val")]
        train, val = (
            Samples(
                stores.enter_context(SliceStore.build(part, task.preprocessing, task.labels)),
                task.targets(part),
            )
            for part in parts
        )
        _run_epochs(run, config, task, make_trainer(config, task, train, val))


def make_trainer(config: Config, task: Task, train: Samples, val: Samples) -> Trainer:
    assert config.learning_rate is not None and config.batch_size is not None
    return Trainer(
        task.model,
        task.variables,
        task.measure,
        optax.adam(config.learning_rate, config.beta1, config.beta2, config.epsilon),
        train,
        val,
        batch_size=config.batch_size,
        seed=config.seed,
        cache_bytes=None if config.cache_gb is None else config.cache_gb * 1e9,
    )


def best_epoch(task: Task, history: list[dict[str, Any]]) -> int:
    def rank(row: Mapping[str, Any]) -> tuple[float, float]:
        return row.get(f"val_{task.best_by}") or 0.0, -row["val_loss"]

    return max(history, key=rank)["epoch"]


def _run_epochs(run: Run, config: Config, task: Task, trainer: Trainer) -> None:
    assert config.epochs is not None
    history: checkpoints.History = []
    if saved := checkpoints.restore(run.folder / CHECKPOINTS, trainer.state):
        state, history = saved
        trainer.restore(state)
        write_csv(run.folder / HISTORY, history)
        say(f"Resuming after epoch {len(history)}.")
    if trainer.cache:
        say(f"Caching {trainer.cache.share:.0%} of the frozen features, in {trainer.cache.bytes / 1e9:.1f} GB.")
    say("Figures are training/validation. The first epoch includes compilation.")

    steps = trainer.steps_per_epoch
    with progress("Training", config.epochs * steps, len(history) * steps) as advance:
        for epoch in range(len(history) + 1, config.epochs + 1):
            began = time.monotonic()
            try:
                trained = trainer.train(epoch, advance)
                seconds = time.monotonic() - began
                figures = {"train": _figures(task, trained), "val": _figures(task, trainer.validate())}
            except DivergedError as error:
                kept = f"{run.folder} keeps epoch {epoch - 1}" if history else "no epoch had finished"
                raise DivergedError(
                    f"{error} in epoch {epoch}; {kept}. Start a new run with a lower --learning-rate"
                    + (" or a --beta2 nearer 1." if config.beta2 < config.beta1**2 else ".")
                ) from None
            row = {"epoch": epoch, "seconds": round(seconds, 3)}
            history.append(row | {f"{part}_{key}": figures[part][key] for key in figures["val"] for part in figures})
            best = replace(task, variables=trainer.variables) if best_epoch(task, history) == epoch else None
            save_epoch(run, trainer.state, history, best)
            say(epoch_line(history[-1], config.epochs, began))


def _figures(task: Task, measures: Measures) -> dict[str, float | None]:
    loss = math.fsum(measures["loss"]) / (math.fsum(measures["weight"]) or 1)
    return {"loss": loss, **task.metrics(measures)}
