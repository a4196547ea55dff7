"""A volume's convolution as one of images: its slices join the batch, and those in a window's depth the channels.

Each function takes the `form` that is to do the same work on those images. A window one slice deep copies nothing.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxseg.ops.windows import WindowGeometry, spread, windows

Form = Callable[[Array, Array, WindowGeometry], Array]

DEPTH, PLANE = slice(1), slice(1, None)


def convolve(form: Form, x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    y = form(_fold(x, geometry), _fold_kernel(kernel), geometry.along(PLANE))
    return y.reshape(len(x), *geometry.output, -1)


def input_gradient(form: Form, cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    x = form(lax.collapse(cotangent, 0, 2), _fold_kernel(kernel), geometry.along(PLANE))
    parts = jnp.split(x.reshape(*cotangent.shape[:2], *x.shape[1:]), geometry.window[0], -1)
    return spread(parts, geometry.along(DEPTH))


def kernel_gradient(form: Form, x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    kernel = form(_fold(x, geometry), lax.collapse(cotangent, 0, 2), geometry.along(PLANE))
    return jnp.stack(jnp.split(kernel, geometry.window[0], -2))


def _fold(x: Array, geometry: WindowGeometry) -> Array:
    return lax.collapse(jnp.concatenate(windows(x, geometry.along(DEPTH)), -1), 0, 2)


def _fold_kernel(kernel: Array) -> Array:
    return jnp.concatenate(jnp.unstack(kernel), -2)
