"""How well predicted volumes or areas agree with the true ones."""

from collections.abc import Sequence

import numpy as np

from jaxseg.evaluation.rows import number

_LIMITS = 1.96  # standard deviations, between which 95% of normal differences lie


def agreement(true: Sequence[float], predicted: Sequence[float]) -> dict[str, float | None]:
    """Bland and Altman's bias and limits of agreement, of predicted less true, with the ICC and the worst error.

    >>> found = agreement([10, 20, 30], [11, 22, 33])
    >>> found["bias"], found["high"], found["largest_error"]
    (2.0, 3.96, 3.0)
    """
    differences = np.subtract(predicted, true, dtype=float)
    bias, several = differences.mean(), len(differences) > 1
    spread = _LIMITS * differences.std(ddof=1) if several else np.nan
    figures = {
        "mean": np.mean(true),
        "bias": bias,
        "low": bias - spread,
        "high": bias + spread,
        "icc": icc(np.column_stack([true, predicted])) if several else np.nan,
        "largest_error": differences[np.abs(differences).argmax()],
    }
    return {name: number(value) for name, value in figures.items()}


def icc(ratings: np.ndarray) -> float:
    """ICC(2,1) of Shrout and Fleiss (1979) for (subjects, raters): absolute agreement, so a bias lowers it."""
    (subjects, raters), mean = ratings.shape, ratings.mean()
    by_subject, by_rater = ratings.mean(1, keepdims=True) - mean, ratings.mean(0, keepdims=True) - mean
    between = raters * np.square(by_subject).sum() / (subjects - 1)
    systematic = subjects * np.square(by_rater).sum() / (raters - 1)
    error = np.square(ratings - mean - by_subject - by_rater).sum() / ((subjects - 1) * (raters - 1))
    whole = between + (raters - 1) * error + raters * (systematic - error) / subjects
    return float((between - error) / whole) if whole > 0 else np.nan
