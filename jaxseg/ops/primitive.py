"""The same-padded 3x3 convolution as a pair of JAX primitives.

The convolution and its kernel gradient are bilinear, and each one's transposes are the pair again. So every
derivative, forward or reverse and of any order, is made of the two, and each picks its form only when it
is lowered, knowing the device and the final shapes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxseg.ops import direct, shifted, winograd

Bilinear = Callable[[Array, Array], Array]

# Below these, measured, Winograd's transforms cost more than its products save.
_LEAST_WIDTH = 32
_LEAST_GRADIENT_WIDTH = 8
_LEAST_PIXELS = 256


def conv3x3(x: Array, kernel: Array) -> Array:
    # Inside shard_map, this makes each operand vary over the mesh axes that the other does.
    zero = jnp.zeros_like(x, shape=()) + jnp.zeros_like(kernel, shape=())
    return _convolve.bind(x + zero, kernel + zero)


def _convolve_on_cpu(x: Array, kernel: Array) -> Array:
    pays = min(kernel.shape[2:]) >= _LEAST_WIDTH and _pixels(x) >= _LEAST_PIXELS
    return winograd.convolve(x, kernel) if pays else direct.convolve(x, kernel)


def _kernel_gradient_on_cpu(x: Array, cotangent: Array) -> Array:
    pays = x.shape[3] >= _LEAST_GRADIENT_WIDTH and _pixels(x) >= _LEAST_PIXELS
    return (winograd if pays else shifted).kernel_gradient(x, cotangent)


def _pixels(x: Array) -> int:
    return x.shape[0] * x.shape[1] * x.shape[2]


def _input_gradient(cotangent: Array, kernel: Array) -> Array:
    return _convolve.bind(cotangent, kernel[::-1, ::-1].swapaxes(2, 3))


def _define(name: str, plain: Bilinear, on_cpu: Bilinear, transposes: Sequence[Bilinear]) -> Primitive:
    """`transposes[i](cotangent, other operand)` is the cotangent of operand i."""
    primitive = Primitive(name)

    def transpose(cotangent: Any, a: Any, b: Any) -> list[Array | None]:
        if isinstance(cotangent, ad.Zero):
            return [None, None]
        return [transposes[0](cotangent, b), None] if ad.is_undefined_primal(a) else [None, transposes[1](cotangent, a)]

    def in_full_precision(a: Array, b: Array) -> Array:
        # The transforms amplify rounding, which 16-bit floats cannot afford.
        wide = jnp.float32 if a.dtype.itemsize < 4 else a.dtype
        return on_cpu(a.astype(wide), b.astype(wide)).astype(a.dtype)

    primitive.def_impl(jax.disable_jit(False)(jax.jit(primitive.bind)))
    primitive.def_abstract_eval(lambda a, b: jax.make_jaxpr(plain)(a, b).out_avals[0])
    ad.defjvp(primitive, lambda da, _, b: primitive.bind(da, b), lambda db, a, _: primitive.bind(a, db))
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = partial(_map, primitive)
    mlir.register_lowering(primitive, mlir.lower_fun(plain, multiple_results=False))
    mlir.register_lowering(primitive, mlir.lower_fun(in_full_precision, multiple_results=False), "cpu")
    return primitive


def _map(primitive: Primitive, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    """Under vmap, images that share a kernel join the batch. Anything else maps the plain form."""
    if primitive is _convolve and axes[0] is not None and axes[1] is None:
        x = jnp.moveaxis(operands[0], axes[0], 0)
        y = _convolve.bind(x.reshape(-1, *x.shape[2:]), operands[1])
        return y.reshape(*x.shape[:-1], -1), 0
    plain = direct.convolve if primitive is _convolve else direct.kernel_gradient
    return jax.vmap(plain, tuple(axes))(*operands), 0


_convolve: Primitive = _define(
    "jaxseg_conv3x3",
    direct.convolve,
    _convolve_on_cpu,
    (_input_gradient, lambda cotangent, x: _kernel_gradient.bind(x, cotangent)),
)
_kernel_gradient: Primitive = _define(
    "jaxseg_conv3x3_kernel_gradient",
    direct.kernel_gradient,
    _kernel_gradient_on_cpu,
    (
        lambda kernel, cotangent: _input_gradient(cotangent, kernel),
        lambda kernel, x: _convolve.bind(x, kernel),
    ),
)
