"""The convolution of each channel with its own kernel, as sums of shifted copies. XLA's is 20 times slower on a CPU."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.strips import take_rows
from jaxseg.ops.windows import WindowGeometry, spread, windows
from jaxseg.ops.xla_hints import apart, stored


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    first, *rest = (window * tap for window, tap in zip(windows(x, geometry), _taps(kernel), strict=True))
    return sum(rest, first)


def convolve_few_channels(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    """An ordinary convolution, as the sum over its input channels of each one's broadcast products."""
    first, *rest = (convolve(x[..., i : i + 1], kernel[..., i : i + 1, :], geometry) for i in range(x.shape[-1]))
    return apart(sum(rest, first))  # or each of its users would compute it again


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    if geometry.keeps_size:
        return convolve(cotangent, jnp.flip(kernel, range(geometry.axes)), geometry)
    cotangent = stored(cotangent)
    return spread([cotangent * tap for tap in _taps(kernel)], geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    """Row by row into sums that stay in the cache, as XLA would store each shifted copy before summing it."""
    (batch, rows, *across, channels), height, step = cotangent.shape, geometry.window[0], geometry.strides[0]
    x = jnp.pad(x, [(0, 0), *geometry.edges, (0, 0)])
    along_row = replace(geometry.along(slice(1, None)), image=x.shape[2:-1], padding=0)

    def add_row(row: Array, sums: list[Array]) -> list[Array]:
        seen, below = windows(take_rows(x, row * step, height), along_row, axis=2), take_rows(cotangent, row, 1)
        return [total + window * below for total, window in zip(sums, seen, strict=True)]

    zeros = jnp.zeros_like(x, shape=(batch, height, *across, channels))
    sums = lax.fori_loop(0, rows, add_row, [zeros] * len(along_row.places))
    taps = [total.sum((0, *range(2, x.ndim - 1))) for total in sums]
    return jnp.stack(taps, 1).reshape(*geometry.window, 1, channels)


def _taps(kernel: Array) -> tuple[Array, ...]:
    return jnp.unstack(kernel.reshape(-1, *[1] * (kernel.ndim - 1), kernel.shape[-1]))
