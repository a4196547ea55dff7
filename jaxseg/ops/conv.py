"""The one convolution that every model uses, over two axes or three."""

from contextlib import AbstractContextManager
from functools import reduce

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxseg.errors import saying
from jaxseg.ops import direct, primitive
from jaxseg.ops.resample import upsample
from jaxseg.ops.windows import Padding, PerAxis, WindowGeometry, per_axis

_plain = jax.make_user_context(False)


def plain_forms() -> AbstractContextManager:
    """Within this context, functions trace to standard JAX operations only, as exporters need.

    >>> with plain_forms():
    ...     jaxpr = jax.make_jaxpr(conv2d)(jnp.ones((1, 8, 8, 2)), jnp.ones((3, 3, 2, 2)))
    >>> [equation.primitive.name for equation in jaxpr.eqns]
    ['conv_general_dilated']
    """
    return _plain(True)


def conv2d(x: Array, kernel: Array, *, stride: PerAxis = 1, padding: Padding = "SAME", groups: int = 1) -> Array:
    """Cross-correlate images with a kernel, in the fastest form for the device and the shapes.

    It equals `jax.lax.conv_general_dilated` to about 1e-5 of the largest output, and works wherever that
    does: under jit, vmap, grad, jvp, higher derivatives and sharding.

    Args:
        x: (batch, height, width, channels).
        kernel: (height, width, channels / groups, features).
        stride: the step along both axes, or one for each.
        padding: "SAME", "VALID", a number of zeros on every side, or (before, after) for each axis.
        groups: how many separate sets the channels form.

    >>> conv2d(jnp.ones((1, 2, 3, 1)), jnp.ones((3, 3, 1, 1)))[0, :, :, 0].tolist()
    [[4.0, 6.0, 4.0], [4.0, 6.0, 4.0]]
    """
    return convolve(x, kernel, 2, stride, padding, groups)


def conv3d(x: Array, kernel: Array, *, stride: PerAxis = 1, padding: Padding = "SAME", groups: int = 1) -> Array:
    """`conv2d` for volumes (batch, depth, height, width, channels), to about 1e-4 of the largest output.

    The kernel is (depth, height, width, channels / groups, features).

    >>> conv3d(jnp.ones((1, 5, 8, 8, 2)), jnp.ones((1, 3, 3, 2, 4)), stride=(1, 2, 2)).shape
    (1, 5, 4, 4, 4)
    """
    return convolve(x, kernel, 3, stride, padding, groups)


def convolve(x: Array, kernel: Array, axes: int, stride: PerAxis, padding: Padding, groups: int) -> Array:
    """`conv2d` or `conv3d`, by the number of spatial axes."""
    sides = ", ".join("DHW"[-axes:])
    wanted = f"x (N, {sides}, C) and a kernel ({sides.lower()}, C / groups, K)"
    shapes = f"conv{axes}d takes {wanted}, not {x.shape} and {kernel.shape}"
    chex.assert_rank([x, kernel], axes + 2, **saying(shapes))
    chex.assert_equal(x.shape[-1], kernel.shape[-2] * groups, **saying(shapes))
    dtype = jnp.result_type(x, kernel)
    x, kernel = jnp.asarray(x, dtype), jnp.asarray(kernel, dtype)
    if not isinstance(padding, str | int):
        padding = tuple((before, after) for before, after in padding)  # a primitive's parameters must be hashable
    geometry = WindowGeometry(x.shape[1:-1], kernel.shape[:-2], per_axis(stride, axes), padding, groups)
    depthwise = groups == x.shape[-1] == kernel.shape[-1]
    fast = _has_fast_forms(x, kernel) and (groups == 1 or depthwise) and min(geometry.output) > 0
    return (primitive if fast and min(map(min, geometry.edges)) >= 0 else direct).convolve(x, kernel, geometry)


def conv2d_upsampled(x: Array, kernel: Array) -> Array:
    """`conv2d(upsample(x), kernel)` for a quarter of the multiplications, as each pixel meets each tap only once.

    >>> conv2d_upsampled(jnp.ones((1, 1, 2, 1)), jnp.ones((3, 3, 1, 1)))[0, :, :, 0].tolist()
    [[4.0, 6.0, 6.0, 4.0], [4.0, 6.0, 6.0, 4.0]]
    """
    if not _has_fast_forms(x, kernel):
        return conv2d(upsample(x), kernel)
    taps = conv2d(x, kernel.transpose(2, 0, 1, 3).reshape(1, 1, kernel.shape[2], -1))
    return _sum_upsampled(_sum_upsampled(taps, kernel.shape[0], 1), kernel.shape[1], 2)


def matmul(x: Array, kernel: Array) -> Array:
    """`x @ kernel` for (N, C) and (C, K), with a kernel gradient that is several times as fast on a CPU."""
    if not _has_fast_forms(x, kernel):
        return x @ kernel
    return lax.platform_dependent(
        x, kernel, default=jnp.matmul, cpu=lambda x, kernel: conv2d(x[:, None, None], kernel[None, None])[:, 0, 0]
    )


def _sum_upsampled(taps: Array, size: int, axis: int) -> Array:
    """Double one axis, summing the `size` taps along it, whose products lie side by side as channels."""

    def shifted(tap: Array, by: int) -> Array:
        return lax.pad(tap, jnp.zeros((), tap.dtype), [(-by, by, 0) if i == axis else (0, 0, 0) for i in range(4)])

    parts = list(enumerate(jnp.split(taps, size, 3), -((size - 1) // 2)))
    phases = [reduce(jnp.add, (shifted(tap, (phase + offset) // 2) for offset, tap in parts)) for phase in range(2)]
    y = jnp.stack(phases, axis + 1)
    return y.reshape(*y.shape[:axis], -1, *y.shape[axis + 2 :])


def _has_fast_forms(*operands: Array) -> bool:
    """Symbolic sizes and shardings that are part of the type need XLA's own rules."""
    return not _plain.value and all(
        jnp.issubdtype(operand.dtype, jnp.floating)
        and all(isinstance(length, int) and length > 0 for length in operand.shape)
        and not any(jax.typeof(operand).sharding.spec)
        for operand in operands
    )
