"""The 3x3 convolution and its gradients as a matrix product for each place of a transformed tile.

Tiles of 4x4 need a quarter of the direct form's multiplications. The transformed operands are larger, though,
so a large map goes through in strips of rows, and a wide kernel in blocks of channels, that stay in the cache.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxseg.ops.matrices import transposed
from jaxseg.ops.tiles import Tile, mix

_STRIP_PLACES = 36 * 256
_WIDE, _BLOCK = 256, 64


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
    blocks, block = _plan_blocks(inputs, outputs)
    whole = _transform(transform, kernel)

    def write_strip(strip: Array | int, out: Array) -> Array:
        patches = tile.mix_columns(tile.of_input, tile.mix_rows(tile.of_input, x, strip * rows, rows))

        def write_block(index: Array | int, out: Array) -> Array:
            part = lax.dynamic_slice_in_dim(kernel, index * block, block, 4 - contract, allow_negative_indices=False)
            y = lax.dot_general(
                patches, whole if blocks == 1 else _transform(transform, part), (((2,), (contract,)), ((0,), (0,)))
            )
            y = mix(tile.of_output, jnp.unstack(y.reshape(tile.patch, tile.patch, batch, rows, -1, block), axis=1), 4)
            y = mix(tile.of_output, jnp.unstack(y), 2).reshape(batch, rows * tile.side, -1, block)[:, :, :width]
            corner = (0, strip * rows * tile.side, 0, index * block)
            return lax.dynamic_update_slice(out, y, corner, allow_negative_indices=False)

        return _repeat(blocks, write_block, out)

    out = jnp.zeros_like(x, shape=(batch, strips * rows * tile.side, width, outputs))
    return _repeat(strips, write_strip, out)[:, :height]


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
    total = _repeat(strips, add_strip, jnp.zeros_like(x, shape=(tile.patch**2, *shape)))
    gradient = _transform(tile.of_kernel.T, total).reshape(3, 3, *shape)
    return gradient.swapaxes(2, 3) if swap else gradient


def _plan_strips(x: Array, outputs: int, tile: Tile) -> tuple[int, int]:
    """How many strips, and how many rows of tiles in each. The batch stays whole, so it can be sharded."""
    batch, height, width, inputs = x.shape
    tiles = _STRIP_PLACES / tile.patch**2 * (6 if min(inputs, outputs) >= _WIDE else 1)
    strips = math.ceil(tile.count(height) / math.ceil(tiles / (batch * tile.count(width))))
    return strips, math.ceil(tile.count(height) / strips)


def _plan_blocks(inputs: int, outputs: int) -> tuple[int, int]:
    """How many blocks of output channels, and how wide. The last moves back to fit, as a dynamic slice does."""
    return (math.ceil(outputs / _BLOCK), _BLOCK) if min(inputs, outputs) >= _WIDE else (1, outputs)


def _repeat(count: int, step: Callable[[Array | int, Array], Array], start: Array) -> Array:
    return step(0, start) if count == 1 else lax.fori_loop(0, count, step, start)


def _transform(matrix: np.ndarray, kernel: Array) -> Array:
    """Mix both spatial axes of a kernel (..., C, K) by `matrix`: (places, C, K)."""
    channels, side = kernel.shape[-2:], matrix.shape[1]
    kernel = mix(matrix, jnp.unstack(kernel.reshape(side, side, *channels)), 0)
    return mix(matrix, jnp.unstack(kernel, axis=1), 1).reshape(-1, *channels)
