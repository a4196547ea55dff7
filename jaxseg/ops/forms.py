"""Which form computes a convolution, or one of its gradients, fastest on a CPU. Every threshold is measured."""

import math
from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxseg.ops import depthwise, direct, folded, shifted, winograd
from jaxseg.ops.tiles import Tile
from jaxseg.ops.windows import WindowGeometry

# Below these, Winograd's transforms cost more than its products save.
_LEAST_WIDTH, _LEAST_GRADIENT_WIDTH = 16, 8
# Up to this many, a volume's input channels are faster one by one than in a matrix product.
_FEW_CHANNELS = 4
# Up to this many pixels, copying their windows is faster than XLA's convolution.
_FEW_OUTPUTS = 512
# Transforming a 3x3 kernel costs as much as multiplying it with this many tiles.
_KERNEL_COST, _GRADIENT_COST, _PLAIN_COST = 12, 24, 10
# Below both of these, they do not repay the time to compile them.
_LEAST_PIXELS, _LEAST_PRODUCTS = 256, 2**21


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    if geometry.groups > 1:
        return depthwise.convolve(x, kernel, geometry)
    if x.shape[-1] <= (_FEW_CHANNELS if geometry.axes > 2 else 1):
        return depthwise.convolve_few_channels(x, kernel, geometry)
    if _is_unpadded(geometry):
        return convolve(x, kernel, _padded(geometry))[:, *[slice(1, -1)] * geometry.axes]
    tile = _cheapest_tile(x, kernel.shape[-1], geometry, _KERNEL_COST)
    if tile and min(kernel.shape[-2:]) >= _LEAST_WIDTH:
        return winograd.convolve(x, kernel, tile)
    if geometry.axes > 2:
        return folded.convolve(convolve, x, kernel, geometry)
    if geometry.window == (1, 1) and geometry.keeps_size:
        return x @ kernel[0, 0]
    if len(x) * math.prod(geometry.output) <= _FEW_OUTPUTS and x.shape[-1] >= shifted.LEAST_WIDTH:
        return shifted.convolve(x, kernel, geometry)
    return direct.convolve(x, kernel, geometry)


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    if geometry.groups > 1:
        return depthwise.input_gradient(cotangent, kernel, geometry)
    if _is_unpadded(geometry):
        return input_gradient(_with_border(cotangent), kernel, _padded(geometry))
    narrow, strided = min(kernel.shape[-2:]) < _LEAST_WIDTH, max(geometry.strides) > 1
    if not narrow and (tile := _cheapest_tile(cotangent, kernel.shape[-2], geometry, _KERNEL_COST)):
        return winograd.input_gradient(cotangent, kernel, tile)
    if geometry.axes > 2 and not strided:
        return folded.input_gradient(input_gradient, cotangent, kernel, geometry)
    if narrow and not strided and geometry.window != (1, 1):
        return direct.input_gradient(cotangent, kernel, geometry)
    return shifted.input_gradient(cotangent, kernel, geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    if geometry.groups > 1:
        return depthwise.kernel_gradient(x, cotangent, geometry)
    if _is_unpadded(geometry):
        return kernel_gradient(x, _with_border(cotangent), _padded(geometry))
    tile = _cheapest_tile(x, cotangent.shape[-1], geometry, _GRADIENT_COST)
    if tile and x.shape[-1] >= _LEAST_GRADIENT_WIDTH:
        return winograd.kernel_gradient(x, cotangent, tile)
    if geometry.axes > 2 and (max(geometry.strides) == 1 or x.shape[-1] < shifted.LEAST_WIDTH):
        return folded.kernel_gradient(kernel_gradient, x, cotangent, geometry)
    return shifted.kernel_gradient(x, cotangent, geometry)


def _is_unpadded(geometry: WindowGeometry) -> bool:
    """Whether it is a padded convolution with a window of 3, without its border."""
    return set(geometry.window) == {3} and max(geometry.strides) == 1 and set(geometry.edges) == {(0, 0)}


def _padded(geometry: WindowGeometry) -> WindowGeometry:
    return replace(geometry, padding=1)


def _with_border(x: Array) -> Array:
    return jnp.pad(x, [(0, 0), *[(1, 1)] * (x.ndim - 2), (0, 0)])


def _cheapest_tile(x: Array, outputs: int, geometry: WindowGeometry, kernel_cost: int) -> Tile | None:
    """For a same-padded window of 3, on enough pixels to repay transforming the kernel."""
    if set(geometry.window) != {3} or not geometry.keeps_size:
        return None
    if math.prod(x.shape[:-1]) < _LEAST_PIXELS and x.size * outputs < _LEAST_PRODUCTS:
        return None
    costs = _costs(len(x), geometry.image, kernel_cost)
    return min(costs, key=costs.__getitem__)


def _costs(batch: int, image: tuple[int, ...], kernel_cost: int) -> dict[Tile | None, int]:
    """Of each tile and of none, in products for a pair of channels. With none, a volume is folded into images."""
    costs: dict[Tile | None, int] = {None: 9 * (batch * math.prod(image) + _PLAIN_COST)}
    if len(image) > 2:
        costs[None] = 3 * min(_costs(batch * image[0], image[1:], kernel_cost).values())
        kernel_cost *= 3
    for tile in map(Tile, (4, 3, 2)):
        costs[tile] = tile.patch ** len(image) * (batch * math.prod(map(tile.count, image)) + kernel_cost)
    return costs
