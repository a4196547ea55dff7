"""A network's outputs on their way back to a scan's own pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor

import numpy as np
from PIL import Image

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
            part = self.outputs[down, across] if same else resize(self.outputs, self.shape, box=(down, across))
            yield (self.index, slice(self.top + down.start, self.top + down.stop), across), part

    def totals(self) -> np.ndarray:
        """(K,): the sums of all that `on_grid` gives, without making it."""
        down, across = map(_spread, self.outputs.shape[:2], self.shape)
        return across @ np.einsum("h,hwk->wk", down, self.outputs)


def resize(
    plane: np.ndarray, shape: tuple[int, ...], *, nearest: bool = False, box: tuple[slice, slice] | None = None
) -> np.ndarray:
    """(h, w, C) at another shape, or only a box of that.

    Pillow aligns pixel centres and averages when it shrinks, so nothing shifts or aliases.
    """
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BILINEAR
    rows, columns = box or (slice(0, shape[0]), slice(0, shape[1]))
    (top, bottom), (left, right) = (
        (span.start * old / new, span.stop * old / new)
        for span, old, new in zip((rows, columns), plane.shape, shape, strict=False)
    )
    size, source = (columns.stop - columns.start, rows.stop - rows.start), (left, top, right, bottom)
    channels = (Image.fromarray(channel) for channel in np.moveaxis(plane, -1, 0))
    return np.stack([np.asarray(channel.resize(size, method, source)) for channel in channels], -1)


def _reach(marked: np.ndarray, length: int) -> range:
    """Along an axis that is resized to `length`, the pixels that may take anything from the marked ones."""
    if not (places := np.flatnonzero(marked)).size:
        return range(0)
    step = len(marked) / length
    first, last = places[0] + 0.5 - max(step, 1), places[-1] + 0.5 + max(step, 1)
    return range(max(floor(first / step), 0), min(ceil(last / step), length))


@lru_cache(16)
def _spread(count: int, length: int) -> np.ndarray:
    """How many of `length` pixels each of `count` amounts to, once `resize` has shared it out."""
    radius, centres = max(count / length, 1), (np.arange(length)[:, None] + 0.5) * count / length
    places = centres.astype(int) + np.arange(-ceil(radius), ceil(radius) + 1)
    weights = (1 - abs(places + 0.5 - centres) / radius).clip(min=0) * (places >= 0) * (places < count)
    weights /= weights.sum(1, keepdims=True)
    return np.bincount(places.clip(0, count - 1).ravel(), weights.ravel(), count).astype(np.float32)
