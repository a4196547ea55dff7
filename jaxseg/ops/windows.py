"""Where a sliding window lies on an image, and the shifted copies of the image that it sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from operator import mul

import jax.numpy as jnp
from jax import Array, lax

from jaxseg.errors import JaxsegError

PerAxis = int | tuple[int, ...]  # one number serves every spatial axis
Padding = str | int | tuple[tuple[int, int], ...]


def per_axis(value: int | Sequence[int], axes: int) -> tuple[int, ...]:
    """
    >>> per_axis(2, 3), per_axis([1, 2, 2], 3)
    ((2, 2, 2), (1, 2, 2))
    """
    values = tuple(value) if isinstance(value, Sequence) else (value,) * axes
    if len(values) != axes or min(values) < 1:
        raise JaxsegError(f"Give a positive number, or one for each of the {axes} spatial axes, not {value}.")
    return values


@dataclass(frozen=True)
class WindowGeometry:
    """Of a convolution or a pool. `image` and `window` have a length for each spatial axis, of any number."""

    image: tuple[int, ...]
    window: tuple[int, ...]
    stride: PerAxis = 1
    padding: Padding = "SAME"
    groups: int = 1

    @property
    def axes(self) -> int:
        return len(self.window)

    @property
    def strides(self) -> tuple[int, ...]:
        return per_axis(self.stride, self.axes)

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The padding before and after each axis."""
        if isinstance(self.padding, str):
            return lax.padtype_to_pads(self.image, self.window, self.strides, self.padding)
        if isinstance(self.padding, tuple):
            return list(self.padding)
        return [(self.padding, self.padding)] * self.axes

    @property
    def output(self) -> tuple[int, ...]:
        axes = zip(self.image, self.window, self.edges, self.strides, strict=True)
        return tuple((length + sum(edges) - window) // step + 1 for length, window, edges, step in axes)

    @property
    def keeps_size(self) -> bool:
        """Whether each output lies at the centre of its window, and each pixel has one."""
        return max(self.strides) == 1 and self.edges == [((side - 1) / 2,) * 2 for side in self.window]

    @property
    def places(self) -> list[tuple[int, ...]]:
        """In the window, row by row."""
        return list(product(*map(range, self.window)))

    def along(self, axes: slice) -> "WindowGeometry":
        """The same window on only some of the axes."""
        return WindowGeometry(
            self.image[axes], self.window[axes], self.strides[axes], tuple(self.edges[axes]), self.groups
        )


def windows(x: Array, geometry: WindowGeometry, fill: float = 0, axis: int = 1) -> list[Array]:
    """For each place in the window, the pixel that every output sees there. The spatial axes begin at `axis`."""
    trailing = x.ndim - axis - geometry.axes
    x = jnp.pad(x, [(0, 0)] * axis + geometry.edges + [(0, 0)] * trailing, constant_values=fill)

    def seen(place: tuple[int, ...]) -> Array:
        axes = zip(place, geometry.output, geometry.strides, strict=True)
        spans = (slice(i, i + (count - 1) * step + 1, step) for i, count, step in axes)
        return x[*[slice(None)] * axis, *spans]

    return [seen(place) for place in geometry.places]


def spread(parts: Sequence[Array], geometry: WindowGeometry) -> Array:
    """The transpose of `windows`: each pixel's sum over the places at which outputs saw it.

    With a stride, the pixels fall into phases that are summed apart, so no zeros are inserted and added.
    """
    first, steps = parts[0], geometry.strides
    lengths = [-(-length // step) for length, step in zip(geometry.image, steps, strict=True)]  # of a phase
    trailing = first.shape[geometry.axes + 1 :]
    zeros = jnp.zeros_like(first, shape=(len(first), *lengths, *trailing))
    phases = dict.fromkeys(product(*map(range, steps)), zeros)
    for x, place in zip(parts, geometry.places, strict=True):
        offsets = [i - before for i, (before, _) in zip(place, geometry.edges, strict=True)]
        shifts, phase = zip(*map(divmod, offsets, steps), strict=True)
        axes = zip(shifts, lengths, x.shape[1 : geometry.axes + 1], strict=True)
        edges = [(shift, length - shift - filled, 0) for shift, length, filled in axes]
        phases[phase] += lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *edges, *[(0, 0, 0)] * len(trailing)])
    woven = list(phases.values())
    for axis, step in reversed(list(enumerate(steps, 1))):
        woven = [jnp.stack(woven[start : start + step], axis + 1) for start in range(0, len(woven), step)]
    x = woven[0].reshape(len(first), *map(mul, lengths, steps), *trailing)
    return x[:, *map(slice, geometry.image)]
