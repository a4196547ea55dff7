"""The transforms of Winograd's F(m, 3) (Lavin and Gray, 2016), for tiles of any side m up to 4 and any number of axes.

A patch of side m + 2 becomes as many places as it has pixels. Times the transformed kernel, they give a tile's pixels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial.polynomial import polyfromroots, polyvander

from jaxseg.ops.xla_hints import apart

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
        """Transform some rows of patches along the first axis: (patch, N, rows, ..., C). Outside lie zeros."""
        tops = (first + jnp.arange(rows)) * self.side
        lines = (x.at[:, tops + i] for i in self._offsets(matrix))
        parts = [line.get(mode="fill", fill_value=0, wrap_negative_indices=False) for line in lines]
        return apart(_mix(matrix, parts, 0))

    def mix_across(self, matrix: np.ndarray, x: Array) -> Array:
        """Finish along the other axes what `mix_rows` began, for some rows of the patch: (places, tiles, C)."""
        for axis in range(3, x.ndim - 1):
            parts = [self._lines(x, axis, offset) for offset in self._offsets(matrix)]
            x = lax.collapse(apart(_mix(matrix, parts, 1)), 0, 2)
        return x.reshape(len(x), -1, x.shape[-1])

    def to_pixels(self, x: Array, axis: int) -> Array:
        """Turn the innermost places of `x` (places, ...) into pixels along `axis`, which counts tiles."""
        places = jnp.unstack(apart(x).reshape(-1, self.patch, *x.shape[1:]), axis=1)
        return lax.collapse(_mix(self.of_output, places, axis + 1), axis, axis + 2)

    @property
    def _points(self) -> np.ndarray:
        return np.array(_POINTS[: self.patch - 1], float)

    def _evaluation(self, terms: int) -> np.ndarray:
        return np.vstack([polyvander(self._points, terms - 1), np.eye(terms)[-1]])

    def _offsets(self, matrix: np.ndarray) -> range:
        """The pixels that a transform takes, counted from the start of their tile."""
        margin = (matrix.shape[1] - self.side) // 2
        return range(-margin, self.side + margin)

    def _lines(self, x: Array, axis: int, offset: int) -> Array:
        """Pixel `offset` of every tile along `axis`. Padding each apart lets XLA fuse it."""
        before = int(offset < 0)
        inside = x[*[slice(None)] * axis, offset + before * self.side :: self.side]
        after = self.count(x.shape[axis]) - before - inside.shape[axis]
        edges = [(before, after, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)]
        return lax.pad(inside, jnp.zeros((), x.dtype), edges)


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """`matrix @ parts`, stacked along `axis`. With the zeros multiplied too, XLA makes it a single vectorised loop."""
    shape = [-1 if i == axis else 1 for i in range(parts[0].ndim + 1)]
    columns = matrix.T.astype(parts[0].dtype)
    first, *rest = (jnp.expand_dims(x, axis) * column.reshape(shape) for x, column in zip(parts, columns, strict=True))
    return sum(rest, first)
