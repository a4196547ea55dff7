"""The convolution as a Flax layer."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer
from jax.typing import DTypeLike

from jaxseg.ops.conv import conv2d, conv2d_upsampled, convolve
from jaxseg.ops.windows import Padding, PerAxis, per_axis


class Conv(nn.Module):
    """`conv2d` on images and `conv3d` on volumes. Either it or `flax.linen.Conv` can load the other's parameters."""

    features: int
    kernel_size: PerAxis = 3
    stride: PerAxis = 1
    padding: Padding = "SAME"
    groups: int = 1
    use_bias: bool = True
    dtype: DTypeLike = jnp.float32
    kernel_init: Initializer = nn.initializers.he_normal()

    def __call__(self, x: Array) -> Array:
        axes = 3 if x.ndim > 4 else 2
        kernel, bias = self.weights(x.shape[-1], axes)
        y = convolve(x.astype(self.dtype), kernel, axes, self.stride, self.padding, self.groups)
        return y + jnp.expand_dims(bias, range(axes + 1)) if self.use_bias else y

    def upsampled(self, x: Array, skip: Array | None = None) -> Array:
        """`self(concatenate([skip, upsample(x)], -1))` without forming either: for images, stride 1, same padding."""
        joined = 0 if skip is None else skip.shape[-1]
        kernel, bias = self.weights(joined + x.shape[-1])
        y = conv2d_upsampled(x.astype(self.dtype), kernel[:, :, joined:])
        y = y if skip is None else y + conv2d(skip.astype(self.dtype), kernel[:, :, :joined])
        return y + bias.reshape(1, 1, 1, -1) if self.use_bias else y

    @nn.compact
    def weights(self, channels: int, axes: int = 2) -> tuple[Array, Array]:
        """The kernel and bias for an input of `channels`, in the compute dtype."""
        shape = (*per_axis(self.kernel_size, axes), channels // self.groups, self.features)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        bias = jnp.zeros(self.features)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return kernel.astype(self.dtype), bias.astype(self.dtype)
