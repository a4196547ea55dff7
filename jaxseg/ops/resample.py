"""Pooling and upsampling of images or volumes (N, ..., C), in forms whose gradients are cheap on a CPU too.

A size, stride or factor is one number, or a tuple with one for each spatial axis.
"""

import math
from collections.abc import Iterable
from functools import partial, reduce
from itertools import chain
from operator import mul

import jax
import jax.numpy as jnp
from jax import Array

from jaxseg.ops.windows import PerAxis, WindowGeometry, per_axis, spread, windows
from jaxseg.ops.xla_hints import stored


def max_pool(x: Array, size: PerAxis = 2, stride: PerAxis = 2, padding: int = 0) -> Array:
    """The largest value of each window. Its gradient goes to the first of equals, as XLA's does.

    >>> max_pool(jnp.arange(8.0).reshape(1, 2, 4, 1)).ravel().tolist()
    [5.0, 7.0]
    """
    return _largest(x, WindowGeometry(x.shape[1:-1], per_axis(size, x.ndim - 2), stride, padding))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _largest(x: Array, geometry: WindowGeometry) -> Array:
    return reduce(jnp.maximum, windows(x, geometry, -jnp.inf))


@_largest.defjvp
def _largest_jvp(geometry: WindowGeometry, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    largest, size, count = _largest(x, geometry), geometry.window, len(geometry.places)
    place = jnp.zeros_like(largest, jnp.float32)  # compared twice as fast as an integer
    for index, window in reversed(list(enumerate(windows(x, geometry, -jnp.inf)))):
        place = jnp.where(window == largest, index, place)
    if size == geometry.strides and not geometry.padding:
        # Windows that do not overlap are a reshape, which transposes to one pass and not to a scatter.
        places = jnp.arange(count, dtype=jnp.float32).reshape(1, *_woven([1] * len(size), size), 1)
        chosen = jnp.expand_dims(place, _within_blocks(x)) == places
        return largest, jnp.where(chosen, _blocks(tangent, size), 0).sum(_within_blocks(x))
    # Left to fuse, the search and the cotangent would be computed again for each window that a pixel lies in.
    place, tangent = stored(place), stored(tangent)
    # These are the tangent's windows, in a form whose own transpose inserts no zeros.
    (seen,) = jax.linear_transpose(partial(spread, geometry=geometry), [largest] * count)(tangent)
    picked = (jnp.where(place == i, window, 0) for i, window in enumerate(seen))
    return largest, stored(reduce(jnp.add, picked))


def avg_pool(x: Array, size: PerAxis = 2) -> Array:
    """The mean of each block."""
    return _blocks(x, per_axis(size, x.ndim - 2)).mean(_within_blocks(x))


def upsample(x: Array, factor: PerAxis = 2) -> Array:
    """Repeat each pixel along every axis.

    >>> upsample(jnp.ones((1, 4, 4, 4, 8)), (1, 2, 2)).shape
    (1, 4, 8, 8, 8)
    """
    (batch, *image, channels), factors = x.shape, per_axis(factor, x.ndim - 2)
    x = jnp.broadcast_to(jnp.expand_dims(x, _within_blocks(x)), (batch, *_woven(image, factors), channels))
    return x.reshape(batch, *map(mul, image, factors), channels)


def depth_to_space(x: Array, size: PerAxis = 2) -> Array:
    """Spread each pixel's channels over a block: (N, H, W, 4 C) -> (N, 2 H, 2 W, C).

    After a 1x1 convolution, it makes a transposed convolution whose stride is its size.

    >>> depth_to_space(jnp.arange(4).reshape(1, 1, 1, 4))[0, :, :, 0].tolist()
    [[0, 1], [2, 3]]
    """
    (batch, *image, channels), axes = x.shape, x.ndim - 2
    block = per_axis(size, axes)
    channels //= math.prod(block)
    order = _woven(range(1, axes + 1), range(axes + 1, 2 * axes + 1))
    x = x.reshape(batch, *image, *block, channels).transpose(0, *order, 2 * axes + 1)
    return x.reshape(batch, *map(mul, image, block), channels)


def _blocks(x: Array, size: tuple[int, ...]) -> Array:
    """(N, H, W, C) -> (N, H / size, size, W / size, size, C), without what is left over."""
    batch, *image, channels = x.shape
    counts = [length // side for length, side in zip(image, size, strict=True)]
    return x[:, *map(slice, map(mul, counts, size))].reshape(batch, *_woven(counts, size), channels)


def _within_blocks(x: Array) -> tuple[int, ...]:
    """The axes that `_blocks` adds to `x`."""
    return tuple(range(2, 2 * x.ndim - 2, 2))


def _woven(outer: Iterable[int], inner: Iterable[int]) -> list[int]:
    return list(chain.from_iterable(zip(outer, inner, strict=True)))
