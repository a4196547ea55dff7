"""Which form computes a convolution, or one of its gradients, fastest on a CPU. Every threshold is measured."""

from jax import Array

from jaxseg.ops import depthwise, direct, shifted, winograd
from jaxseg.ops.windows import Geometry

# Below these, Winograd's transforms cost more than its products save.
_LEAST_WIDTH, _LEAST_GRADIENT_WIDTH = 32, 8
_LEAST_PIXELS = 256


def convolve(x: Array, kernel: Array, geometry: Geometry) -> Array:
    if geometry.groups > 1:
        return depthwise.convolve(x, kernel, geometry)
    if geometry.window == (1, 1) and geometry.stride == 1 and geometry.output == geometry.image:
        return x @ kernel[0, 0]
    if _suits_winograd(x, geometry) and min(kernel.shape[2:]) >= _LEAST_WIDTH:
        return winograd.convolve(x, kernel)
    return direct.convolve(x, kernel, geometry)


def input_gradient(cotangent: Array, kernel: Array, geometry: Geometry) -> Array:
    if geometry.groups > 1:
        return depthwise.input_gradient(cotangent, kernel, geometry)
    if geometry.stride == 1 and geometry.window != (1, 1) and min(kernel.shape[2:]) < _LEAST_WIDTH:
        return direct.input_gradient(cotangent, kernel, geometry)
    if _suits_winograd(cotangent, geometry):
        return winograd.input_gradient(cotangent, kernel)
    return shifted.input_gradient(cotangent, kernel, geometry)


def kernel_gradient(x: Array, cotangent: Array, geometry: Geometry) -> Array:
    if geometry.groups > 1:
        return depthwise.kernel_gradient(x, cotangent, geometry)
    if _suits_winograd(x, geometry) and x.shape[3] >= _LEAST_GRADIENT_WIDTH:
        return winograd.kernel_gradient(x, cotangent)
    return shifted.kernel_gradient(x, cotangent, geometry)


def _suits_winograd(x: Array, geometry: Geometry) -> bool:
    """A same-padded 3x3 window, on enough pixels to repay transforming the kernel."""
    same = geometry.window == (3, 3) and geometry.stride == 1 and geometry.edges == [(1, 1)] * 2
    return same and x.size // x.shape[3] >= _LEAST_PIXELS
