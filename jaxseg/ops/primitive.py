"""The same-padded 3x3 convolution and its two gradients, as JAX primitives.

All three are bilinear, and each one's transposes are the other two. So every derivative, forward or reverse
and of any order, is made of them, and each picks its form only when it is lowered, knowing the device and
the final shapes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxseg.ops import direct, shifted, winograd

Bilinear = Callable[[Array, Array], Array]

# Below these widths, measured, Winograd's transforms cost more than its products save.
_LEAST_WIDTH, _LEAST_GRADIENT_WIDTH = 32, 8
_LEAST_PIXELS = 512


def conv3x3(x: Array, kernel: Array) -> Array:
    # Inside shard_map, this makes each operand vary over the mesh axes that the other does.
    zero = jnp.zeros_like(x, shape=()) + jnp.zeros_like(kernel, shape=())
    return _convolve.bind(x + zero, kernel + zero)


def _convolve_on_cpu(x: Array, kernel: Array) -> Array:
    form = winograd if _is_large(x) and min(kernel.shape[2:]) >= _LEAST_WIDTH else direct
    return form.convolve(x, kernel)


def _input_gradient_on_cpu(cotangent: Array, kernel: Array) -> Array:
    form = direct if min(kernel.shape[2:]) < _LEAST_WIDTH else winograd if _is_large(cotangent) else shifted
    return form.input_gradient(cotangent, kernel)


def _kernel_gradient_on_cpu(x: Array, cotangent: Array) -> Array:
    form = winograd if _is_large(x) and x.shape[3] >= _LEAST_GRADIENT_WIDTH else shifted
    return form.kernel_gradient(x, cotangent)


def _is_large(x: Array) -> bool:
    """Whether there are enough pixels to repay transforming the kernel."""
    return x.shape[0] * x.shape[1] * x.shape[2] >= _LEAST_PIXELS


def _define(plain: Bilinear, on_cpu: Bilinear, *transposes: Bilinear, per_image: bool) -> Primitive:
    """`transposes[i](cotangent, the other operand)` is the cotangent of operand i."""
    primitive = Primitive(f"jaxseg_3x3_{plain.__name__}")

    def transpose(cotangent: Any, a: Any, b: Any) -> list[Array | None]:
        if isinstance(cotangent, ad.Zero):
            return [None, None]
        if ad.is_undefined_primal(a):
            return [transposes[0](cotangent, b), None]
        return [None, transposes[1](cotangent, a)]

    def mapped(operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        """Under vmap, images that share a kernel join the batch. Anything else maps the plain form."""
        if per_image and axes[0] is not None and axes[1] is None:
            x = jnp.moveaxis(operands[0], axes[0], 0)
            return primitive.bind(x.reshape(-1, *x.shape[2:]), operands[1]).reshape(*x.shape[:-1], -1), 0
        return jax.vmap(plain, tuple(axes))(*operands), 0

    def in_full_precision(a: Array, b: Array) -> Array:
        # The transforms amplify rounding, which 16-bit floats cannot afford.
        wide = jnp.float32 if a.dtype.itemsize < 4 else a.dtype
        return on_cpu(a.astype(wide), b.astype(wide)).astype(a.dtype)

    primitive.def_impl(jax.disable_jit(False)(jax.jit(primitive.bind)))
    primitive.def_abstract_eval(lambda a, b: jax.make_jaxpr(plain)(a, b).out_avals[0])
    ad.defjvp(primitive, lambda da, _, b: primitive.bind(da, b), lambda db, a, _: primitive.bind(a, db))
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = mapped
    mlir.register_lowering(primitive, mlir.lower_fun(plain, multiple_results=False))
    mlir.register_lowering(primitive, mlir.lower_fun(in_full_precision, multiple_results=False), "cpu")
    return primitive


_convolve: Primitive = _define(
    direct.convolve,
    _convolve_on_cpu,
    lambda y, kernel: _input_gradient.bind(y, kernel),
    lambda y, x: _kernel_gradient.bind(x, y),
    per_image=True,
)
_input_gradient: Primitive = _define(
    direct.input_gradient,
    _input_gradient_on_cpu,
    lambda x, kernel: _convolve.bind(x, kernel),
    lambda x, y: _kernel_gradient.bind(x, y),
    per_image=True,
)
_kernel_gradient: Primitive = _define(
    direct.kernel_gradient,
    _kernel_gradient_on_cpu,
    lambda kernel, y: _input_gradient.bind(y, kernel),
    lambda kernel, x: _convolve.bind(x, kernel),
    per_image=False,
)
