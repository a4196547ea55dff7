"""Whether one model's Dice exceeds another's by more than the choice of patients explains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxseg.errors import JaxsegError
from jaxseg.evaluation.rows import Row, column

RESAMPLES = 2000


class Difference(NamedTuple):
    estimate: float
    low: float
    high: float
    patients: int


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
    patients = sorted({str(row["patient"]) for row in first[0]})
    count = len(patients)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), draws])  # first the patients as they are

    def mean_dice(rows: Sequence[Row]) -> np.ndarray:
        owners = np.searchsorted(patients, [str(row["patient"]) for row in rows])
        dice = np.array(column(rows, "dice"), float)
        sums, counts = (np.bincount(owners, values, count) for values in (np.nan_to_num(dice), ~np.isnan(dice)))
        with np.errstate(invalid="ignore"):  # a draw of empty masks alone has no Dice
            return weights @ sums / (weights @ counts)

    ours, theirs = (np.mean([mean_dice(rows) for rows in runs], axis=0) for runs in (first, second))
    estimate, *resampled = (ours - theirs).tolist()
    low, high = np.nanpercentile(resampled, [2.5, 97.5]) if count > 1 and np.isfinite(estimate) else [np.nan] * 2
    return Difference(estimate, float(low), float(high), count)


def slices_of(rows: Sequence[Row]) -> frozenset[tuple[str, ...]]:
    return frozenset((str(row["name"]), str(row["slice"]), str(row["patient"])) for row in rows)
