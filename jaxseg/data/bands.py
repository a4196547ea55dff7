"""A network's outputs on their way back to a scan's own pixels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxseg.data.resizing import resize_box, taps

_ROWS_AT_ONCE = 512

Region = tuple[int, slice, slice]  # a slice, and a box in it


@dataclass(frozen=True, eq=False)
class Band:
    """Some rows of one slice, still at the network's resolution.

    >>> band = Band(index=0, top=0, shape=(1, 4), outputs=np.array([[[0], [4]]], np.float32))
    >>> [part.ravel().tolist() for _, part in band.on_grid()], band.totals().tolist()
    ([[0.0, 1.0, 3.0, 4.0]], [8.0])
    """

    index: int
    top: int
    shape: tuple[int, ...]  # (H, W), in the scan's own pixels
    outputs: np.ndarray  # (h, w, K)

    def on_grid(self, wanted: np.ndarray | None = None) -> Iterator[tuple[Region, np.ndarray]]:
        """The outputs at the scan's own pixels, or only in the box that the `wanted` ones (h, w, k) bear on."""
        rows, columns = map(range, self.shape)
        if wanted is not None:
            rows, columns = map(_reach, (wanted.any((1, 2)), wanted.any(0).any(1)), self.shape)
        for top in rows[::_ROWS_AT_ONCE]:
            down, across = slice(top, min(top + _ROWS_AT_ONCE, rows.stop)), slice(columns.start, columns.stop)
            same = self.outputs.shape[:2] == self.shape
            part = self.outputs[down, across] if same else resize_box(self.outputs, self.shape, down, across)
            yield (self.index, slice(self.top + down.start, self.top + down.stop), across), part

    def totals(self) -> np.ndarray:
        """(K,): the sums of all that `on_grid` gives, without making it."""
        down, across = map(_spread, self.outputs.shape[:2], self.shape)
        return across @ np.einsum("h,hwk->wk", down, self.outputs)


def _reach(marked: np.ndarray, length: int) -> range:
    """Along an axis that is resized to `length`, the pixels that take anything from the marked ones."""
    reached = np.flatnonzero(marked[taps(len(marked), length)[0]].any(1))
    return range(reached[0], reached[-1] + 1) if reached.size else range(0)


def _spread(count: int, length: int) -> np.ndarray:
    """How many of `length` pixels each of `count` amounts to."""
    places, weights = taps(count, length)
    return np.bincount(places.ravel(), weights.ravel(), count).astype(np.float32)
