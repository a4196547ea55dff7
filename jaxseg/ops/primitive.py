"""The convolution and its two gradients, as JAX primitives.

All three are bilinear, and each one's transposes are the other two. So every derivative, forward or reverse
and of any order, is made of them, and each picks its form only when it is lowered, knowing the device and
the final shapes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxseg.ops import direct, forms
from jaxseg.ops.windows import WindowGeometry

Bilinear = Callable[..., Array]  # (a, b, geometry)


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    # Inside shard_map, this makes each operand vary over the mesh axes that the other does.
    zero = jnp.zeros_like(x, shape=()) + jnp.zeros_like(kernel, shape=())
    return _convolve.bind(x + zero, kernel + zero, geometry=geometry)


def _define(plain: Bilinear, on_cpu: Bilinear, *transposes: Bilinear, per_image: bool) -> Primitive:
    """`transposes[i](cotangent, the other operand)` is the cotangent of operand i."""
    primitive = Primitive(f"jaxseg_{plain.__name__}")

    def transpose(cotangent: Any, a: Any, b: Any, geometry: WindowGeometry) -> list[Array | None]:
        if isinstance(cotangent, ad.Zero):
            return [None, None]
        if ad.is_undefined_primal(a):
            return [transposes[0](cotangent, b, geometry=geometry), None]
        return [None, transposes[1](cotangent, a, geometry=geometry)]

    def mapped(operands: Sequence[Array], axes: Sequence[int | None], geometry: WindowGeometry) -> tuple[Array, int]:
        """Under vmap, images that share a kernel join the batch. Anything else maps the plain form."""
        if per_image and axes[0] is not None and axes[1] is None:
            x = jnp.moveaxis(operands[0], axes[0], 0)
            y = primitive.bind(x.reshape(-1, *x.shape[2:]), operands[1], geometry=geometry)
            return y.reshape(*x.shape[:2], *y.shape[1:]), 0
        return jax.vmap(partial(plain, geometry=geometry), tuple(axes))(*operands), 0

    def in_full_precision(a: Array, b: Array, geometry: WindowGeometry) -> Array:
        # The transforms amplify rounding, which 16-bit floats cannot afford.
        wide = jnp.float32 if a.dtype.itemsize < 4 else a.dtype
        return on_cpu(a.astype(wide), b.astype(wide), geometry).astype(a.dtype)

    traced = jax.make_jaxpr(plain, static_argnums=2)
    primitive.def_impl(jax.disable_jit(False)(jax.jit(primitive.bind, static_argnames="geometry")))
    primitive.def_abstract_eval(lambda a, b, geometry: traced(a, b, geometry).out_avals[0])
    ad.defjvp(
        primitive,
        lambda da, _, b, geometry: primitive.bind(da, b, geometry=geometry),
        lambda db, a, _, geometry: primitive.bind(a, db, geometry=geometry),
    )
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = mapped
    mlir.register_lowering(primitive, mlir.lower_fun(plain, multiple_results=False))
    mlir.register_lowering(primitive, mlir.lower_fun(in_full_precision, multiple_results=False), "cpu")
    return primitive


_convolve: Primitive = _define(
    direct.convolve,
    forms.convolve,
    lambda y, kernel, **geometry: _input_gradient.bind(y, kernel, **geometry),
    lambda y, x, **geometry: _kernel_gradient.bind(x, y, **geometry),
    per_image=True,
)
_input_gradient: Primitive = _define(
    direct.input_gradient,
    forms.input_gradient,
    lambda x, kernel, **geometry: _convolve.bind(x, kernel, **geometry),
    lambda x, y, **geometry: _kernel_gradient.bind(x, y, **geometry),
    per_image=True,
)
_kernel_gradient: Primitive = _define(
    direct.kernel_gradient,
    forms.kernel_gradient,
    lambda kernel, y, **geometry: _input_gradient.bind(y, kernel, **geometry),
    lambda kernel, x, **geometry: _convolve.bind(x, kernel, **geometry),
    per_image=False,
)
