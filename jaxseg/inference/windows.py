"""From a model's square outputs back to each case's own grid."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from jaxseg.data.case import Case
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.stacks import stacked
from jaxseg.runtime.prefetch import ahead


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    classes: np.ndarray  # uint8 (D, H, W)
    probabilities: np.ndarray | None = None  # float32 (D, H, W, K)
    removed: np.ndarray | None = None  # like `classes`: what clean-up took from them


def classify(probabilities: np.ndarray, threshold: float = 0.5) -> np.ndarray:
    """The class for (..., K). A higher `threshold` favours the background; one half takes the likeliest class.

    >>> [classify(np.array([0.3, 0.6, 0.1]), threshold).item() for threshold in (0.5, 0.7)]
    [1, 0]
    """
    if probabilities.shape[-1] == 1:
        return probabilities[..., 0] > threshold
    odds = np.ones(probabilities.shape[-1], np.float32)
    odds[0] = threshold / (1 - threshold)
    return (probabilities * odds).argmax(axis=-1)


def predict_cases(
    cases: Iterable[Case],
    preprocessing: Preprocessing,
    forward: Callable[[np.ndarray], ArrayLike],
    *,
    batch_size: int,
    probabilities: bool = False,
    choose: Callable[[np.ndarray], np.ndarray] = classify,
) -> Iterator[Prediction]:
    """Predict cases in order, in batches that span cases, holding no more floats than a slice needs.

    `forward` maps (n, size, size, C) to probabilities (n, size, size, K). K = 1 is the foreground's.
    `choose` maps rows of them (h, W, K) to classes (h, W), or to several alternatives (h, W, A).
    """
    for case, first, others in _outputs(cases, preprocessing, forward, batch_size):
        classes = np.empty(case.geometry.shape + choose(first[:1, :1]).shape[2:], np.uint8)
        kept = np.empty((*case.geometry.shape, first.shape[-1]), np.float32) if probabilities else None
        for region, band in _bands(chain([first], others), case, preprocessing):
            classes[region] = choose(band)
            if kept is not None:
                kept[region] = band
        yield Prediction(case, classes, kept)


def slice_outputs(
    cases: Iterable[Case],
    preprocessing: Preprocessing,
    forward: Callable[[np.ndarray], ArrayLike],
    *,
    batch_size: int,
) -> Iterator[tuple[Case, np.ndarray]]:
    """Each case with `forward(preprocessing.slices(case))`, computed in batches that span cases."""
    for case, first, others in _outputs(cases, preprocessing, forward, batch_size):
        yield case, np.stack([first, *others])


def to_grid(slices: np.ndarray, case: Case, preprocessing: Preprocessing) -> np.ndarray:
    """Undo the resizing and tiling of `preprocessing.slices`: (n, size, size, K) to float32 (D, H, W, K)."""
    restored = np.empty((*case.geometry.shape, slices.shape[-1]), np.float32)
    for region, band in _bands(iter(np.asarray(slices)), case, preprocessing):
        restored[region] = band
    return restored


def _outputs(
    cases: Iterable[Case],
    preprocessing: Preprocessing,
    forward: Callable[[np.ndarray], ArrayLike],
    batch_size: int,
) -> Iterator[tuple[Case, np.ndarray, Iterator[np.ndarray]]]:
    """Each case, the output for its first window, and the others, which must be used before the next case."""
    waiting: deque[Case] = deque()

    def windows() -> Iterator[np.ndarray]:
        for case in stacked(cases, preprocessing.stack_depth):
            waiting.append(case)
            yield from preprocessing.windows(case)

    inputs = windows()
    batches = map(np.stack, iter(lambda: list(islice(inputs, batch_size)), []))
    outputs = (output for batch in ahead(batches, 1) for output in np.asarray(forward(batch)))
    for first in outputs:
        case = waiting.popleft()
        count = case.geometry.shape[0] * len(preprocessing.tiling(case).corners)
        yield case, first, islice(outputs, count - 1)


def _bands(
    windows: Iterator[np.ndarray], case: Case, preprocessing: Preprocessing
) -> Iterator[tuple[tuple[int, slice], np.ndarray]]:
    tiling = preprocessing.tiling(case)
    for index in range(case.geometry.shape[0]):
        for rows, band in tiling.restore(windows):
            yield (index, rows), band
