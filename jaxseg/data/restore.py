"""From a model's square outputs back to each case's own grid."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from jaxseg.data.case import Case
from jaxseg.data.preprocessing import Preprocessing


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    classes: np.ndarray  # uint8 (D, H, W)
    probabilities: np.ndarray | None = None  # float32 (D, H, W, K)


def predict_cases(
    cases: Iterable[Case],
    preprocessing: Preprocessing,
    forward: Callable[[np.ndarray], ArrayLike],
    *,
    batch_size: int,
    probabilities: bool = False,
) -> Iterator[Prediction]:
    """Predict cases in order, in batches that span cases, holding no more floats than a slice needs.

    `forward` maps (n, size, size, C) to probabilities (n, size, size, K). K = 1 is the foreground's.
    """
    for case, first, others in _outputs(cases, preprocessing, forward, batch_size):
        classes = np.empty(case.geometry.shape, np.uint8)
        kept = np.empty((*classes.shape, first.shape[-1]), np.float32) if probabilities else None
        for region, band in _bands(chain([first], others), case, preprocessing):
            classes[region] = band[..., 0] > 0.5 if band.shape[-1] == 1 else band.argmax(axis=-1)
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
        for case in cases:
            waiting.append(case)
            yield from preprocessing.windows(case)

    inputs = windows()
    batches = iter(lambda: list(islice(inputs, batch_size)), [])
    outputs = (output for batch in batches for output in np.asarray(forward(np.stack(batch))))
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
