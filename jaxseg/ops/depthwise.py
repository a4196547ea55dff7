"""The convolution of each channel with its own kernel, as sums of shifted copies. XLA's is 20 times slower on a CPU."""

import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.windows import WindowGeometry, spread, windows
from jaxseg.ops.xla_hints import stored


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    first, *rest = (window * tap for window, tap in zip(windows(x, geometry), _taps(kernel), strict=True))
    return sum(rest, first)


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    if geometry.keeps_size:
        return convolve(cotangent, kernel[::-1, ::-1], geometry)
    cotangent = stored(cotangent)
    return spread([cotangent * tap for tap in _taps(kernel)], geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    """Row by row into sums that stay in the cache, as XLA would store each shifted copy before summing it."""
    batch, rows, columns, channels = cotangent.shape
    (height, width), step = geometry.window, geometry.stride
    x = jnp.pad(x, [(0, 0), *geometry.edges, (0, 0)])

    def add_row(row: Array, sums: list[Array]) -> list[Array]:
        seen, below = _rows(x, row * step, height), _rows(cotangent, row, 1)
        return [total + seen[:, :, j::step][:, :, :columns] * below for j, total in enumerate(sums)]

    sums = lax.fori_loop(0, rows, add_row, [jnp.zeros_like(x, shape=(batch, height, columns, channels))] * width)
    return jnp.stack([total.sum((0, 2)) for total in sums], 1)[:, :, None]


def _rows(x: Array, first: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(x, first, count, 1, allow_negative_indices=False)


def _taps(kernel: Array) -> tuple[Array, ...]:
    return jnp.unstack(kernel.reshape(-1, 1, 1, 1, kernel.shape[3]))
