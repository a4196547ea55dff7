"""The convolution as a Flax layer."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer
from jax.typing import DTypeLike

from jaxseg.ops.conv import conv2d, conv2d_upsampled
from jaxseg.ops.windows import Padding


class Conv(nn.Module):
    """`conv2d` with the parameters of `flax.linen.Conv`, so that either can load the other's."""

    features: int
    kernel_size: int = 3
    stride: int = 1
    padding: Padding = "SAME"
    groups: int = 1
    use_bias: bool = True
    dtype: DTypeLike = jnp.float32
    kernel_init: Initializer = nn.initializers.he_normal()

    def __call__(self, x: Array) -> Array:
        kernel, bias = self.weights(x.shape[-1])
        y = conv2d(x.astype(self.dtype), kernel, stride=self.stride, padding=self.padding, groups=self.groups)
        return y + bias.reshape(1, 1, 1, -1) if self.use_bias else y

    def upsampled(self, x: Array, skip: Array | None = None) -> Array:
        """`self(concatenate([skip, upsample(x)], -1))` without forming either, for a stride of 1 and same padding."""
        joined = 0 if skip is None else skip.shape[-1]
        kernel, bias = self.weights(joined + x.shape[-1])
        y = conv2d_upsampled(x.astype(self.dtype), kernel[:, :, joined:])
        y = y if skip is None else y + conv2d(skip.astype(self.dtype), kernel[:, :, :joined])
        return y + bias.reshape(1, 1, 1, -1) if self.use_bias else y

    @nn.compact
    def weights(self, channels: int) -> tuple[Array, Array]:
        """The kernel and bias for an input of `channels`, in the compute dtype."""
        shape = (self.kernel_size, self.kernel_size, channels // self.groups, self.features)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        bias = jnp.zeros(self.features)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return kernel.astype(self.dtype), bias.astype(self.dtype)
