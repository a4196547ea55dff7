"""Where a sliding window lies on an image, and the shifted copies of the image that it sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import jax.numpy as jnp
from jax import Array, lax

Padding = str | int


@dataclass(frozen=True)
class Geometry:
    """Of a convolution or a pool. `image` and `window` are (height, width)."""

    image: tuple[int, ...]
    window: tuple[int, ...]
    stride: int = 1
    padding: Padding = "SAME"
    groups: int = 1

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The padding before and after each axis."""
        if isinstance(self.padding, str):
            return lax.padtype_to_pads(self.image, self.window, (self.stride, self.stride), self.padding)
        return [(self.padding, self.padding)] * 2

    @property
    def output(self) -> tuple[int, ...]:
        axes = zip(self.image, self.window, self.edges, strict=True)
        return tuple((length + sum(edges) - window) // self.stride + 1 for length, window, edges in axes)

    @property
    def places(self) -> list[tuple[int, ...]]:
        """In the window, row by row."""
        return list(product(*map(range, self.window)))


def windows(x: Array, geometry: Geometry, fill: float = 0, axis: int = 1) -> list[Array]:
    """For each place in the window, the pixel that every output sees there. The rows of `x` lie along `axis`."""
    x = jnp.pad(x, [(0, 0)] * axis + geometry.edges + [(0, 0)] * (x.ndim - axis - 2), constant_values=fill)
    step, (height, width) = geometry.stride, ((length - 1) * geometry.stride + 1 for length in geometry.output)
    return [x[*[slice(None)] * axis, i : i + height : step, j : j + width : step] for i, j in geometry.places]


def spread(parts: Sequence[Array], geometry: Geometry) -> Array:
    """The transpose of `windows`: each pixel's sum over the places at which outputs saw it."""
    (top, _), (left, _) = geometry.edges
    placed = [(part, i - top, j - left) for part, (i, j) in zip(parts, geometry.places, strict=True)]
    return interleave(placed, geometry.stride, geometry.image)


def interleave(placed: Sequence[tuple[Array, int, int]], step: int, image: tuple[int, ...]) -> Array:
    """The sum of arrays (N, h, w, C), each laid on every `step`-th pixel of an image from its own (row, column).

    The pixels fall into phases that are summed apart, so no zeros are inserted and added.
    """
    (first, *_), (height, width) = placed[0], image
    rows, columns = -(-height // step), -(-width // step)
    phases = [[jnp.zeros_like(first, shape=(len(first), rows, columns, first.shape[3]))] * step for _ in range(step)]
    for x, row, column in placed:
        (down, i), (right, j) = divmod(row, step), divmod(column, step)
        edges = [(0, 0, 0), (down, rows - down - x.shape[1], 0), (right, columns - right - x.shape[2], 0), (0, 0, 0)]
        phases[i][j] += lax.pad(x, jnp.zeros((), x.dtype), edges)
    x = jnp.stack([jnp.stack(row, 3) for row in phases], 2)
    return x.reshape(len(x), rows * step, columns * step, -1)[:, :height, :width]
