"""How much a score, or a difference between models, owes to the choice of patients."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxseg.data.split import strata
from jaxseg.errors import JaxsegError
from jaxseg.evaluation.rows import Row, column, number

RESAMPLES = 2000
_AT_ONCE = 100  # resamples, to bound the memory that many patients take


class Difference(NamedTuple):
    estimate: float
    low: float
    high: float
    patients: int


def intervals(rows: Sequence[Row], keys: Sequence[str]) -> list[list[float] | None]:
    """For each key, a 95% percentile interval of its mean over the rows, from resampling whole patients.

    None where fewer than two patients have the score.

    >>> intervals([{"patient": "a", "dice": 0.5, "iou": 0.2}, {"patient": "b", "dice": 1.0}], ["dice", "iou"])
    [[0.5, 1.0], None]
    """
    if not rows:
        return [None] * len(keys)
    scored = [{row["patient"] for row in rows if number(row.get(key)) is not None} for key in keys]
    means = _resampled_means(rows, keys)[1:].T
    return [_interval(values) if len(patients) > 1 else None for values, patients in zip(means, scored, strict=True)]


def intervals_within_classes(
    scores: Callable[[np.ndarray], Sequence[float]], patients: Sequence[str], classes: Sequence[str]
) -> list[list[float]] | None:
    """A 95% percentile interval of each of `scores(how often each case is drawn)`.

    Whole patients are resampled, within each class. None if a class has one patient, whose spread is unknown.

    >>> intervals_within_classes(lambda drawn: [drawn[0], drawn.sum()], "abcd", "xxyy")
    [[0.0, 2.0], [4.0, 4.0]]
    """
    if min(patients_by_class(patients, classes).values(), default=0) < 2:
        return None
    names, owners = np.unique(list(patients), return_inverse=True)
    by_class, rng = [np.array(stratum) for stratum in strata(owners.tolist(), classes)], np.random.default_rng(0)
    resampled = []
    with np.errstate(invalid="ignore"):  # where patients have several classes, a draw may lack one
        for _ in range(RESAMPLES):
            drawn = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in by_class])
            resampled.append(scores(np.bincount(drawn, minlength=len(names))[owners]))
    return [_interval(values) for values in zip(*resampled, strict=True)]


def patients_by_class(patients: Sequence[str], classes: Sequence[str]) -> Counter[str]:
    return Counter(label for _, label in dict.fromkeys(zip(patients, classes, strict=True)))


def dice_difference(first: Sequence[Sequence[Row]], second: Sequence[Sequence[Row]]) -> Difference:
    """Mean per-slice Dice of `first` minus that of `second`, with a paired 95% percentile interval.

    Each side holds the slice rows of one run per seed, all for the same slices. Whole patients are resampled,
    because one patient's slices are not independent. With a single patient the interval is NaN.

    >>> def run(*dice):
    ...     return [{"name": f"{i}.png", "slice": 0, "patient": i, "dice": d} for i, d in enumerate(dice)]
    >>> dice_difference([run(0.5, 1.0)], [run(0.25, 0.75)])
    Difference(estimate=0.25, low=0.25, high=0.25, patients=2)
    """
    if len({slices_of(rows) for rows in (*first, *second)}) != 1:
        raise JaxsegError("These runs were scored on different slices. Compare runs that share one split.")
    count = len({str(row["patient"]) for row in first[0]})
    ours, theirs = (np.mean([_resampled_means(rows, ["dice"]) for rows in runs], axis=0) for runs in (first, second))
    estimate, *resampled = (ours - theirs)[:, 0].tolist()
    low, high = _interval(resampled) if count > 1 and np.isfinite(estimate) else [np.nan] * 2
    return Difference(estimate, low, high, count)


def slices_of(rows: Sequence[Row]) -> frozenset[tuple[str, ...]]:
    return frozenset((str(row["name"]), str(row["slice"]), str(row["patient"])) for row in rows)


def _resampled_means(rows: Sequence[Row], keys: Sequence[str]) -> np.ndarray:
    """(1 + RESAMPLES, keys), first for the patients as they are. The same patients always get the same draws."""
    patients, owners = np.unique([str(row["patient"]) for row in rows], return_inverse=True)
    count, rng = len(patients), np.random.default_rng(0)
    values = np.array([column(rows, key) for key in keys], float)
    totals = np.stack([np.bincount(owners, one, count) for one in (*np.nan_to_num(values), *~np.isnan(values))], 1)
    draws = (rng.multinomial(count, np.full(count, 1 / count), _AT_ONCE) for _ in range(RESAMPLES // _AT_ONCE))
    sums, counts = np.hsplit(np.vstack([totals.sum(0), *(weights @ totals for weights in draws)]), 2)
    with np.errstate(invalid="ignore"):  # a draw of empty masks alone has no score
        return sums / counts


def interval_text(interval: Sequence[float] | None) -> str:
    """
    >>> interval_text([0.25, 0.5]), interval_text(None)
    ('0.250 to 0.500', 'n/a')
    """
    return "{:.3f} to {:.3f}".format(*interval) if interval else "n/a"


def _interval(resampled: Sequence[float]) -> list[float]:
    return np.nanpercentile(resampled, [2.5, 97.5]).tolist()
