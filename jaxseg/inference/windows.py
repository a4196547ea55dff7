"""From a network's windows back to each case's own grid."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from jaxseg.data.case import Case
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.runtime.prefetch import ahead

Zoomed = tuple[Case, float | None]  # None for the grid's likeliest scale
Bands = Iterator[tuple[tuple[int, slice], np.ndarray]]  # a slice and some of its rows, with their outputs (h, W, K)


def window_outputs(
    cases: Iterable[Zoomed], preprocessing: Preprocessing, forward: Callable[[np.ndarray], ArrayLike], batch_size: int
) -> Iterator[tuple[Zoomed, Iterator[np.ndarray]]]:
    """Each case with the output for each of its windows, which must be used before the next case is.

    Batches span cases, and no more floats are held than a batch needs.
    """
    waiting: deque[Zoomed] = deque()

    def windows() -> Iterator[np.ndarray]:
        for case, zoom in cases:
            waiting.append((case, zoom))
            yield from preprocessing.windows(case, zoom)

    inputs = windows()
    batches = map(np.stack, iter(lambda: list(islice(inputs, batch_size)), []))
    outputs = (output for batch in ahead(batches, 1) for output in np.asarray(forward(batch)))
    for first in outputs:
        case, zoom = waiting.popleft()
        count = case.geometry.shape[0] * len(preprocessing.tiling(case, zoom).corners)
        yield (case, zoom), chain([first], islice(outputs, count - 1))


def bands(windows: Iterator[np.ndarray], case: Case, preprocessing: Preprocessing, zoom: float | None = None) -> Bands:
    """Undo the resizing and tiling of `preprocessing.windows`."""
    tiling = preprocessing.tiling(case, zoom)
    for index in range(case.geometry.shape[0]):
        for rows, band in tiling.restore(windows):
            yield (index, rows), band


def assemble(found: Bands, case: Case, *reductions: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
    """For each reduction of the bands, an array (D, H, W, ...). The outputs themselves are not kept."""
    arrays: list[np.ndarray] = []
    for region, band in found:
        parts = [reduce(band) for reduce in reductions]
        arrays = arrays or [np.empty(case.geometry.shape + part.shape[2:], part.dtype) for part in parts]
        for array, part in zip(arrays, parts, strict=True):
            array[region] = part
    return arrays


def to_grid(slices: np.ndarray, case: Case, preprocessing: Preprocessing) -> np.ndarray:
    """Undo `preprocessing.slices`: (n, h, w, K) to float32 (D, H, W, K)."""
    return assemble(bands(iter(np.asarray(slices)), case, preprocessing), case, np.asarray)[0]
