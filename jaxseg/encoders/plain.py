"""Stacks of 3x3 convolutions between max pools: the U-Net's way down, and VGG."""

import flax.linen as nn
from jax import Array

from jaxseg.encoders.base import Encoder, Stage
from jaxseg.ops import max_pool


class Plain(Encoder):
    """Each stage is a max pool (but for the first) and 3x3 ReLU convolutions.

    Attributes:
        widths: the channels of each stage.
        convs: how many convolutions every stage has, or a count for each.

    >>> Plain((16, 32, 64), 2).strides
    (1, 2, 4)
    """

    widths: tuple[int, ...]
    convs: int | tuple[int, ...]

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(2**index for index in range(len(self.widths)))

    def stage(self, stage: Stage, x: Array) -> Array:
        index = stage.number - 1
        x = max_pool(x) if index else x
        for conv in range(self.convs if isinstance(self.convs, int) else self.convs[index]):
            x = nn.relu(stage.conv(f"conv{conv + 1}", x, self.widths[index]))
        return x


class VGG(Plain):
    """VGG16 by default (Simonyan and Zisserman, 2015). The levels are the last ReLU of each block."""

    widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    convs: tuple[int, ...] = (2, 2, 3, 3, 3)
