"""Convolutions as sums or products over shifted copies of the input, for the shapes XLA does badly on a CPU."""

import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.direct import Padding


def windows(x: Array, size: int, stride: int = 1, padding: Padding = "SAME", fill: float = 0) -> list[Array]:
    """For each place in a `size` x `size` window, row by row, the pixel every output sees there."""
    if isinstance(padding, str):
        edges = lax.padtype_to_pads(x.shape[1:3], (size, size), (stride, stride), padding)
    else:
        edges = [(padding, padding)] * 2
    x = jnp.pad(x, [(0, 0), *edges, (0, 0)], constant_values=fill)
    height, width = (length - size + 1 for length in x.shape[1:3])
    return [x[:, i : i + height : stride, j : j + width : stride] for i in range(size) for j in range(size)]


def input_gradient(cotangent: Array, kernel: Array) -> Array:
    """The gradient of a same-padded 3x3 convolution with respect to its input, without copying the kernel."""
    taps = jnp.tensordot(cotangent, kernel.reshape(-1, kernel.shape[3]), (3, 1))
    first, *rest = (windows(tap, 3)[8 - place] for place, tap in enumerate(jnp.split(taps, 9, axis=3)))
    return sum(rest, first)


def kernel_gradient(x: Array, cotangent: Array) -> Array:
    """The gradient of a same-padded 3x3 convolution with respect to its kernel, as one matrix product."""
    copies = jnp.stack([window.transpose(3, 0, 1, 2) for window in windows(x, 3)])
    gradient = copies.reshape(9 * x.shape[3], -1) @ cotangent.reshape(-1, cotangent.shape[3])
    return gradient.reshape(3, 3, x.shape[3], -1)
