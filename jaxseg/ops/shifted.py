"""A convolution and its gradients as matrix products, with a shifted copy for each place in the window."""

import math
from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxseg.ops.strips import Index, Strips, put_rows, take_rows
from jaxseg.ops.windows import WindowGeometry, spread, windows
from jaxseg.ops.xla_hints import apart, transposed_product

LEAST_WIDTH = 8  # for copies of whole pixels to be vectorised
# Copies of more values than this leave the cache. A strip of fewer pixels does not repay reading the kernel.
_MOST_COPIED, _STRIP_PIXELS = 2**20, 512


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    return jnp.concatenate(windows(x, geometry), -1) @ _pixels(kernel)


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    """Unlike a convolution with the kernel turned round, it copies no kernel and multiplies no inserted zeros."""

    def gradient(cotangent: Array, geometry: WindowGeometry) -> Array:
        taps = jnp.tensordot(cotangent, _pixels(kernel), (-1, 1))
        x = spread(jnp.split(taps, len(geometry.places), axis=-1), geometry)
        return apart(x) if max(geometry.strides) > 1 else x  # fused with its user, the weaving is not vectorised

    strips, strip = _plan_strips(cotangent, kernel.shape[-2], geometry)
    if strips.count == 1:
        return gradient(cotangent, geometry)

    def add_strip(first: Index, x: Array) -> Array:
        rows, top = gradient(take_rows(cotangent, first, strips.rows), strip), first * geometry.strides[0]
        return put_rows(x, top, take_rows(x, top, strip.image[0]) + rows)

    (before, after), (height, *across) = geometry.edges[0], geometry.image
    padded = jnp.zeros_like(cotangent, shape=(len(cotangent), before + height + after, *across, kernel.shape[-2]))
    return strips.reduce(add_strip, padded)[:, before : before + height]


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    def gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
        if x.shape[-1] >= LEAST_WIDTH:
            return transposed_product(_pixels(jnp.concatenate(windows(x, geometry), -1)), _pixels(cotangent))
        planes = jnp.stack(windows(apart(jnp.moveaxis(x, -1, 0)), geometry, axis=2))
        return planes.reshape(len(planes) * x.shape[-1], -1) @ _pixels(cotangent)

    shape = (*geometry.window, x.shape[-1], cotangent.shape[-1])
    strips, strip = _plan_strips(cotangent, x.shape[-1], geometry)
    if strips.count == 1:
        return gradient(x, cotangent, geometry).reshape(shape)
    padded = jnp.pad(x, [(0, 0), *geometry.edges, (0, 0)])
    strip = replace(strip, image=(strip.image[0], *padded.shape[2:-1]), padding=0)

    def add_strip(first: Index, total: Array) -> Array:
        seen = take_rows(padded, first * geometry.strides[0], strip.image[0])
        return total + gradient(seen, take_rows(cotangent, first, strips.rows), strip).reshape(shape)

    return strips.reduce(add_strip, jnp.zeros_like(x, shape=shape))


def _plan_strips(cotangent: Array, inputs: int, geometry: WindowGeometry) -> tuple[Strips, WindowGeometry]:
    """Strips of the outputs that do not overhang them, and what one sees of an input whose rows are padded."""
    pixels, total = math.prod(cotangent.shape[:-1]), cotangent.shape[1]
    rows = total
    if len(geometry.places) > 1 and pixels * len(geometry.places) * inputs > _MOST_COPIED:
        rows = next((n for n in range(1, total) if total % n == 0 and n * pixels >= _STRIP_PIXELS * total), total)
    height = (rows - 1) * geometry.strides[0] + geometry.window[0]
    strip = replace(geometry, image=(height, *geometry.image[1:]), padding=((0, 0), *geometry.edges[1:]))
    return Strips(total // rows, rows), strip


def _pixels(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])
