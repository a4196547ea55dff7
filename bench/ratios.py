"""From a job's measurements to medians and ratios."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Self

from bench.harness import Measurement
from bench.workers.protocol import TRAIN, TRAIN_CACHED, Job

SUBJECT, PEERS, RUNTIME = "jaxseg", ("keras", "torch"), "onnxruntime"


@dataclass(frozen=True)
class Spread:
    """A typical value, and the extremes over the rounds."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: list[float]) -> Self:
        return cls(median(values), min(values), max(values))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Ratio:
    peer: str
    speedup: Spread  # the ratio of the medians, with the extremes of the round-by-round ratios


@dataclass(frozen=True)
class Comparison:
    job: Job
    frameworks: Mapping[str, Measurement]

    def rounds(self, name: str, row: str) -> list[float]:
        """A framework's times after its first call. Peers have no cache, so theirs is an ordinary epoch."""
        own = TRAIN if row == TRAIN_CACHED and name != SUBJECT else row
        return self.frameworks.get(name, Measurement()).seconds.get(own, [])[1:]

    def ratio(self, row: str, name: str = SUBJECT) -> Ratio | None:
        """Against the faster peer, if both sides finished a round."""
        peers = {peer: times for peer in PEERS if (times := self.rounds(peer, row))}
        if not (peers and (ours := self.rounds(name, row))):
            return None
        peer, theirs = min(peers.items(), key=lambda item: median(item[1]))
        paired = [their / our for their, our in zip(theirs, ours, strict=False)]
        speedup = median(theirs) / median(ours)
        return Ratio(peer, Spread(speedup, min(speedup, *paired), max(speedup, *paired)))

    def compile_seconds(self, name: str, row: str) -> float | None:
        """What the first call took beyond a later one."""
        first, *later = self.frameworks.get(name, Measurement()).seconds.get(row) or [0]
        return max(first - median(later), 0) if later else None
