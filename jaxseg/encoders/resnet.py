"""Residual networks (He et al., 2016)."""

import flax.linen as nn
from jax import Array

from jaxseg.encoders.base import BRANCH_SCALE, Encoder, Stage
from jaxseg.ops import max_pool


class ResNet(Encoder):
    """ResNet-18 by default. The levels are the stem and each group of blocks.

    Attributes:
        blocks: how many blocks each group has.
        bottleneck: ResNet-50's blocks, which are four times as wide outside as inside.
    """

    blocks: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False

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
        branch = _bottleneck if self.bottleneck else _basic
        for block in range(self.blocks[group - 1]):
            name, stride = f"layer{group}_{block}", 2 if group > 1 and block == 0 else 1
            y = branch(stage, name, x, 32 * 2**group, stride)
            if stride > 1 or y.shape[-1] != x.shape[-1]:
                x = stage.conv(f"{name}_downsample_0", x, y.shape[-1], 1, stride=stride, use_bias=False)
                x = stage.norm(f"{name}_downsample_1", x)
            x = nn.relu(x + y)
        return x


def _basic(stage: Stage, name: str, x: Array, width: int, stride: int) -> Array:
    x = stage.conv(f"{name}_conv1", x, width, stride=stride, padding=1, use_bias=False)
    x = stage.conv(f"{name}_conv2", nn.relu(stage.norm(f"{name}_bn1", x)), width, use_bias=False)
    return stage.norm(f"{name}_bn2", x, scale=BRANCH_SCALE)


def _bottleneck(stage: Stage, name: str, x: Array, width: int, stride: int) -> Array:
    x = nn.relu(stage.norm(f"{name}_bn1", stage.conv(f"{name}_conv1", x, width, 1, use_bias=False)))
    x = stage.conv(f"{name}_conv2", x, width, stride=stride, padding=1, use_bias=False)
    x = stage.conv(f"{name}_conv3", nn.relu(stage.norm(f"{name}_bn2", x)), 4 * width, 1, use_bias=False)
    return stage.norm(f"{name}_bn3", x, scale=BRANCH_SCALE)
