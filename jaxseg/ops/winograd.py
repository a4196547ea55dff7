"""A convolution with a window of 3 along every axis, and its gradients, as a matrix product for each place of a tile.

Tiles of side 4 halve the direct form's multiplications with each axis. The transformed patches grow by half with each,
though, so a large map goes through in strips. A wide layer's transformed kernel would not fit in the cache either, so
it takes longer strips, one row of the patch at a time.
"""

import math
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxseg.ops.strips import Index, Strips, put_rows
from jaxseg.ops.tiles import Tile

_STRIP_TILES, _WIDE = 256, 256


def convolve(x: Array, kernel: Array, tile: Tile) -> Array:
    """(N, ..., C) and (3, ..., C, K) -> (N, ..., K), with same padding."""
    return _apply(x, kernel, tile, tile.of_kernel, contract=1)


def input_gradient(cotangent: Array, kernel: Array, tile: Tile) -> Array:
    """(N, ..., K) and (3, ..., C, K) -> (N, ..., C): the convolution with the kernel turned round."""
    return _apply(cotangent, kernel, tile, tile.of_kernel[:, ::-1], contract=2)


def _apply(x: Array, kernel: Array, tile: Tile, transform: np.ndarray, contract: int) -> Array:
    """Convolve with a kernel whose axis `contract`, once it is (places, C, K), meets the channels of `x`."""
    batch, height, *across, inputs = x.shape
    outputs = kernel.shape[-contract]
    strips = _plan_strips(x, outputs, tile)
    places = _along_every_axis(transform, x)
    weights = _transform(places, kernel)

    def multiply(x: Array, weights: Array) -> Array:
        y = lax.dot_general(tile.mix_across(tile.of_input, x), weights, (((2,), (contract,)), ((0,), (0,))))
        y = y.reshape(-1, batch, strips.rows, *map(tile.count, across), outputs)
        return reduce(tile.to_pixels, range(y.ndim - 2, 2, -1), y)

    def patch_row(row: tuple[Array, Array]) -> Array:
        return multiply(row[0][None], _transform(row[1], kernel))[0]

    def write_strip(first: Index, out: Array) -> Array:
        y = tile.mix_rows(tile.of_input, x, first, strips.rows)
        if min(inputs, outputs) >= _WIDE:
            y = lax.map(patch_row, (y, places.reshape(tile.patch, -1, places.shape[1])))
        else:
            y = multiply(y, weights)
        y = tile.to_pixels(y, 2)[0, :, :, *map(slice, across)]
        return put_rows(out, first * tile.side, y)

    out = jnp.zeros_like(x, shape=(batch, strips.count * strips.rows * tile.side, *across, outputs))
    return strips.reduce(write_strip, out)[:, :height]


def kernel_gradient(x: Array, cotangent: Array, tile: Tile) -> Array:
    """(N, ..., C) and (N, ..., K) -> (3, ..., C, K)."""
    inputs, outputs = x.shape[-1], cotangent.shape[-1]
    strips = _plan_strips(x, outputs, tile)

    def add_strip(first: Index, total: Array) -> Array:
        operands = (tile.of_input, x), (tile.of_output.T, cotangent)
        pair = [tile.mix_across(m, tile.mix_rows(m, a, first, strips.rows)) for m, a in operands]
        return total + jnp.einsum("ptc,ptk->pck", *pair)

    places = _along_every_axis(tile.of_kernel.T, x)
    total = strips.reduce(add_strip, jnp.zeros_like(x, shape=(places.shape[1], inputs, outputs)))
    return _transform(places, total).reshape(*[3] * (x.ndim - 2), inputs, outputs)


def _plan_strips(x: Array, outputs: int, tile: Tile) -> Strips:
    """Their rows are rows of tiles. The batch stays whole, so it can be sharded."""
    batch, height, *across, inputs = x.shape
    tiles = _STRIP_TILES // tile.side ** (len(across) - 1) * (tile.patch if min(inputs, outputs) >= _WIDE else 1)
    return Strips.of(tile.count(height), math.ceil(tiles / (batch * math.prod(map(tile.count, across)))))


def _along_every_axis(matrix: np.ndarray, x: Array) -> Array:
    return jnp.asarray(reduce(np.kron, [matrix] * (x.ndim - 2)), x.dtype)


def _transform(places: Array, kernel: Array) -> Array:
    """Mix the spatial places of a kernel (..., C, K), as one product: (len(places), C, K)."""
    return (places @ kernel.reshape(places.shape[1], -1)).reshape(-1, *kernel.shape[-2:])
