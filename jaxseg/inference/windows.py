"""From a network's windows back to each case's own grid."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxseg.data.bands import Band
from jaxseg.data.case import Case
from jaxseg.data.grid import Scale
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.tiling import Tiling
from jaxseg.runtime.prefetch import ahead

_MOST_WAITING = 8  # batches' worth of windows, most of them empty, so that few cases are held

Scaled = tuple[Case, Scale | None]  # None for the grid's likeliest scale


class Batched(Protocol):
    """A network for any number of windows, as `Forward` is."""

    @property
    def batch_size(self) -> int: ...

    def batch_size_for(self, shape: tuple[int, ...], channels: int) -> int: ...

    def __call__(self, images: np.ndarray) -> np.ndarray: ...


def window_outputs(
    cases: Iterable[Scaled], preprocessing: Preprocessing, forward: Callable[[np.ndarray], ArrayLike], batch_size: int
) -> Iterator[tuple[Scaled, Tiling, Iterator[np.ndarray]]]:
    """Each case with the output for each of its windows, which must be used before the next case is.

    Batches span cases, and no more floats are held than a batch needs.
    """
    waiting: deque[tuple[Scaled, Tiling]] = deque()

    def windows() -> Iterator[np.ndarray]:
        for case, scale in cases:
            tiling, found = preprocessing.tiled(case, scale)
            waiting.append(((case, scale), tiling))
            yield from found

    outputs = outputs_for(windows(), forward, batch_size)
    for first in outputs:
        scaled, tiling = waiting.popleft()
        yield scaled, tiling, chain([first], islice(outputs, tiling.count - 1))


def outputs_for(
    windows: Iterator[np.ndarray], forward: Callable[[np.ndarray], ArrayLike], batch_size: int
) -> Iterator[np.ndarray]:
    """In order. Much of a scan is often empty, and the output for an empty window is computed only once."""
    for_empty = np.empty(0)
    computed = (
        (iter(np.asarray(forward(np.stack(images))) if images else ()), empty)
        for images, empty in ahead(_batches(windows, batch_size), 1)
    )
    for outputs, empty in ahead(computed, 1):
        for is_empty in empty:
            if is_empty and not for_empty.size:
                for_empty = next(outputs).copy()
            yield for_empty if is_empty else next(outputs)


def _batches(windows: Iterator[np.ndarray], size: int) -> Iterator[tuple[list[np.ndarray], list[bool]]]:
    """The windows to compute, and whether each one that they stand for is empty."""
    images: list[np.ndarray] = []
    empty: list[bool] = []
    met_empty = False
    for window in windows:
        empty.append(not window.any())
        if not (empty[-1] and met_empty):
            images.append(window)
        met_empty |= empty[-1]
        if len(images) == size or len(empty) == _MOST_WAITING * size:
            yield images, empty
            images, empty = [], []
    yield images, empty


def assemble(bands: Iterable[Band], case: Case) -> np.ndarray:
    """float32 (D, H, W, K)."""
    whole = np.empty(0)
    for band in bands:
        whole = whole if whole.size else np.empty((*case.geometry.shape, band.outputs.shape[-1]), np.float32)
        for region, part in band.on_grid():
            whole[region] = part
    return whole


def to_grid(slices: np.ndarray, case: Case, preprocessing: Preprocessing) -> np.ndarray:
    """Undo `preprocessing.slices`: (n, h, w, K) to float32 (D, H, W, K)."""
    return assemble(preprocessing.tiling(case).restore(iter(np.asarray(slices))), case)
