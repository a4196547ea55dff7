"""ConvNeXt: wide depthwise convolutions, each followed by a network on every pixel (Liu et al., 2022)."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxseg.encoders.base import BRANCH_SCALE, LINEAR_INIT, Encoder, Stage


class ConvNeXt(Encoder):
    """ConvNeXt-Tiny by default. The levels are each stage's last block. The stem takes 4x4 patches: no stride 2.

    Attributes:
        blocks: how many blocks each stage has.
        widths: the channels of each stage.
    """

    blocks: tuple[int, ...] = (3, 3, 9, 3)
    widths: tuple[int, ...] = (96, 192, 384, 768)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(4 << index for index in range(len(self.blocks)))

    def stage(self, stage: Stage, x: Array) -> Array:
        index = stage.number - 1
        name, width = f"stages_{index}", self.widths[index]
        patches = partial(stage.conv, padding="VALID", kernel_init=LINEAR_INIT)
        if index == 0:
            x = _norm(stage, "stem_1", patches("stem_0", x, width, 4, stride=4))
        else:
            x = patches(f"{name}_downsample_1", _norm(stage, f"{name}_downsample_0", x), width, 2, stride=2)
        for block in range(self.blocks[index]):
            x = x + _branch(stage, f"{name}_blocks_{block}", x)
        return x


class _LayerScale(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        gamma = self.param("gamma", nn.initializers.constant(BRANCH_SCALE), x.shape[-1:], jnp.float32)
        return x * jnp.broadcast_to(gamma.astype(x.dtype), x.shape)


def _branch(stage: Stage, name: str, x: Array) -> Array:
    width = x.shape[-1]
    x = stage.conv(f"{name}_conv_dw", x, width, 7, groups=width, kernel_init=LINEAR_INIT)
    x = stage.conv(f"{name}_mlp_fc1", _norm(stage, f"{name}_norm", x), 4 * width, 1)
    x = stage.conv(f"{name}_mlp_fc2", nn.gelu(x, approximate=False), width, 1, kernel_init=LINEAR_INIT)
    return _LayerScale(name=name)(x)


def _norm(stage: Stage, name: str, x: Array) -> Array:
    return nn.LayerNorm(1e-6, dtype=stage.dtype, use_fast_variance=False, name=name)(x)
