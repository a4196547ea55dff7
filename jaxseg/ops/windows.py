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
    def keeps_size(self) -> bool:
        """Whether each output lies at the centre of its window, and each pixel has one."""
        return self.stride == 1 and self.edges == [((side - 1) / 2,) * 2 for side in self.window]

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
    """The transpose of `windows`: each pixel's sum over the places at which outputs saw it.

    With a stride, the pixels fall into phases that are summed apart, so no zeros are inserted and added.
    """
    first, step, (height, width), ((top, _), (left, _)) = parts[0], geometry.stride, geometry.image, geometry.edges
    rows, columns = -(-height // step), -(-width // step)
    phases = [[jnp.zeros_like(first, shape=(len(first), rows, columns, first.shape[3]))] * step for _ in range(step)]
    for x, (row, column) in zip(parts, geometry.places, strict=True):
        (down, i), (right, j) = divmod(row - top, step), divmod(column - left, step)
        edges = [(0, 0, 0), (down, rows - down - x.shape[1], 0), (right, columns - right - x.shape[2], 0), (0, 0, 0)]
        phases[i][j] += lax.pad(x, jnp.zeros((), x.dtype), edges)
    x = jnp.stack([jnp.stack(row, 3) for row in phases], 2)
    return x.reshape(len(x), rows * step, columns * step, -1)[:, :height, :width]
