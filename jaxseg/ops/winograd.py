"""The 3x3 convolution and its kernel gradient by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

Each 6x6 patch of the input becomes 36 values, which meet the transformed kernel in 36 matrix products:
a quarter of the direct form's multiplications. The transformed patches are 2.25 times the input, so a large
map goes through in strips of rows that stay in the processor's cache. A wide layer's transformed kernel would
not fit there either, so it takes longer strips, one of the six rows of the patch at a time.
"""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

TILE = 4
PATCH = TILE + 2
STRIP_TILES = 256
_WIDE = 256

_INPUT = np.array([
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
])  # fmt: skip
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def convolve(x: Array, kernel: Array) -> Array:
    """(N, H, W, C) and (3, 3, C, K) -> (N, H, W, K), with same padding."""
    return _apply(x, kernel, _KERNEL, contract=1)


def input_gradient(cotangent: Array, kernel: Array) -> Array:
    """(N, H, W, K) and (3, 3, C, K) -> (N, H, W, C): the convolution with the kernel turned round."""
    return _apply(cotangent, kernel, _KERNEL[:, ::-1], contract=2)


def _apply(x: Array, kernel: Array, transform: np.ndarray, contract: int) -> Array:
    """Convolve with a kernel whose axis `contract`, once it is (36, C, K), meets the channels of `x`."""
    batch, height, width, inputs = x.shape
    outputs = kernel.shape[4 - contract]
    strips, rows = _plan_strips(x, outputs)
    places = jnp.asarray(np.kron(transform, transform), x.dtype)
    weights = _transform(places, kernel)

    def along_columns(x: Array, weights: Array) -> Array:
        y = lax.dot_general(_mix_columns(_INPUT, x), weights, (((2,), (contract,)), ((0,), (0,))))
        return _mix(_OUTPUT, jnp.unstack(y.reshape(len(x), PATCH, batch, rows, -1, outputs), axis=1), axis=4)

    def patch_row(row: tuple[Array, Array]) -> Array:
        return along_columns(row[0][None], _transform(row[1], kernel))[0]

    def write_strip(strip: Array | int, out: Array) -> Array:
        y = _mix_rows(_INPUT, x, strip, rows)
        if min(inputs, outputs) >= _WIDE:
            y = lax.map(patch_row, (y, places.reshape(PATCH, PATCH, -1)))
        else:
            y = along_columns(y, weights)
        y = _mix(_OUTPUT, jnp.unstack(y), axis=2).reshape(batch, rows * TILE, -1, outputs)[:, :, :width]
        return lax.dynamic_update_slice_in_dim(out, y, strip * rows * TILE, 1, allow_negative_indices=False)

    out = jnp.zeros_like(x, shape=(batch, strips * rows * TILE, width, outputs))
    return _over_strips(strips, write_strip, out)[:, :height]


def kernel_gradient(x: Array, cotangent: Array) -> Array:
    """(N, H, W, C) and (N, H, W, K) -> (3, 3, C, K)."""
    inputs, outputs = x.shape[3], cotangent.shape[3]
    strips, rows = _plan_strips(x, outputs)
    # Thin products are up to twice as fast with the narrower operand on the left.
    swap = outputs < inputs <= 128

    def add_strip(strip: Array | int, total: Array) -> Array:
        pair = [_mix_columns(m, _mix_rows(m, a, strip, rows)) for m, a in ((_INPUT, x), (_OUTPUT.T, cotangent))]
        left, right = pair[::-1] if swap else pair
        return total + lax.optimization_barrier(left.swapaxes(1, 2)) @ right

    shape = (outputs, inputs) if swap else (inputs, outputs)
    total = _over_strips(strips, add_strip, jnp.zeros_like(x, shape=(PATCH**2, *shape)))
    gradient = _transform(jnp.asarray(np.kron(_KERNEL, _KERNEL).T, x.dtype), total).reshape(3, 3, *shape)
    return gradient.swapaxes(2, 3) if swap else gradient


def _plan_strips(x: Array, outputs: int) -> tuple[int, int]:
    """How many strips, and how many rows of tiles in each. The batch stays whole, so it can be sharded."""
    batch, height, width, inputs = x.shape
    tile_rows, tiles_per_row = math.ceil(height / TILE), batch * math.ceil(width / TILE)
    tiles = STRIP_TILES * (PATCH if min(inputs, outputs) >= _WIDE else 1)
    strips = math.ceil(tile_rows / math.ceil(tiles / tiles_per_row))
    return strips, math.ceil(tile_rows / strips)


def _over_strips(strips: int, step: Callable[[Array | int, Array], Array], start: Array) -> Array:
    return step(0, start) if strips == 1 else lax.fori_loop(0, strips, step, start)


def _mix_rows(matrix: np.ndarray, x: Array, strip: Array | int, rows: int) -> Array:
    """Transform one strip's patches down their columns: (6, N, rows, W, C). Outside the map lie zeros."""
    tops = (strip * rows + jnp.arange(rows)) * TILE
    parts = [x.at[:, tops + i].get(mode="fill", fill_value=0, wrap_negative_indices=False) for i in _offsets(matrix)]
    return _mix(matrix, parts, axis=0)


def _mix_columns(matrix: np.ndarray, x: Array) -> Array:
    """Finish the transform along the rows: (some of 6, N, rows, W, C) -> (6 places for each, tiles, C)."""
    x = _mix(matrix, [_tile_column(x, j) for j in _offsets(matrix)], axis=1)
    return x.reshape(len(x) * PATCH, -1, x.shape[-1])


def _offsets(matrix: np.ndarray) -> range:
    """The pixels that a transform takes, counted from the start of their tile."""
    margin = (matrix.shape[1] - TILE) // 2
    return range(-margin, TILE + margin)


def _tile_column(x: Array, offset: int) -> Array:
    """Column `offset` of every tile along the second-last axis. Padding each apart lets XLA fuse it."""
    before = int(offset < 0)
    inside = x[..., offset + before * TILE :: TILE, :]
    after = math.ceil(x.shape[-2] / TILE) - before - inside.shape[-2]
    edges = [(0, 0, 0)] * (x.ndim - 2) + [(before, after, 0), (0, 0, 0)]
    return lax.pad(inside, jnp.zeros((), x.dtype), edges)


def _transform(places: Array, kernel: Array) -> Array:
    """Mix the spatial places of a kernel (..., C, K), as one product: (len(places), C, K)."""
    return (places @ kernel.reshape(places.shape[1], -1)).reshape(-1, *kernel.shape[-2:])


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """`matrix @ parts`, stacked along `axis`, as sparse sums that XLA fuses into one pass."""

    def row_sum(row: list[float]) -> Array:
        first, *rest = (part if c == 1 else c * part for c, part in zip(row, parts, strict=True) if c)
        return sum(rest, first)

    return jnp.stack([row_sum(row) for row in matrix.tolist()], axis)
