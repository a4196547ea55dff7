"""Xception: residual blocks of depthwise separable convolutions (Chollet, 2017)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxseg.encoders.base import BRANCH_SCALE, LINEAR_INIT, Encoder, Stage
from jaxseg.ops import max_pool


class Xception(Encoder):
    """The levels are the last ReLU at each stride.

    The stem is unpadded, as it was trained, and loses up to three rows and columns. A level repeats its
    edges to make them up, so that it lines up with the image; the next stage never sees that border.
    """

    strides = (2, 4, 8, 16, 32)

    def stage(self, stage: Stage, x: Array) -> Array:
        match stage.number:
            case 1:
                x = stage.conv("conv1", x, 32, stride=2, padding="VALID", use_bias=False)
                x = stage.conv("conv2", nn.relu(stage.norm("bn1", x)), 64, padding="VALID", use_bias=False)
                return nn.relu(stage.norm("bn2", x))
            case 2:
                return _down(stage, "block1", x, (128, 128))
            case 3:
                return _down(stage, "block2", x, (256, 256))
            case 4:
                x = _down(stage, "block3", x, (728, 728))
                for block in range(4, 12):
                    x = x + _branch(stage, f"block{block}", x, (728, 728, 728))
                return x
            case _:
                x = _down(stage, "block12", x, (728, 1024))
                x = nn.relu(stage.norm("bn3", _separable(stage, "conv3", x, 1536)))
                return nn.relu(stage.norm("bn4", _separable(stage, "conv4", x, 2048)))

    def level(self, x: Array, size: tuple[int, ...]) -> Array:
        lost = [max(wanted - kept, 0) for wanted, kept in zip(size, x.shape[1:3], strict=True)]
        return jnp.pad(nn.relu(x), [(0, 0), *((n // 2, n - n // 2) for n in lost), (0, 0)], mode="edge")


def _separable(stage: Stage, name: str, x: Array, width: int) -> Array:
    channels = x.shape[-1]
    x = stage.conv(f"{name}_conv1", x, channels, groups=channels, use_bias=False, kernel_init=LINEAR_INIT)
    return stage.conv(f"{name}_pointwise", x, width, 1, use_bias=False)


def _branch(stage: Stage, name: str, x: Array, widths: tuple[int, ...]) -> Array:
    # Layers are numbered with their ReLUs, and the first block leaves its first ReLU to the stem.
    first = 0 if name == "block1" else 1
    for index, width in enumerate(widths):
        x = _separable(stage, f"{name}_rep_{first + 3 * index}", nn.relu(x), width)
        scale = BRANCH_SCALE if index == len(widths) - 1 else 1.0
        x = stage.norm(f"{name}_rep_{first + 3 * index + 1}", x, scale=scale)
    return x


def _down(stage: Stage, name: str, x: Array, widths: tuple[int, int]) -> Array:
    skip = stage.conv(f"{name}_skip", x, widths[-1], 1, stride=2, use_bias=False, kernel_init=LINEAR_INIT)
    return stage.norm(f"{name}_skipbn", skip) + max_pool(_branch(stage, name, x, widths), 3, 2, 1)
