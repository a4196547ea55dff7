"""The gradients of a convolution as single matrix products, with a shifted copy for each place in the window."""

import jax.numpy as jnp
from jax import Array

from jaxseg.ops.windows import WindowGeometry, spread, windows
from jaxseg.ops.xla_hints import apart, transposed, transposed_product

_LEAST_WIDTH = 8  # for copies of whole pixels to be vectorised


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    """Unlike a convolution with the kernel turned round, it copies no kernel and multiplies no inserted zeros."""
    taps = jnp.tensordot(cotangent, _rows(kernel), (-1, 1))
    x = spread(jnp.split(taps, len(geometry.places), axis=-1), geometry)
    return apart(x) if max(geometry.strides) > 1 else x  # fused with its user, the weaving is not vectorised


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    if x.shape[-1] >= _LEAST_WIDTH:
        gradient = transposed_product(_rows(jnp.concatenate(windows(x, geometry), -1)), _rows(cotangent))
    else:
        planes = jnp.stack(windows(transposed(_rows(x)).reshape(-1, *x.shape[:-1]), geometry, axis=2))
        gradient = planes.reshape(len(planes) * x.shape[-1], -1) @ _rows(cotangent)
    return gradient.reshape(*geometry.window, x.shape[-1], -1)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])
