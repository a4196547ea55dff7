"""Moving arrays between grids that share their voxels: reordered, flipped or cropped, never interpolated."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np

from jaxseg.data.case import Lattice

_TOLERANCE = 0.1  # voxels, anywhere in the volume
_UNITS = (1, 1e3, 10, 1e-3, 1e-6)  # the millimetres in those that a header may state
_THICK = 2.0  # slices this many times as thick as their pixels are wide set the viewing plane
# For the patient axis that slices cut (L, P, S): the axis and sign along columns, rows and slices.
_VIEWS = {
    0: ((1, 1), (2, -1), (0, 1)),  # sagittal
    1: ((0, 1), (2, -1), (1, 1)),  # coronal
    2: ((0, 1), (1, 1), (2, 1)),  # axial
}


def affine(grid: Lattice) -> np.ndarray:
    """The 4x4 matrix from a voxel's (x, y, z, 1) to LPS millimetres."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(grid.direction, (3, 3)) * grid.spacing
    matrix[:3, 3] = grid.origin
    return matrix


def from_affine(size: tuple[int, ...], matrix: np.ndarray) -> Lattice:
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise ValueError("its spacing or orientation is degenerate")
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    fields = (np.asarray(size), spacing, matrix[:3, 3], matrix[:3, :3] / spacing)
    return Lattice(*(tuple(field.ravel().tolist()) for field in fields))


def canonical(grid: Lattice) -> Lattice:
    """The same voxels in the order a radiologist views them, whichever way the file stores them.

    Slices are axial, unless the scan is one slice or a stack of thick slices in another plane.
    """
    direction = np.reshape(grid.direction, (3, 3))
    stored = max(permutations(range(3)), key=lambda axes: np.abs(direction[range(3), axes]).sum())
    thickness = [np.inf if grid.size[axis] == 1 else grid.spacing[axis] for axis in stored]
    cut = int(np.argmax(thickness)) if max(thickness) >= _THICK * np.median(thickness) else 2
    steps = np.diag([0.0, 0, 0, 1])
    for column, (patient_axis, sign) in enumerate(_VIEWS[cut]):
        axis = stored[patient_axis]
        backwards = sign * direction[patient_axis, axis] < 0
        steps[axis, [column, 3]] = (-1, grid.size[axis] - 1) if backwards else (1, 0)
    size = tuple(grid.size[stored[patient_axis]] for patient_axis, _ in _VIEWS[cut])
    return from_affine(size, affine(grid) @ steps)


def part(grid: Lattice, first: tuple[int, ...], size: tuple[int, ...]) -> Lattice:
    """The box of this size that begins at the voxel `first` (x, y, z)."""
    return replace(grid, size=size, origin=tuple((affine(grid)[:3] @ [*first, 1]).tolist()))


def unsheared(grid: Lattice) -> Lattice:
    """With the slices stacked along their normal, as tools that know no shear place the scan of a tilted gantry."""
    direction = np.reshape(grid.direction, (3, 3))
    normal = np.cross(direction[:, 0], direction[:, 1])
    direction[:, 2] = normal * np.sign(normal @ direction[:, 2]) / np.linalg.norm(normal)
    return replace(grid, direction=tuple(direction.ravel().tolist()))


def locate(array: np.ndarray, source: Lattice, target: Lattice) -> tuple[np.ndarray, tuple[slice, ...]] | None:
    """A view of `array` (z, y, x, ...) in the target's axis order, and the region of the target it fills.

    None unless every source voxel is a target voxel.
    """
    if source.size[2] == 1:  # a lone slice's thickness says nothing about where its pixels are
        source = replace(source, spacing=(*source.spacing[:2], min(target.spacing)))
    exact = (np.linalg.inv(affine(target)) @ affine(source))[:3]
    along = max(permutations(range(3)), key=lambda axes: np.abs(exact[range(3), axes]).sum())
    whole = np.zeros((3, 4))
    whole[range(3), along] = np.sign(exact[range(3), along])
    whole[:, 3] = np.round(exact[:, 3])
    corners = np.array(list(product(*((0, count - 1) for count in source.size), [1]))).T
    landed = (whole @ corners).astype(int)
    first, last = landed.min(axis=1), landed.max(axis=1)
    if np.abs(exact @ corners - landed).max() > _TOLERANCE or (first < 0).any() or (last >= target.size).any():
        return None
    turned = array.transpose(*(2 - axis for axis in reversed(along)), *range(3, array.ndim))
    flips = tuple(2 - axis for axis in range(3) if whole[axis, along[axis]] < 0)
    return np.flip(turned, flips), tuple(slice(first[axis], last[axis] + 1) for axis in (2, 1, 0))


def locate_as_shown(array: np.ndarray, source: Lattice, stored: Lattice) -> tuple[np.ndarray, tuple[slice, ...]] | None:
    """`locate` on the canonical grid, for a file that covers a scan as ITK shows it: with no shear, in any unit."""
    for unit in _UNITS:
        shown = from_affine(stored.size, affine(unsheared(stored)) / np.array([unit, unit, unit, 1])[:, None])
        located = locate(array, source, shown)
        if located and located[0].shape[2::-1] == stored.size:
            return locate(located[0], stored, canonical(stored))
    return None


def reorient(array: np.ndarray, source: Lattice, target: Lattice) -> np.ndarray:
    """A view of `array` on another ordering of the same voxels."""
    located = locate(array, source, target)
    assert located is not None
    return located[0]


def describe(grid: Lattice) -> str:
    """
    >>> describe(from_affine((4, 5, 6), np.diag([1, -1, 2.5, 1])))
    '4 x 5 x 6 voxels of 1 x 1 x 2.5 mm from (0, 0, 0) along (1 0 0, 0 -1 0, 0 0 1)'
    """

    def listed(numbers: tuple[float, ...] | np.ndarray, between: str) -> str:
        return between.join(f"{round(number, 3) + 0:g}" for number in numbers)

    axes = ", ".join(listed(axis, " ") for axis in np.reshape(grid.direction, (3, 3)).T)
    return (
        f"{listed(grid.size, ' x ')} voxels of {listed(grid.spacing, ' x ')} mm "
        f"from ({listed(grid.origin, ', ')}) along ({axes})"
    )
