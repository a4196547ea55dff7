"""The convolution as XLA computes it: the reference for every fast form, and the choice on accelerators."""

import jax
import jax.numpy as jnp
from jax import Array, lax

Padding = str | int


def convolve(x: Array, kernel: Array, stride: int = 1, padding: Padding = "SAME", groups: int = 1) -> Array:
    edges = padding if isinstance(padding, str) else [(padding, padding)] * 2
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        edges,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


def input_gradient(cotangent: Array, kernel: Array) -> Array:
    """The gradient of a same-padded 3x3 convolution with respect to its input."""
    return convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3))


def kernel_gradient(x: Array, cotangent: Array) -> Array:
    """The gradient of a same-padded 3x3 convolution with respect to its kernel."""
    kernel = jnp.zeros_like(x, shape=(3, 3, x.shape[3], cotangent.shape[3]))
    return jax.linear_transpose(lambda k: convolve(x, k), kernel)(cotangent)[0]
