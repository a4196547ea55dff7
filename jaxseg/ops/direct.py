"""The convolution as XLA computes it: the reference for every fast form, and the choice on accelerators."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.windows import Geometry


def convolve(x: Array, kernel: Array, geometry: Geometry) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (geometry.stride, geometry.stride),
        geometry.edges,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=geometry.groups,
    )


def input_gradient(cotangent: Array, kernel: Array, geometry: Geometry) -> Array:
    x = jnp.zeros_like(cotangent, shape=(cotangent.shape[0], *geometry.image, kernel.shape[2] * geometry.groups))
    return jax.linear_transpose(lambda x: convolve(x, kernel, geometry), x)(cotangent)[0]


def kernel_gradient(x: Array, cotangent: Array, geometry: Geometry) -> Array:
    kernel = jnp.zeros_like(x, shape=(*geometry.window, x.shape[3] // geometry.groups, cotangent.shape[3]))
    return jax.linear_transpose(lambda kernel: convolve(x, kernel, geometry), kernel)(cotangent)[0]
