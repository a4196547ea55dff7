"""Between the closed contours of one slice and its pixels. Points are (row, column), with pixel centres whole."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_ON_LINE = 0.01  # how near a pixel's centre a line passes that was traced through it
_HOLE = 0.9  # a contour with this share of its pixels inside a larger one is a hole in it
_LEVEL = 0.52  # just inside the pixels' edges, so that a reader that rounds points to pixels gets the same mask
_ASIDE = 0.25  # a keyhole's channel runs this far from the centres, where readers would disagree


def fill(outlines: Sequence[np.ndarray], shape: np.ndarray, *, xor: bool) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The pixels whose centres lie within or on the contours, and the box of the slice that holds them.

    A contour within another is a hole. Contours that only cross are united, unless `xor`.

    >>> square = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    >>> fill([square * 2.4 - 0.2, square * 0.8 + 0.6], np.array([3, 3]), xor=False)[0].astype(int).tolist()
    [[1, 1, 1], [1, 0, 1], [1, 1, 1]]
    """
    first, last = _box(np.concatenate(outlines), shape)
    filled, lines = np.zeros((2, *(last - first)), bool)
    distinct = {outline.tobytes(): outline for outline in outlines}
    for outline in sorted(distinct.values(), key=lambda outline: -np.ptp(outline, axis=0).prod()):
        start, stop = _box(outline, shape)
        inside, on_line = _scan(outline - start, stop - start)
        box = tuple(map(slice, start - first, stop - first))
        inside &= ~on_line
        if xor or (filled[box] & inside).sum() >= _HOLE * inside.sum():
            filled[box] ^= inside if xor else inside & filled[box]
        else:
            filled[box] |= inside
        lines[box] |= on_line
    return filled | lines, tuple(map(slice, first, last))


def _box(points: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, last = np.floor(points.min(axis=0)), np.floor(points.max(axis=0)) + 2
    return first.clip(0, shape).astype(int), last.clip(0, shape).astype(int)


def _scan(points: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres inside one contour by the even-odd rule, and those on it."""
    points = np.where(np.abs(points - points.round()) < _ON_LINE, points.round(), points)
    rows, columns = _crossings(points, shape[0])
    turns = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(turns, (rows, np.ceil(columns).clip(0, shape[1]).astype(int)), True)
    upright, level = np.column_stack([rows, columns]), np.column_stack(_crossings(points[:, ::-1], shape[1])[::-1])
    touched = np.concatenate([points, upright, level])
    centres = touched.round()
    centres = centres[((np.abs(touched - centres) < _ON_LINE) & (centres >= 0) & (centres < shape)).all(axis=1)]
    on_line = np.zeros(shape, bool)
    on_line[tuple(centres.astype(int).T)] = True
    return np.logical_xor.accumulate(turns, axis=1)[:, :-1], on_line


def _crossings(points: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the exact column wherever an edge crosses a row of centres. An edge owns its upper end."""
    steps = np.roll(points, -1, axis=0) - points
    rows = np.ceil(points[:, 0]).clip(0, height).astype(int)
    first, counts = np.minimum(rows, np.roll(rows, -1)), np.abs(np.roll(rows, -1) - rows)
    edges = np.repeat(np.arange(len(points)), counts)
    rows = first[edges] + np.arange(len(edges)) - (counts.cumsum() - counts)[edges]
    return rows, points[edges, 1] + (rows - points[edges, 0]) * steps[edges, 1] / steps[edges, 0]


def trace(plane: np.ndarray) -> list[np.ndarray]:
    """A contour around each piece of a boolean slice. Holes are joined to it as keyholes, which every reader knows."""
    from contourpy import contour_generator

    rows, columns = np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
    if not rows.size:
        return []
    box = np.pad(plane[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    pieces = contour_generator(z=box, fill_type="OuterOffset").filled(_LEVEL, 2)
    outlines = (_with_keyholes(points[:, ::-1], offsets, box) for points, offsets in zip(*pieces, strict=True))
    return [_corners(outline) + np.array([rows[0] - 1, columns[0] - 1]) for outline in outlines]


def _with_keyholes(points: np.ndarray, offsets: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """One path through closed rings, of which the first is outermost. Each hole hangs from the ring above it."""
    if len(offsets) == 2:
        return points[:-1]
    path = points.tolist()
    following = list(range(1, len(path) + 1))
    for start, stop in pairwise(offsets):
        following[stop - 2] = start  # a ring's last point repeats its first
    halves = np.rint(2 * points).astype(int).tolist()
    index_at = {tuple(halves[index]): index for index in reversed(range(len(path)))}
    for start, stop in pairwise(offsets[1:]):
        top = start + int(points[start : stop - 1, 0].argmin())
        low, column = np.rint(points[top]).astype(int).tolist()  # the pixel above the hole
        high = low + 1 - int(plane[low::-1, column].argmin())
        above = index_at[2 * high - 1, 2 * column]
        channel = [[high, column + _ASIDE], [low, column + _ASIDE]]
        new = len(path)
        path += [*channel, path[top], *channel[::-1], path[above]]
        following += [new + 1, new + 2, following[top], new + 4, new + 5, following[above]]
        following[above], following[top] = new, new + 3
    order = [0]
    while following[order[-1]]:
        order.append(following[order[-1]])
    return np.array(path)[order]


def _corners(points: np.ndarray) -> np.ndarray:
    """Without the points in the middle of straight lines."""
    steps = np.roll(points, -1, axis=0) - points
    return points[np.abs(steps - np.roll(steps, 1, axis=0)).max(axis=1) > 1e-6]
