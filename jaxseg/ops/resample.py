"""Pooling and upsampling of (N, H, W, C) maps, in forms whose gradients are cheap on a CPU too."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array

from jaxseg.ops.windows import WindowGeometry, spread, windows
from jaxseg.ops.xla_hints import stored


@partial(jax.custom_jvp, nondiff_argnums=(1, 2, 3))
def max_pool(x: Array, size: int = 2, stride: int = 2, padding: int = 0) -> Array:
    """The largest value of each window. Its gradient goes to the first of equals, as XLA's does.

    >>> max_pool(jnp.arange(8.0).reshape(1, 2, 4, 1)).ravel().tolist()
    [5.0, 7.0]
    """
    return reduce(jnp.maximum, windows(x, WindowGeometry(x.shape[1:3], (size, size), stride, padding), -jnp.inf))


@max_pool.defjvp
def _max_pool_jvp(
    size: int, stride: int, padding: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    largest, geometry = max_pool(x, size, stride, padding), WindowGeometry(x.shape[1:3], (size, size), stride, padding)
    place = jnp.zeros_like(largest, jnp.float32)  # compared twice as fast as an integer
    for index, window in reversed(list(enumerate(windows(x, geometry, -jnp.inf)))):
        place = jnp.where(window == largest, index, place)
    if size == stride and not padding:
        # Windows that do not overlap are a reshape, which transposes to one pass and not to a scatter.
        places = jnp.arange(size * size, dtype=jnp.float32).reshape(1, 1, size, 1, size, 1)
        return largest, jnp.where(place[:, :, None, :, None] == places, _blocks(tangent, size), 0).sum((2, 4))
    # Left to fuse, the search and the cotangent would be computed again for each window that a pixel lies in.
    place, tangent = stored(place), stored(tangent)
    # These are the tangent's windows, in a form whose own transpose inserts no zeros.
    (seen,) = jax.linear_transpose(partial(spread, geometry=geometry), [largest] * size**2)(tangent)
    picked = (jnp.where(place == i, window, 0) for i, window in enumerate(seen))
    return largest, stored(reduce(jnp.add, picked))


def avg_pool(x: Array) -> Array:
    """The mean of each 2x2 block."""
    return _blocks(x, 2).mean((2, 4))


def upsample(x: Array) -> Array:
    """Repeat each pixel twice along both axes."""
    batch, height, width, channels = x.shape
    x = jnp.broadcast_to(x[:, :, None, :, None], (batch, height, 2, width, 2, channels))
    return x.reshape(batch, 2 * height, 2 * width, channels)


def depth_to_space(x: Array) -> Array:
    """Spread each pixel's channels over a 2x2 block: (N, H, W, 4 C) -> (N, 2 H, 2 W, C).

    >>> depth_to_space(jnp.arange(4).reshape(1, 1, 1, 4))[0, :, :, 0].tolist()
    [[0, 1], [2, 3]]
    """
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height, width, 2, channels // 2).swapaxes(2, 3)
    return x.reshape(batch, 2 * height, 2 * width, channels // 4)


def _blocks(x: Array, size: int) -> Array:
    batch, height, width, channels = x.shape
    rows, columns = height // size, width // size
    return x[:, : rows * size, : columns * size].reshape(batch, rows, size, columns, size, channels)
