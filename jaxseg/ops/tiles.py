"""The transforms of Winograd's F(m x m, 3x3) (Lavin and Gray, 2016), for tiles of any side m up to 4.

A patch of (m + 2)² pixels becomes as many places. Times the transformed kernel, they give the m² pixels of a tile.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial.polynomial import polyfromroots, polyvander

_POINTS = (0, 1, -1, 2, -2)  # at which the polynomials are evaluated, besides infinity


@dataclass(frozen=True)
class Tile:
    side: int

    @property
    def patch(self) -> int:
        return self.side + 2

    @property
    def of_input(self) -> np.ndarray:
        """(patch, patch)."""
        points = self._points
        return np.array(
            [*([*polyfromroots(np.delete(points, i)), 0] for i in range(len(points))), polyfromroots(points)]
        )

    @property
    def of_kernel(self) -> np.ndarray:
        """(patch, 3)."""
        scales = (self._points[:, None] - self._points + np.eye(len(self._points))).prod(1)
        return self._evaluation(3) / np.append(scales, 1)[:, None]

    @property
    def of_output(self) -> np.ndarray:
        """(side, patch)."""
        return self._evaluation(self.side).T

    def count(self, length: int) -> int:
        return math.ceil(length / self.side)

    def mix_rows(self, matrix: np.ndarray, x: Array, first: Array | int, rows: int) -> Array:
        """Transform some rows of patches down their columns: (patch, N, rows, W, C). Outside the map lie zeros."""
        tops = (first + jnp.arange(rows)) * self.side
        lines = (x.at[:, tops + i] for i in self._offsets(matrix))
        return mix(matrix, [line.get(mode="fill", fill_value=0, wrap_negative_indices=False) for line in lines], 0)

    def mix_columns(self, matrix: np.ndarray, x: Array) -> Array:
        """Finish what `mix_rows` began, for some rows of the patch: (places, tiles, C)."""
        x = mix(matrix, [self._column(x, j) for j in self._offsets(matrix)], axis=1)
        return x.reshape(len(x) * self.patch, -1, x.shape[-1])

    @property
    def _points(self) -> np.ndarray:
        return np.array(_POINTS[: self.patch - 1], float)

    def _evaluation(self, terms: int) -> np.ndarray:
        return np.vstack([polyvander(self._points, terms - 1), np.eye(terms)[-1]])

    def _offsets(self, matrix: np.ndarray) -> range:
        """The pixels that a transform takes, counted from the start of their tile."""
        margin = (matrix.shape[1] - self.side) // 2
        return range(-margin, self.side + margin)

    def _column(self, x: Array, offset: int) -> Array:
        """Column `offset` of every tile along the second-last axis. Padding each apart lets XLA fuse it."""
        before = int(offset < 0)
        inside = x[..., offset + before * self.side :: self.side, :]
        after = self.count(x.shape[-2]) - before - inside.shape[-2]
        edges = [(0, 0, 0)] * (x.ndim - 2) + [(before, after, 0), (0, 0, 0)]
        return lax.pad(inside, jnp.zeros((), x.dtype), edges)


def mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """`matrix @ parts`, stacked along `axis`, as sparse sums that XLA fuses into one pass."""

    def row_sum(row: list[float]) -> Array:
        first, *rest = (part if c == 1 else c * part for c, part in zip(row, parts, strict=True) if c)
        return sum(rest, first)

    return jnp.stack([row_sum(row) for row in matrix.tolist()], axis)
