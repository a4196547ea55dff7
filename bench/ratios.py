"""From a model's measurements to medians, ratios and a printed table."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Self

from bench.harness import Measurement
from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED, Job

SUBJECT = "jaxseg"
_TITLES = {TRAIN: "training", TRAIN_CACHED: "training, cached", PREDICT: "prediction"}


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


def ratios(results: Mapping[str, Measurement]) -> dict[str, Ratio]:
    """Each of jaxseg's rows against the faster peer. Peers have no cache, so theirs is an ordinary epoch."""
    peers = {name: result.seconds for name, result in results.items() if name != SUBJECT}
    if SUBJECT not in results or not peers:
        return {}
    found = {}
    for row, (_, *ours) in results[SUBJECT].seconds.items():
        times = {name: rows[TRAIN if row == TRAIN_CACHED else row][1:] for name, rows in peers.items()}
        peer, theirs = min(times.items(), key=lambda item: median(item[1]))
        paired = [their / our for their, our in zip(theirs, ours, strict=True)]
        found[row] = Ratio(peer, Spread(median(theirs) / median(ours), min(paired), max(paired)))
    return found


def table(job: Job, results: Mapping[str, Measurement]) -> str:
    parameters, against = next(iter(results.values())).parameters, ratios(results)
    lines = [
        f"{job.model} at {job.size}, batch {job.batch}, {job.images} images, {parameters:,} parameters",
        _line("", "", "ms an image (range)", "ms a step", "first call", "against the faster peer"),
    ]
    for row, title in _TITLES.items():
        for name, result in results.items():
            if row in result.seconds:
                first, *rounds = result.seconds[row]
                image = Spread.of([1000 * seconds / job.images for seconds in rounds])
                ratio = _verdict(row, against[row]) if name == SUBJECT and against else ""
                step = image.value * job.batch
                lines.append(_line(title, name, f"{image:.2f}", f"{step:.1f}", f"{first:.1f} s", ratio))
    for name, result in results.items():
        device = f" and {result.device_peak_bytes / 1e9:.2f} GB on the GPU" if result.device_peak_bytes else ""
        lines.append(f"  {name}: peak {result.peak_bytes / 1e9:.2f} GB{device}; {result.version}; {result.device}")
    return "\n".join(lines)


def _verdict(row: str, ratio: Ratio) -> str:
    return f"{ratio.speedup:.2f} x {ratio.peer}" + (", which has no cache" if row == TRAIN_CACHED else "")


def _line(row: str, framework: str, image: str, step: str, first: str, ratio: str) -> str:
    return f"  {row:<18}{framework:<8}{image:>26}{step:>11}{first:>12}  {ratio}".rstrip()
