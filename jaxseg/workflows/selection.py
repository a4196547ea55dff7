"""Which epoch a run keeps, and when it has stopped improving."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from jaxseg.config import Config
from jaxseg.tasks import Task
from jaxseg.training.checkpoints import History

# A falling rate makes later epochs better, and a smaller lead of an earlier one is the noise of a few patients.
_NOISE = 0.05
_SMOOTHED = 3  # epochs, so that no lucky one sets the mark


def best_epoch(task: Task, history: History, config: Config) -> int:
    """The best on validation. Under a falling rate, the last that is about as good as any before it."""
    if not (config.decay and task.best_by):
        return _top(task, history)
    scores = [_rank(task, row)[0] for row in history]
    means = [fmean(scores[:epoch][-_SMOOTHED:]) for epoch in range(1, len(scores) + 1)]
    return max(epoch for epoch, mean in enumerate(means, 1) if mean >= max(means[:epoch]) - _NOISE)


def out_of_patience(task: Task, history: History, config: Config) -> bool:
    return bool(config.patience and history and len(history) - _top(task, history) >= config.patience)


def _top(task: Task, history: History) -> int:
    return max(history, key=lambda row: _rank(task, row))["epoch"]


def _rank(task: Task, row: Mapping[str, Any]) -> tuple[float, float]:
    return row.get(f"val_{task.best_by}") or 0.0, -row["val_loss"]
