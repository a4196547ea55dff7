"""The gradients of a convolution as single matrix products, with a shifted copy for each place in the window."""

import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.windows import Geometry, spread, windows


def input_gradient(cotangent: Array, kernel: Array, geometry: Geometry) -> Array:
    """Unlike a convolution with the kernel turned round, it copies no kernel and multiplies no inserted zeros."""
    taps = jnp.tensordot(cotangent, kernel.reshape(-1, kernel.shape[3]), (3, 1))
    return spread(jnp.split(taps, len(geometry.places), axis=3), geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: Geometry) -> Array:
    # The barrier keeps the transposition apart: one pass, and then the product takes XLA's faster route.
    planes = lax.optimization_barrier(x.reshape(-1, x.shape[3]).T).reshape(-1, *x.shape[:3])
    copies = jnp.stack(windows(planes, geometry, axis=2))
    gradient = copies.reshape(len(copies) * len(planes), -1) @ cotangent.reshape(-1, cotangent.shape[3])
    return gradient.reshape(*geometry.window, len(planes), -1)
