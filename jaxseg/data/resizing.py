"""Resizing as Pillow does, which aligns pixel centres and averages when it shrinks, so nothing shifts or aliases."""

from functools import lru_cache
from math import ceil

import numpy as np
from PIL import Image


def resize(plane: np.ndarray, shape: tuple[int, ...], *, nearest: bool = False) -> np.ndarray:
    """(h, w, C), uint8 or float32."""
    if plane.dtype == np.float32 and not nearest:
        return resize_box(plane, shape, slice(None), slice(None))
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BILINEAR
    channels = (Image.fromarray(channel) for channel in np.moveaxis(plane, -1, 0))
    return np.stack([np.asarray(channel.resize((shape[1], shape[0]), method)) for channel in channels], -1)


def resize_box(plane: np.ndarray, shape: tuple[int, ...], rows: slice, columns: slice) -> np.ndarray:
    """Only some rows and columns of resized floats. Sparse products take a fraction of Pillow's time."""
    (places, weights), across = taps(len(plane), shape[0]), taps(plane.shape[1], shape[1])
    first, last = places[rows][0, 0], places[rows][-1, -1]
    used, down = plane[first : last + 1], (places[rows] - first, weights[rows])

    def sideways(part: np.ndarray) -> np.ndarray:
        return _mixed(part.swapaxes(0, 1), across[0][columns], across[1][columns]).swapaxes(0, 1)

    # Turning an array is slow, so that is done while it has the fewer rows.
    if shape[0] < len(plane):
        return np.ascontiguousarray(sideways(_mixed(used, *down)))
    return _mixed(sideways(used), *down)


@lru_cache(16)
def taps(count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Along an axis resized from `count` pixels to `length`: those that each new one mixes, and their weights.

    >>> [one.tolist() for one in taps(2, 4)]
    [[[0, 0], [0, 1], [0, 1], [1, 1]], [[0.0, 1.0], [0.75, 0.25], [0.25, 0.75], [1.0, 0.0]]]
    """
    radius, centres = max(count / length, 1), (np.arange(length)[:, None] + 0.5) * count / length
    places = np.floor(centres - radius + 0.5) + np.arange(ceil(2 * radius))
    weights = (1 - abs(places + 0.5 - centres) / radius).clip(min=0) * (places >= 0) * (places < count)
    return places.clip(0, count - 1).astype(np.int32), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _mixed(array: np.ndarray, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    from scipy.sparse import csr_array

    starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
    matrix = csr_array((weights.ravel(), places.ravel(), starts), shape=(len(places), len(array)))
    return (matrix @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])
