"""The learning rate over a run, and how many steps fit a time."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass
class Schedule:
    """The rate rises over `warmup` steps, stays level, and falls to 0 over the last `decay` share of `steps`.

    Until it begins to fall, no rate depends on `steps`. So given `seconds`, the schedule keeps correcting `steps`
    by the clock up to that point, and a run that is told the resulting `steps` repeats it exactly.

    >>> list(Schedule(6, warmup=2, decay=0.5).rates(0, 6))
    [0.5, 1.0, 1.0, 1.0, 0.6666666666666666, 0.3333333333333333]
    """

    steps: int
    warmup: int = 0
    decay: float = 0.0
    seconds: float | None = None
    clock: Callable[[], float] = field(default=time.monotonic, repr=False)
    began: float | None = None

    def rates(self, start: int, count: int) -> Iterator[float]:
        """The factor of the learning rate for up to `count` steps from `start`. Each is due when the last is taken."""
        for step in range(start, start + count):
            self.began = self.clock() if self.began is None else self.began
            if step >= self.steps:
                return
            yield min((step + 1) / max(self.warmup, 1), 1.0, self._fall(step))
            self.refit(step + 1)

    def refit(self, done: int) -> None:
        """Correct `steps` by the time that `done` steps took, unless the rate has begun to fall."""
        if self.seconds is None or self.began is None or self._fall(done - 1) < 1:
            return
        fitting = int(done * self.seconds / max(self.clock() - self.began, 1e-9))
        # No fewer than keeps the rates already used, which were those before the fall.
        self.steps = max(fitting, done, math.ceil((done - 1) / (1 - self.decay)) + 1 if self.decay else 0)

    def _fall(self, step: int) -> float:
        return (self.steps - step) / (self.decay * self.steps) if self.decay else 1.0


@dataclass(frozen=True)
class Length:
    """How long to train, and how the rate changes meanwhile. What is 0 was not given. Steps overrule minutes."""

    steps: int = 0
    epochs: int = 0
    minutes: float = 0
    warmup: int = 0
    decay: float = 0
    patience: int = 0

    def schedule(self, steps_per_epoch: int) -> Schedule:
        steps = self.steps or self.epochs * steps_per_epoch
        return Schedule(steps or sys.maxsize, self.warmup, self.decay, None if steps else 60 * self.minutes)
