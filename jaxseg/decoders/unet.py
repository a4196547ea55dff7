"""The U-Net's way up, for any feature pyramid."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxseg.ops import BatchNorm, Conv


class UNetDecoder(nn.Module):
    """{stride: features} -> logits (N, H, W, outputs). From the deepest level, each block doubles the
    resolution, joins that stride's features if there are any, and convolves.

    Attributes:
        width: the channels at full resolution. They double with each stride.
        convs: 3x3 ReLU convolutions in each block.
        norm: batch normalisation before each ReLU.
        original: as Ronneberger et al. (2015): a 2x2 convolution after each upsampling, and a map with
            one channel per class before the head.
    """

    outputs: int = 1
    width: int = 16
    convs: int = 2
    norm: bool = True
    original: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Mapping[int, Array], *, train: bool = False) -> Array:
        stride = max(features)
        x = features[stride]
        while stride := stride // 2:
            if self.original:
                x = nn.relu(Conv(self.width * stride, 2, dtype=self.dtype, name=f"up{stride}").upsampled(x))
                x = jnp.concatenate([features[stride], x], axis=-1) if stride in features else x
            for index in range(1, self.convs + 1):
                name = f"stride{stride}_conv{index}"
                conv = Conv(self.width * stride, use_bias=not self.norm, dtype=self.dtype, name=name)
                x = conv(x) if self.original or index > 1 else conv.upsampled(x, features.get(stride))
                if self.norm:
                    x = BatchNorm(dtype=self.dtype, name=f"stride{stride}_norm{index}")(x, train=train)
                x = nn.relu(x)
        if self.original:
            x = nn.relu(Conv(max(self.outputs, 2), dtype=self.dtype, name="neck")(x))
        linear = nn.initializers.lecun_normal()
        return Conv(self.outputs, 1, dtype=self.dtype, kernel_init=linear, name="head")(x)
