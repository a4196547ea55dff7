"""The convolution as XLA computes it: the reference for every fast form, and the choice on accelerators."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.windows import WindowGeometry


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    spatial = "DHW"[-geometry.axes :]
    return lax.conv_general_dilated(
        x,
        kernel,
        geometry.strides,
        geometry.edges,
        dimension_numbers=(f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"),
        feature_group_count=geometry.groups,
    )


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    x = jnp.zeros_like(cotangent, shape=(cotangent.shape[0], *geometry.image, kernel.shape[-2] * geometry.groups))
    return jax.linear_transpose(lambda x: convolve(x, kernel, geometry), x)(cotangent)[0]


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    kernel = jnp.zeros_like(x, shape=(*geometry.window, x.shape[-1] // geometry.groups, cotangent.shape[-1]))
    return jax.linear_transpose(lambda kernel: convolve(x, kernel, geometry), kernel)(cotangent)[0]
