"""Densely connected networks (Huang et al., 2017)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxseg.encoders.base import Encoder, Stage
from jaxseg.ops import avg_pool, max_pool


class DenseNet(Encoder):
    """DenseNet-121 by default. The levels are the stem and each dense block, the last one normalised.

    Attributes:
        layers: how many layers each of the four blocks has.
        growth: how many channels a layer adds.
    """

    layers: tuple[int, int, int, int] = (6, 12, 24, 16)
    growth: int = 32
    strides = (2, 4, 8, 16, 32)

    def stage(self, stage: Stage, x: Array) -> Array:
        block = stage.number - 1
        if block == 0:
            x = stage.conv("conv0", x, 2 * self.growth, 7, stride=2, padding=3, use_bias=False)
            return nn.relu(stage.norm("norm0", x))
        x = max_pool(x, 3, 2, 1) if block == 1 else _transition(stage, f"transition{block - 1}", x)
        for layer in range(self.layers[block - 1]):
            x = _layer(stage, f"denseblock{block}_denselayer{layer + 1}", x, self.growth)
        return nn.relu(stage.norm("norm5", x)) if block == len(self.layers) else x


def _layer(stage: Stage, name: str, x: Array, growth: int) -> Array:
    y = stage.conv(f"{name}_conv1", nn.relu(stage.norm(f"{name}_norm1", x)), 4 * growth, 1, use_bias=False)
    y = stage.conv(f"{name}_conv2", nn.relu(stage.norm(f"{name}_norm2", y)), growth, use_bias=False)
    return jnp.concatenate([x, y], axis=-1)


def _transition(stage: Stage, name: str, x: Array) -> Array:
    # Averaging commutes with a 1x1 convolution, and doing it first quarters the work.
    x = avg_pool(nn.relu(stage.norm(f"{name}_norm", x)))
    return stage.conv(f"{name}_conv", x, x.shape[-1] // 2, 1, use_bias=False)
