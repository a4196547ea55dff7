"""The 3x3 convolution and its gradients as a matrix product for each place of a transformed tile.

Tiles of 4x4 need a quarter of the direct form's multiplications. The transformed patches are 2.25 times the input,
though, so a large map goes through in strips of rows that stay in the processor's cache. A wide layer's transformed
kernel would not fit there either, so it takes longer strips, one row of the patch at a time.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxseg.ops.tiles import Tile, mix
from jaxseg.ops.xla_hints import transposed

_STRIP_TILES, _WIDE = 256, 256


def convolve(x: Array, kernel: Array, tile: Tile) -> Array:
    """(N, H, W, C) and (3, 3, C, K) -> (N, H, W, K), with same padding."""
    return _apply(x, kernel, tile, tile.of_kernel, contract=1)


def input_gradient(cotangent: Array, kernel: Array, tile: Tile) -> Array:
    """(N, H, W, K) and (3, 3, C, K) -> (N, H, W, C): the convolution with the kernel turned round."""
    return _apply(cotangent, kernel, tile, tile.of_kernel[:, ::-1], contract=2)


def _apply(x: Array, kernel: Array, tile: Tile, transform: np.ndarray, contract: int) -> Array:
    """Convolve with a kernel whose axis `contract`, once it is (places, C, K), meets the channels of `x`."""
    batch, height, width, inputs = x.shape
    outputs = kernel.shape[4 - contract]
    strips, rows = _plan_strips(x, outputs, tile)
    places = jnp.asarray(np.kron(transform, transform), x.dtype)
    weights = _transform(places, kernel)

    def along_columns(x: Array, weights: Array) -> Array:
        y = lax.dot_general(tile.mix_columns(tile.of_input, x), weights, (((2,), (contract,)), ((0,), (0,))))
        return mix(tile.of_output, jnp.unstack(y.reshape(len(x), tile.patch, batch, rows, -1, outputs), axis=1), 4)

    def patch_row(row: tuple[Array, Array]) -> Array:
        return along_columns(row[0][None], _transform(row[1], kernel))[0]

    def write_strip(strip: Array | int, out: Array) -> Array:
        y = tile.mix_rows(tile.of_input, x, strip * rows, rows)
        if min(inputs, outputs) >= _WIDE:
            y = lax.map(patch_row, (y, places.reshape(tile.patch, tile.patch, -1)))
        else:
            y = along_columns(y, weights)
        y = mix(tile.of_output, jnp.unstack(y), 2).reshape(batch, rows * tile.side, -1, outputs)[:, :, :width]
        return lax.dynamic_update_slice_in_dim(out, y, strip * y.shape[1], 1, allow_negative_indices=False)

    out = jnp.zeros_like(x, shape=(batch, strips * rows * tile.side, width, outputs))
    return _over_strips(strips, write_strip, out)[:, :height]


def kernel_gradient(x: Array, cotangent: Array, tile: Tile) -> Array:
    """(N, H, W, C) and (N, H, W, K) -> (3, 3, C, K)."""
    inputs, outputs = x.shape[3], cotangent.shape[3]
    strips, rows = _plan_strips(x, outputs, tile)
    # Thin products are up to twice as fast with the narrower operand on the left.
    swap = outputs < inputs <= 128

    def add_strip(strip: Array | int, total: Array) -> Array:
        operands = (tile.of_input, x), (tile.of_output.T, cotangent)
        pair = [tile.mix_columns(m, tile.mix_rows(m, a, strip * rows, rows)) for m, a in operands]
        left, right = pair[::-1] if swap else pair
        return total + transposed(left) @ right

    shape = (outputs, inputs) if swap else (inputs, outputs)
    total = _over_strips(strips, add_strip, jnp.zeros_like(x, shape=(tile.patch**2, *shape)))
    places = jnp.asarray(np.kron(tile.of_kernel, tile.of_kernel).T, x.dtype)
    gradient = _transform(places, total).reshape(3, 3, *shape)
    return gradient.swapaxes(2, 3) if swap else gradient


def _plan_strips(x: Array, outputs: int, tile: Tile) -> tuple[int, int]:
    """How many strips, and how many rows of tiles in each. The batch stays whole, so it can be sharded."""
    batch, height, width, inputs = x.shape
    tiles = _STRIP_TILES * (tile.patch if min(inputs, outputs) >= _WIDE else 1)
    total, wanted = tile.count(height), math.ceil(tiles / (batch * tile.count(width)))
    # Strips that overhang the map waste work, which matters more than their exact size.
    near = range(math.ceil(min(wanted, total) / 2), min(2 * wanted, total) + 1)
    rows = min(near, key=lambda rows: (-total % rows, abs(rows - wanted)))
    return math.ceil(total / rows), rows


def _over_strips(strips: int, step: Callable[[Array | int, Array], Array], start: Array) -> Array:
    return step(0, start) if strips == 1 else lax.fori_loop(0, strips, step, start)


def _transform(places: Array, kernel: Array) -> Array:
    """Mix the spatial places of a kernel (..., C, K), as one product: (len(places), C, K)."""
    return (places @ kernel.reshape(places.shape[1], -1)).reshape(-1, *kernel.shape[-2:])
