"""Which epoch a run keeps, and when it has stopped improving."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from jaxseg.training.checkpoints import History

# A falling rate makes later epochs better, and a smaller lead of an earlier one is the noise of a few patients.
_NOISE = 0.05
_SMOOTHED = 3  # epochs, so that no lucky one sets the mark


@dataclass(frozen=True)
class Selection:
    metric: str | None  # on validation. The loss breaks ties, and stands in where there is none
    falling_rate: bool = False
    patience: int = 0

    def best_epoch(self, history: History) -> int:
        """The best on validation. Under a falling rate, the last that is about as good as any before it."""
        if not (self.falling_rate and self.metric and "val_loss" in history[0]):
            return self._top(history)
        scores = [self._rank(row)[0] for row in history]
        means = [fmean(scores[:epoch][-_SMOOTHED:]) for epoch in range(1, len(scores) + 1)]
        return max(epoch for epoch, mean in enumerate(means, 1) if mean >= max(means[:epoch]) - _NOISE)

    def out_of_patience(self, history: History) -> bool:
        return bool(self.patience and history and len(history) - self._top(history) >= self.patience)

    def _top(self, history: History) -> int:
        return max(history, key=self._rank)["epoch"]

    def _rank(self, row: Mapping[str, Any]) -> tuple[float, float]:
        """Without validation, later is better."""
        return row.get(f"val_{self.metric}") or 0.0, -row.get("val_loss", -row["epoch"])
