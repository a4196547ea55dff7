"""Residual networks of basic blocks (He et al., 2016)."""

import flax.linen as nn
from jax import Array

from jaxseg.encoders.base import BRANCH_SCALE, Encoder, Stage
from jaxseg.ops import max_pool


class ResNet(Encoder):
    """ResNet-18 by default. The levels are the stem and each group of blocks.

    Attributes:
        blocks: how many blocks each group has.
    """

    blocks: tuple[int, ...] = (2, 2, 2, 2)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(2 << level for level in range(len(self.blocks) + 1))

    def stage(self, stage: Stage, x: Array) -> Array:
        group = stage.number - 1
        if group == 0:
            x = stage.conv("conv1", x, 64, 7, stride=2, padding=3, use_bias=False)
            return nn.relu(stage.norm("bn1", x))
        if group == 1:
            x = max_pool(x, 3, 2, 1)
        for block in range(self.blocks[group - 1]):
            stride = 2 if group > 1 and block == 0 else 1
            x = _block(stage, f"layer{group}_{block}", x, 32 * 2**group, stride)
        return x


def _block(stage: Stage, name: str, x: Array, width: int, stride: int) -> Array:
    y = stage.conv(f"{name}_conv1", x, width, stride=stride, padding=1, use_bias=False)
    y = nn.relu(stage.norm(f"{name}_bn1", y))
    y = stage.conv(f"{name}_conv2", y, width, use_bias=False)
    y = stage.norm(f"{name}_bn2", y, scale=BRANCH_SCALE)
    if stride > 1:
        x = stage.conv(f"{name}_downsample_0", x, width, 1, stride=stride, use_bias=False)
        x = stage.norm(f"{name}_downsample_1", x)
    return nn.relu(x + y)
