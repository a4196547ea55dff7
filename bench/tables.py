"""The speed benchmark's printed tables and their summary."""

from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import Any

from bench.harness import Measurement
from bench.ratios import PEERS, RUNTIME, SUBJECT, Comparison
from bench.record import aligned
from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED

TITLES = {
    TRAIN: "Training: ms an image, or seconds an epoch of 1,000",
    TRAIN_CACHED: "Training with the feature cache, which the peers lack: ms an image",
    PREDICT: "Prediction: images a second",
}


def summary(comparisons: Sequence[Comparison], row: str) -> dict[str, Any] | None:
    """The lowest ratio and the geometric mean, with the jobs that have no ratio and so are in neither."""
    ratios = {each.job.title: each.ratio(row) for each in comparisons}
    if not (found := {title: ratio.speedup.value for title, ratio in ratios.items() if ratio}):
        return None
    return {
        "minimum": min(found.values()),
        "worst": min(found, key=found.__getitem__),
        "geometric_mean": geometric_mean(found.values()),
        "left_out": [title for title in ratios if title not in found],
    }


def tables(comparisons: Sequence[Comparison]) -> str:
    cached = [each for each in comparisons if each.job.cached]
    parts = [_table(some, row) for row in TITLES if (some := cached if row == TRAIN_CACHED else comparisons)]
    stops = [
        f"{each.job.title}: {name} stopped ({result.stopped}), so its figures rest on fewer rounds, or none."
        for each in comparisons
        for name, result in each.frameworks.items()
        if result.stopped
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(stops)]))


def _table(comparisons: Sequence[Comparison], row: str) -> str:
    known = (SUBJECT, *PEERS, RUNTIME) if row == PREDICT else (SUBJECT, *PEERS)
    names = [name for name in known if any(name in each.frameworks for each in comparisons)]
    lines = [["", *names, "against the faster peer", "compiling, s", "peak, GB"]]
    for each in comparisons:
        ratio, results = each.ratio(row), [each.frameworks.get(name, Measurement()) for name in names]
        peaks = [result.device_peak_bytes.get(row) or result.peak_bytes.get(row) for result in results]
        lines.append(
            [
                each.job.title,
                *(_rate(each, name, row) for name in names),
                f"{ratio.speedup:.2f} x {ratio.peer}" if ratio else "-",
                _side_by_side([each.compile_seconds(name, row) for name in names]),
                _side_by_side([peak and peak / 1e9 for peak in peaks]),
            ]
        )
    text = f"{TITLES[row]}\n{aligned(lines)}"
    if len(comparisons) > 1 and (over := summary(comparisons, row)):
        text += f"\nMinimum {over['minimum']:.2f} x ({over['worst']}); geometric mean {over['geometric_mean']:.2f} x"
        text += f"; left out, for want of a ratio: {', '.join(over['left_out'])}" if over["left_out"] else ""
    return text


def _rate(comparison: Comparison, name: str, row: str) -> str:
    if not (times := comparison.rounds(name, row)):
        return comparison.frameworks.get(name, Measurement()).stopped or "-"
    image = median(times) / comparison.job.images
    return f"{1 / image if row == PREDICT else 1000 * image:.2f}"


def _side_by_side(values: Sequence[float | None]) -> str:
    return " / ".join("-" if value is None else f"{value:.1f}" for value in values)
