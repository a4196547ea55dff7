"""Where a sliding window lies on an image, and the shifted copies of the image that it sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import jax.numpy as jnp
from jax import Array, lax

Padding = str | int


@dataclass(frozen=True)
class WindowGeometry:
    """Of a convolution or a pool. `image` and `window` have a length for each spatial axis, of any number."""

    image: tuple[int, ...]
    window: tuple[int, ...]
    stride: int = 1
    padding: Padding = "SAME"
    groups: int = 1

    @property
    def strides(self) -> tuple[int, ...]:
        return (self.stride,) * len(self.window)

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The padding before and after each axis."""
        if isinstance(self.padding, str):
            return lax.padtype_to_pads(self.image, self.window, self.strides, self.padding)
        return [(self.padding, self.padding)] * len(self.window)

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


def windows(x: Array, geometry: WindowGeometry, fill: float = 0, axis: int = 1) -> list[Array]:
    """For each place in the window, the pixel that every output sees there. The spatial axes begin at `axis`."""
    trailing = x.ndim - axis - len(geometry.window)
    x = jnp.pad(x, [(0, 0)] * axis + geometry.edges + [(0, 0)] * trailing, constant_values=fill)
    step = geometry.stride

    def seen(place: tuple[int, ...]) -> Array:
        spans = (slice(i, i + (count - 1) * step + 1, step) for i, count in zip(place, geometry.output, strict=True))
        return x[*[slice(None)] * axis, *spans]

    return [seen(place) for place in geometry.places]


def spread(parts: Sequence[Array], geometry: WindowGeometry) -> Array:
    """The transpose of `windows`: each pixel's sum over the places at which outputs saw it.

    With a stride, the pixels fall into phases that are summed apart, so no zeros are inserted and added.
    """
    first, step, rank = parts[0], geometry.stride, len(geometry.window)
    lengths = [-(-length // step) for length in geometry.image]  # of a phase
    zeros = jnp.zeros_like(first, shape=(len(first), *lengths, first.shape[-1]))
    phases = dict.fromkeys(product(range(step), repeat=rank), zeros)
    for x, place in zip(parts, geometry.places, strict=True):
        offsets = [i - before for i, (before, _) in zip(place, geometry.edges, strict=True)]
        axes = zip(offsets, lengths, x.shape[1:-1], strict=True)
        edges = [(offset // step, length - offset // step - filled, 0) for offset, length, filled in axes]
        phase = tuple(offset % step for offset in offsets)
        phases[phase] += lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    woven = list(phases.values())
    for axis in range(rank, 0, -1):
        woven = [jnp.stack(woven[start : start + step], axis + 1) for start in range(0, len(woven), step)]
    x = woven[0].reshape(len(first), *(length * step for length in lengths), -1)
    return x[:, *map(slice, geometry.image)]
