"""The convolution of each channel with its own kernel, as sums of shifted copies. XLA's is 20 times slower on a CPU."""

import jax.numpy as jnp
from jax import Array

from jaxseg.ops.windows import Geometry, spread, windows


def convolve(x: Array, kernel: Array, geometry: Geometry) -> Array:
    first, *rest = (window * tap for window, tap in zip(windows(x, geometry), _taps(kernel), strict=True))
    return sum(rest, first)


def input_gradient(cotangent: Array, kernel: Array, geometry: Geometry) -> Array:
    return spread([cotangent * tap for tap in _taps(kernel)], geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: Geometry) -> Array:
    sums = [(window * cotangent).sum((0, 1, 2)) for window in windows(x, geometry)]
    return jnp.stack(sums).reshape(*geometry.window, 1, -1)


def _taps(kernel: Array) -> tuple[Array, ...]:
    return jnp.unstack(kernel.reshape(-1, 1, 1, 1, kernel.shape[3]))
