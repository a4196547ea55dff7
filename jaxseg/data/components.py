"""The connected pieces of a mask, along any number of axes. Pixels that touch at a corner are connected."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Pieces:
    """
    >>> found = Pieces.of(np.array([[1, 0, 0, 1], [0, 1, 0, 0]], bool))
    >>> found.numbers.tolist(), found.sizes.tolist()
    ([0, 1, 0], [2, 1])
    """

    places: tuple[np.ndarray, ...]  # of the set pixels, along each axis
    numbers: np.ndarray  # of each one's piece, counted from 0
    sizes: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        from scipy import ndimage

        box = bounding_box(mask)
        inside = mask[box]
        numbers = ndimage.label(inside, np.ones((3,) * mask.ndim))[0][inside] - 1
        places = tuple((found + span.start).astype(np.int32) for found, span in zip(inside.nonzero(), box, strict=True))
        return cls(places, numbers, np.bincount(numbers))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each piece, of a value for each set pixel."""
        return np.bincount(self.numbers, values, len(self.sizes))

    def peaks(self, values: np.ndarray) -> np.ndarray:
        """For each piece, of a value of 0 or more for each set pixel."""
        peaks = np.zeros(len(self.sizes), values.dtype)
        np.maximum.at(peaks, self.numbers, values)
        return peaks

    def where(self, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
        """An index of the pixels of the `chosen` pieces."""
        return tuple(along[chosen[self.numbers]] for along in self.places)


def width(mask: np.ndarray) -> float:
    """Of what a mask (..., H, W) shows. Twice the area over the outline is a line's width, and about a disc's radius.

    >>> width(np.array([[0, 1, 1, 1, 0]] * 9, bool))
    3.0
    """
    edges = np.count_nonzero(mask[..., 1:, :] != mask[..., :-1, :]) + np.count_nonzero(mask[..., 1:] != mask[..., :-1])
    return float(2 * np.count_nonzero(mask) / edges) if edges else float(max(mask.shape[-2:]))


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """Around the set pixels. Without any, it holds the first pixel.

    >>> bounding_box(np.array([[0, 0, 0], [0, 1, 1]], bool))
    (slice(1, 2, None), slice(1, 3, None))
    """
    box = []
    while mask.ndim:  # each axis narrows the search along the next
        used = np.flatnonzero(mask.any(tuple(range(1, mask.ndim)))).tolist() or [0]
        box.append(slice(used[0], used[-1] + 1))
        mask = mask[box[-1]].any(0)
    return tuple(box)
