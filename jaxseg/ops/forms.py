"""Which form computes a convolution, or one of its gradients, fastest on a CPU. Every threshold is measured."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxseg.ops import depthwise, direct, shifted, winograd
from jaxseg.ops.tiles import Tile
from jaxseg.ops.windows import WindowGeometry

# Below these, Winograd's transforms cost more than its products save.
_LEAST_WIDTH, _LEAST_GRADIENT_WIDTH = 16, 8
# Transforming a kernel costs as much as multiplying it with this many tiles.
_KERNEL_COST, _GRADIENT_COST, _PLAIN_COST = 12, 24, 10
# Below both of these, they do not repay the time to compile them.
_LEAST_PIXELS, _LEAST_PRODUCTS = 256, 2**21
_BORDER = ((0, 0), (1, 1), (1, 1), (0, 0))


def convolve(x: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    if kernel.shape[2] == 1:
        return depthwise.convolve(x, kernel, geometry)
    if _is_unpadded(geometry):
        return convolve(x, kernel, _padded(geometry))[:, 1:-1, 1:-1]
    if min(kernel.shape[2:]) >= _LEAST_WIDTH and (tile := _cheapest_tile(x, kernel.shape[3], geometry, _KERNEL_COST)):
        return winograd.convolve(x, kernel, tile)
    if geometry.window == (1, 1) and geometry.keeps_size:
        return x @ kernel[0, 0]
    return direct.convolve(x, kernel, geometry)


def input_gradient(cotangent: Array, kernel: Array, geometry: WindowGeometry) -> Array:
    if geometry.groups > 1:
        return depthwise.input_gradient(cotangent, kernel, geometry)
    if _is_unpadded(geometry):
        return input_gradient(jnp.pad(cotangent, _BORDER), kernel, _padded(geometry))
    if geometry.stride == 1 and geometry.window != (1, 1) and min(kernel.shape[2:]) < _LEAST_WIDTH:
        return direct.input_gradient(cotangent, kernel, geometry)
    if tile := _cheapest_tile(cotangent, kernel.shape[2], geometry, _KERNEL_COST):
        return winograd.input_gradient(cotangent, kernel, tile)
    return shifted.input_gradient(cotangent, kernel, geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: WindowGeometry) -> Array:
    if geometry.groups > 1:
        return depthwise.kernel_gradient(x, cotangent, geometry)
    if _is_unpadded(geometry):
        return kernel_gradient(x, jnp.pad(cotangent, _BORDER), _padded(geometry))
    tile = _cheapest_tile(x, cotangent.shape[3], geometry, _GRADIENT_COST)
    if tile and x.shape[3] >= _LEAST_GRADIENT_WIDTH:
        return winograd.kernel_gradient(x, cotangent, tile)
    return shifted.kernel_gradient(x, cotangent, geometry)


def _is_unpadded(geometry: WindowGeometry) -> bool:
    """Whether it is a padded 3x3 convolution without its border."""
    return geometry.window == (3, 3) and geometry.stride == 1 and geometry.edges == [(0, 0)] * 2


def _padded(geometry: WindowGeometry) -> WindowGeometry:
    return replace(geometry, padding=1)


def _cheapest_tile(x: Array, outputs: int, geometry: WindowGeometry, kernel_cost: int) -> Tile | None:
    """For a same-padded 3x3 window, on enough pixels to repay transforming the kernel."""
    if geometry.window != (3, 3) or not geometry.keeps_size:
        return None
    batch, height, width, _ = x.shape
    if batch * height * width < _LEAST_PIXELS and x.size * outputs < _LEAST_PRODUCTS:
        return None
    costs: dict[Tile | None, int] = {None: 9 * (batch * height * width + _PLAIN_COST)}
    for tile in map(Tile, (4, 3, 2)):
        costs[tile] = tile.patch**2 * (batch * tile.count(height) * tile.count(width) + kernel_cost)
    return min(costs, key=costs.__getitem__)
