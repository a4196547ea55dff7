"""How a scan meets a model's input: resized without distortion, padded, and cut into windows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, product, repeat
from math import ceil

import numpy as np

from jaxseg.data.bands import Band
from jaxseg.data.components import bounding_box
from jaxseg.data.resizing import resize

OVERLAP = 0.25  # the least share of a window that its neighbour also sees
SIGMA = 0.125  # of the Gaussian blending weights, as a share of the window
MARGIN = 2  # empty voxels that windows take in around a volume's content, at the least


@dataclass(frozen=True)
class Tiling:
    """Shapes are (D, H, W). A window with a depth of 1 is (h, w, C), and any other (d, h, w, C).

    >>> Tiling(native=(1, 60, 200), resized=(1, 30, 100), window=(1, 64, 64)).corners
    [(0, -17, 0), (0, -17, 36)]
    """

    native: tuple[int, ...]
    resized: tuple[int, ...]
    window: tuple[int, ...]
    box: tuple[slice, ...] | None = None  # where windows cover only this of a resized volume, and the rest is empty

    @property
    def count(self) -> int:
        """Of the windows. With a `box`, an empty one comes first, and stands for the rest."""
        return 1 + len(self._boxed.corners) if self.box else len(self.corners)

    def around(self, content: np.ndarray) -> "Tiling":
        """With no more windows than the marked voxels (D, H, W) of the resized volume need."""
        box = tuple(map(_cover, bounding_box(content), self.resized, self.window))
        return self if content[box].size == content.size else replace(self, box=box)

    @property
    def corners(self) -> list[tuple[int, ...]]:
        """Of each window in the resized scan, in order. A side that is too short lies in the window's middle."""
        starts = [np.subtract(_starts(*sides), span.start).tolist() for *sides, span in self._along(3)]
        return list(product(*starts))

    def resize(self, planes: Iterable[np.ndarray], *, nearest: bool = False) -> Iterator[np.ndarray]:
        """Slices (H, W, C), uint8 or float32."""
        if self.resized[1:] != self.native[1:]:
            planes = (resize(plane, self.resized[1:], nearest=nearest) for plane in planes)
        if self.resized[0] == self.native[0]:
            return iter(planes)
        volume = np.stack(list(planes))
        rows = volume.reshape(len(volume), -1, 1)
        return iter(resize(rows, (self.resized[0], rows.shape[1]), nearest=nearest).reshape(-1, *volume.shape[1:]))

    def cut(self, planes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The windows of resized slices, padded with zeros."""
        if self.box:
            inside = np.stack(list(planes))[self.box]
            yield np.zeros((*self.window, inside.shape[-1]), inside.dtype)
            yield from self._boxed.cut(inside)
            return
        along = self._along(self._axes)
        margins = [(span.start, length - span.stop) for length, _, span in along]
        for block in planes if self._axes == 2 else [np.stack(list(planes))]:
            block = np.pad(block, [*margins, (0, 0)]) if np.any(margins) else block
            yield from (block[box] for box in product(*(_spans(length, side) for length, side, _ in along)))

    def restore(self, windows: Iterator[np.ndarray]) -> Iterator[Band]:
        """Take the outputs for one scan's windows, and yield them for each of its own slices, a few rows at a time."""
        slices: Iterable[Iterable[np.ndarray]]
        if self._axes == 2:
            slices = (map(np.array, self._blend(windows)) for _ in range(self.native[0]))
        else:
            slices = ([plane] for plane in _interpolated(self._planes(windows), self.resized[0], self.native[0]))
        for index, parts in enumerate(slices):
            if self.resized[1:] != self.native[1:]:
                yield Band(index, 0, self.native[1:], np.concatenate(list(parts)))
                continue
            top = 0
            for part in parts:
                yield Band(index, top, part.shape[:2], part)
                top += len(part)

    @property
    def _axes(self) -> int:
        return 3 if self.window[0] > 1 else 2

    @property
    def _boxed(self) -> "Tiling":
        """Of the box alone."""
        shape = tuple(span.stop - span.start for span in self.box or ())
        return Tiling(shape, shape, self.window)

    def _planes(self, windows: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """The outputs for each slice of the resized volume."""
        if not self.box:
            yield from (plane.copy() for slab in self._blend(windows) for plane in slab)
            return
        depths, *across = self.box
        middle = next(windows)[tuple(side // 2 for side in self.window)]
        empty = np.tile(middle.astype(np.float32), (*self.resized[1:], 1))
        yield from repeat(empty, depths.start)
        for inside in chain.from_iterable(self._boxed._blend(windows)):
            plane = empty.copy()
            plane[*across] = inside
            yield plane
        yield from repeat(empty, self.resized[0] - depths.stop)

    def _along(self, axes: int) -> list[tuple[int, int, slice]]:
        """For each of the last axes: the padded length, the window's side, and where the resized scan lies."""
        along = []
        for length, side in zip(self.resized[-axes:], self.window[-axes:], strict=True):
            before = max(side - length, 0) // 2
            along.append((max(length, side), side, slice(before, before + length)))
        return along

    def _blend(self, windows: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Finished parts along the windows' first axis, without padding. The next one overwrites each."""
        (length, side, _), *others = along = self._along(self._axes)
        content = tuple(span for *_, span in along)
        if all(length == side for length, side, _ in along):
            yield np.asarray(next(windows)[content], np.float32)
            return
        starts, band = _starts(length, side), None
        across = [list(zip(_spans(*sides), _weights(*sides), strict=True)) for *sides, _ in others]
        for start, following, weight in zip(starts, [*starts[1:], length], _weights(length, side), strict=True):
            for place, window in zip(product(*across), windows, strict=False):
                box, weights = zip(*place, strict=True)
                if band is None:
                    band = np.zeros((side, *(one[0] for one in others), window.shape[-1]), np.float32)
                # NumPy is slow to broadcast along a short last axis, so each output gets its own weight.
                share = reduce(np.multiply.outer, (*weights[:-1], weights[-1].repeat(window.shape[-1])), weight)
                share = share.reshape(window.shape)
                band[:, *box] += np.multiply(share, window, out=share)
            assert band is not None
            done = following - start
            yield band[:done][content]
            for row in range(side):  # in place: with many labels, a second band would not fit in memory
                band[row] = band[row + done] if row + done < side else 0


def window_count(length: int, window: int) -> int:
    """Along one axis."""
    return 1 + max(ceil((length - window) / max(window * (1 - OVERLAP), 1)), 0)


def _cover(content: slice, length: int, window: int) -> slice:
    """Along one axis: all that the fewest windows around the content reach, or the whole axis if it needs no more.

    >>> _cover(slice(50, 60), 200, 32), _cover(slice(0, 40), 200, 32), _cover(slice(5, 45), 50, 32)
    (slice(39, 71, None), slice(0, 56, None), slice(0, 50, None))
    """
    first, last = max(content.start - MARGIN, 0), min(content.stop + MARGIN, length)
    steps = window_count(last - first, window) - 1
    reach = min(window + int(steps * max(window * (1 - OVERLAP), 1)), length)
    start = min(max((first + last - reach) // 2, 0), length - reach)
    return slice(start, start + reach)


def _starts(length: int, window: int) -> list[int]:
    steps = window_count(length, window) - 1
    return [round(step * (length - window) / max(steps, 1)) for step in range(steps + 1)]


def _spans(length: int, window: int) -> list[slice]:
    return [slice(start, start + window) for start in _starts(length, window)]


def _weights(length: int, window: int) -> np.ndarray:
    """(windows, window) along one axis, adding up to 1 wherever windows overlap."""
    bell = np.exp(-0.5 * (np.linspace(-0.5, 0.5, window) / SIGMA) ** 2)
    covered = np.add.outer(_starts(length, window), range(window))
    total = np.bincount(covered.ravel(), np.tile(bell, len(covered)))
    return (bell / total[covered]).astype(np.float32)


def _interpolated(planes: Iterator[np.ndarray], count: int, wanted: int) -> Iterator[np.ndarray]:
    """`wanted` slices over the depth of `count`, each between its two nearest. Only those two are held.

    >>> list(_interpolated(iter([0.0, 4.0]), 2, 4))
    [0.0, 1.0, 3.0, 4.0]
    """
    index, before = 0, next(planes)
    after = before
    for place in ((np.arange(wanted) + 0.5) * count / wanted - 0.5).clip(0, count - 1).tolist():
        while index < place:
            index, before, after = index + 1, after, next(planes)
        yield after if index == place else after + (index - place) * (before - after)
    for _ in planes:  # the next scan's windows follow this one's last
        pass
