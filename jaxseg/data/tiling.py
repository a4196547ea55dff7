"""How a slice meets a model's input: resized without distortion, padded, and cut into windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
from PIL import Image

OVERLAP = 0.25  # the least share of a window that its neighbour also sees
SIGMA = 0.125  # of the Gaussian blending weights, as a share of the window
_BAND = 512  # rows brought back to full size at a time


@dataclass(frozen=True)
class Tiling:
    """A letterbox is the case of one window.

    >>> Tiling(native=(60, 200), resized=(30, 100), window=(64, 64)).corners
    [(0, 0), (0, 36)]
    """

    native: tuple[int, ...]  # (H, W) of the case
    resized: tuple[int, ...]
    window: tuple[int, ...]

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(map(max, self.resized, self.window))

    @property
    def content(self) -> tuple[slice, ...]:
        """Where the resized slice lies in the padded one."""
        margins = [(whole - length) // 2 for whole, length in zip(self.padded, self.resized, strict=True)]
        return tuple(slice(start, start + length) for start, length in zip(margins, self.resized, strict=True))

    @property
    def corners(self) -> list[tuple[int, ...]]:
        """The top left of each window, row by row."""
        return list(product(*map(_starts, self.padded, self.window)))

    def resize(self, plane: np.ndarray, *, nearest: bool = False) -> np.ndarray:
        """(H, W, C), uint8 or float32."""
        return plane if self.resized == self.native else _resize(plane, self.resized, nearest=nearest)

    def cut(self, plane: np.ndarray) -> Iterator[np.ndarray]:
        """The windows of a resized slice, padded with zeros."""
        if self.padded != self.resized:
            padded = np.zeros((*self.padded, plane.shape[-1]), plane.dtype)
            padded[self.content] = plane
            plane = padded
        for corner in self.corners:
            yield plane[tuple(slice(start, start + side) for start, side in zip(corner, self.window, strict=True))]

    def restore(self, windows: Iterator[np.ndarray]) -> Iterator[tuple[slice, np.ndarray]]:
        """Take one slice's windows (h, w, K), and yield its own rows a band at a time."""
        bands = self._blend(windows)
        if self.resized != self.native:
            whole, scale = np.concatenate(list(bands)), self.resized[0] / self.native[0]
            spans = [(top, min(top + _BAND, self.native[0])) for top in range(0, self.native[0], _BAND)]
            bands = (_resize(whole, (b - a, self.native[1]), rows=(a * scale, b * scale)) for a, b in spans)
        top = 0
        for band in bands:
            yield slice(top, top + len(band)), band
            top += len(band)

    def _blend(self, windows: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Finished rows without padding. Only one row of windows is held."""
        if self.padded == self.window:
            yield np.asarray(next(windows)[self.content], np.float32)
            return
        tops, lefts = map(_starts, self.padded, self.window)
        downs, acrosses = map(_weights, self.padded, self.window)
        rows, columns = self.content
        band = None
        for top, below, down in zip(tops, [*tops[1:], self.padded[0]], downs, strict=True):
            for left, across, window in zip(lefts, acrosses, windows, strict=False):
                if band is None:
                    band = np.zeros((self.window[0], self.padded[1], window.shape[-1]), np.float32)
                band[:, left : left + self.window[1]] += window * np.outer(down, across)[..., None]
            assert band is not None
            finished, unfinished = np.split(band, [below - top])
            yield finished[rows, columns]
            band = np.concatenate([unfinished, np.zeros_like(finished)])


def _starts(length: int, window: int) -> list[int]:
    steps = ceil((length - window) / (window * (1 - OVERLAP)))
    return [round(step * (length - window) / max(steps, 1)) for step in range(steps + 1)]


def _weights(length: int, window: int) -> np.ndarray:
    """(windows, window) along one axis, adding up to 1 wherever windows overlap."""
    bell = np.exp(-0.5 * (np.linspace(-0.5, 0.5, window) / SIGMA) ** 2)
    covered = np.add.outer(_starts(length, window), range(window))
    total = np.bincount(covered.ravel(), np.tile(bell, len(covered)))
    return (bell / total[covered]).astype(np.float32)


def _resize(
    plane: np.ndarray,
    shape: tuple[int, ...],
    *,
    nearest: bool = False,
    rows: tuple[float, float] | None = None,
) -> np.ndarray:
    """Pillow aligns pixel centres and averages when it shrinks, so nothing shifts or aliases."""
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BILINEAR
    top, bottom = rows or (0, len(plane))
    box = (0, top, plane.shape[1], min(bottom, len(plane)))
    channels = (Image.fromarray(channel) for channel in np.moveaxis(plane, -1, 0))
    return np.stack([np.asarray(channel.resize((shape[1], shape[0]), method, box)) for channel in channels], -1)
