"""How far apart the outlines of two masks lie, in 2D or 3D."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxseg.data.components import bounding_box

# Spacings stored as float32 put a distance of exactly the tolerance a hair above it.
_ROUNDING = 1 + 1e-6


class Boundary(NamedTuple):
    hd95: float
    surface_dice: float


def boundary_scores(predicted: np.ndarray, truth: np.ndarray, spacing: Sequence[float], tolerance: float) -> Boundary:
    """HD95 and surface Dice of two boolean masks, in the unit of `spacing` (one entry per axis).

    An outline is the mask's pixels that share a face with its outside. HD95 is the larger of the two directed
    95th percentiles of distance between outlines; surface Dice is the share of both outlines within
    `tolerance` of the other. Two empty masks give NaN. One gives the grid's diagonal, which no real
    distance reaches, and 0.

    >>> row = np.arange(8).reshape(1, 8)
    >>> boundary_scores(row == 1, row == 4, spacing=(1.0, 0.5), tolerance=2.0)
    Boundary(hd95=1.5, surface_dice=1.0)
    """
    from scipy.spatial import KDTree

    present = predicted.any(), truth.any()
    if not any(present):
        return Boundary(math.nan, math.nan)
    if not all(present):
        return Boundary(math.hypot(*np.multiply(truth.shape, spacing)), 0.0)
    ours, theirs = (_outline_points(mask) * np.asarray(spacing) for mask in (predicted, truth))
    directed = [KDTree(to, leafsize=32).query(start)[0] for start, to in ((ours, theirs), (theirs, ours))]
    return Boundary(
        hd95=float(max(np.percentile(distances, 95) for distances in directed)),
        surface_dice=float(np.mean(np.concatenate(directed) <= tolerance * _ROUNDING)),
    )


def outline(mask: np.ndarray) -> np.ndarray:
    """The pixels of a boolean mask that share a face with its outside or with the edge of the grid.

    >>> int(outline(np.ones((3, 3), bool)).sum())
    8
    """
    inner = mask.copy()
    for axis in range(mask.ndim):
        kept, along = np.moveaxis(inner, axis, 0), np.moveaxis(mask, axis, 0)
        kept[1:] &= along[:-1]
        kept[:-1] &= along[1:]
        kept[[0, -1]] = False
    return mask ^ inner


def _outline_points(mask: np.ndarray) -> np.ndarray:
    """Outline indices (points, ndim) of a non-empty mask, looked for inside its bounding box only."""
    box = bounding_box(mask)
    return np.argwhere(outline(mask[box])) + np.array([side.start for side in box])
