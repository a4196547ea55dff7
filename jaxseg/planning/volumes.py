"""Whether scans are worth a 3D network, and the patch and network that suit their voxels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import getitem
from statistics import fmean, median
from typing import Self

import numpy as np

from jaxseg.data.case import Geometry
from jaxseg.data.grid import Grid
from jaxseg.data.tiling import window_count
from jaxseg.models import ModelSpec
from jaxseg.models.spec import Component

# Fewer slices, or few that are thick, are served better by a 2D network with ImageNet weights.
_LEAST_SLICES, _THICK, _MANY_SLICES = 24, 3.0, 64
_COARSER = 2.0  # an axis waits, with a kernel and a stride of 1, while its voxels are this much longer than another's
_LEAST_SIDE = 4  # of the patch at the deepest level
_WIDTHS = (1, 2, 4, 6, 8, 10)  # of each level, as multiples of the first
_EDGE = 16  # voxels near a window's ends see too little, so a thin window is worth less than its size
_WINDOW_VOXELS, _WINDOW_OUTPUTS, _WINDOW_SIDE = 2**18, 2**24, 96


def suit_3d(geometries: Sequence[Geometry]) -> bool:
    slices = median(geometry.shape[0] for geometry in geometries)
    thickness = median(one.spacing[0] / min(one.spacing[1:]) if one.spacing else 1.0 for one in geometries)
    everywhere = all(geometry.is_volume for geometry in geometries)
    return everywhere and (slices >= _MANY_SLICES or (slices >= _LEAST_SLICES and thickness <= _THICK))


@dataclass(frozen=True)
class Levels:
    """The kernel and the stride at each level of a U-Net, and a training patch that they divide."""

    kernels: list[list[int]]
    strides: list[list[int]]
    patch: tuple[int, ...]

    @classmethod
    def of(cls, grid: Grid, geometries: Sequence[Geometry], crop: int) -> Self:
        """The patch has about crop³ voxels, and is as near a cube in millimetres as the scans' own shape allows."""
        voxel = np.array(grid.spacing or (1 / grid.depth_zoom, *[1 / grid.zoom] * 2))
        shape = np.median(_shapes(grid, geometries), axis=0)
        edges = np.linspace(voxel.min(), (shape * voxel).max(), 1000)
        patches = np.minimum(edges[:, None] / voxel, shape)
        patch = patches[min(np.searchsorted(patches.prod(1), crop**3), len(patches) - 1)]
        kernels: list[list[int]] = []
        strides: list[list[int]] = []
        stride = step = np.ones(3, int)
        while len(strides) < len(_WIDTHS) and (not strides or stride.max() > 1):
            step = step * stride
            fine = voxel * step < _COARSER * (voxel * step).min()
            kernels.append(np.where(fine | (np.arange(3) > 0), 3, 1).tolist())
            strides.append(stride.tolist())
            stride = np.where(fine & (patch / step >= 2 * _LEAST_SIDE), 2, 1)
        return cls(kernels, strides, tuple((step * np.rint(patch / step).clip(min=1)).astype(int).clip(min=2).tolist()))

    def shape(self, spec: ModelSpec, width: int) -> ModelSpec:
        widths = [width * factor for factor in _WIDTHS[: len(self.strides)]]
        down = Component("volumetric", {"widths": widths, "kernels": self.kernels, "downsampling": self.strides})
        return replace(spec, encoders=(down,), decoder=Component("additive", {"kernels": self.kernels}))


def with_depth(grid: Grid) -> Grid:
    """A 2D grid made 3D. Slices are merged only where they would be finer than the pixels, and than before."""
    if not grid.spacing:
        return replace(grid, patch=(2, *grid.patch[1:]), depth_zoom=min(grid.zoom, 1))
    thickness, pixel, _ = grid.spacing
    merged = max(thickness, min(pixel, thickness / grid.zoom))
    return replace(grid, patch=(2, *grid.patch[1:]), spacing=(merged, pixel, pixel), depth_zoom=thickness / merged)


def with_window(grid: Grid, geometries: Sequence[Geometry], levels: Levels, outputs: int) -> Grid:
    """Prediction's window: of those that memory allows, the one that covers the scans with the least work."""
    steps, shapes = np.prod(levels.strides, axis=0).tolist(), _shapes(grid, geometries)
    most = max(min(_WINDOW_VOXELS, _WINDOW_OUTPUTS // outputs), math.prod(levels.patch))
    work = [
        {
            side: (side + _EDGE) * fmean(window_count(length, side) for length in lengths)
            for side in range(least, max(least, _WINDOW_SIDE) + 1, step)
        }
        for lengths, least, step in zip(shapes.T.tolist(), levels.patch, steps, strict=True)
    ]
    fitting = (window for window in product(*work) if math.prod(window) <= most)
    return replace(grid, patch=min(fitting, key=lambda window: math.prod(map(getitem, work, window))))


def _shapes(grid: Grid, geometries: Sequence[Geometry]) -> np.ndarray:
    """(scans, 3), as the network sees them."""
    return np.array([grid.resized(one, grid.scales(one)[0]) for one in geometries])
