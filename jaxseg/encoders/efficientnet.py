"""EfficientNet: inverted residual blocks with squeeze and excitation (Tan and Le, 2019)."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
from jax import Array

from jaxseg.encoders.base import BRANCH_SCALE, LINEAR_INIT, Encoder, Stage

# Makes up for SiLU and a half-shut gate, or a signal with no shortcut fades until batch norm has statistics.
_GATED_INIT = nn.initializers.variance_scaling(8.0, "fan_in", "truncated_normal")


class Group(NamedTuple):
    """A run of like blocks. The first group of every stage but the first halves the image."""

    stage: int
    blocks: int
    width: int
    kernel_size: int
    expansion: int = 6


B0 = (
    Group(1, 1, 16, 3, expansion=1),
    Group(2, 2, 24, 3),
    Group(3, 2, 40, 5),
    Group(4, 3, 80, 3),
    Group(4, 3, 112, 5),
    Group(5, 4, 192, 5),
    Group(5, 1, 320, 3),
)
B7 = (
    Group(1, 4, 32, 3, expansion=1),
    Group(2, 7, 48, 3),
    Group(3, 7, 80, 5),
    Group(4, 10, 160, 3),
    Group(4, 10, 224, 5),
    Group(5, 13, 384, 5),
    Group(5, 4, 640, 3),
)


class EfficientNet(Encoder):
    """EfficientNet-B7 by default. The levels are the last block at each stride.

    Attributes:
        tensorflow: pad and normalise as for weights trained in TensorFlow, and otherwise as in PyTorch.
    """

    groups: tuple[Group, ...] = B7
    stem: int = 64
    tensorflow: bool = True
    strides = (2, 4, 8, 16, 32)

    def stage(self, stage: Stage, x: Array) -> Array:
        if stage.number == 1:
            x = stage.conv("conv_stem", x, self.stem, stride=2, padding=self._padding(3), use_bias=False)
            x = nn.silu(self._norm(stage, "bn1", x))
        stride = 1 if stage.number == 1 else 2
        for index, group in enumerate(self.groups):
            if group.stage == stage.number:
                for block in range(group.blocks):
                    x, stride = self._block(stage, f"blocks_{index}_{block}", x, group, stride), 1
        return x

    def _block(self, stage: Stage, name: str, x: Array, group: Group, stride: int) -> Array:
        conv, norm = partial(stage.conv, use_bias=False), partial(self._norm, stage)
        norms = (f"{name}_bn{number}" for number in (1, 2, 3))
        channels, expands = x.shape[-1], group.expansion > 1
        wide, size = channels * group.expansion, group.kernel_size
        y = nn.silu(norm(next(norms), conv(f"{name}_conv_pw", x, wide, 1))) if expands else x
        y = conv(f"{name}_conv_dw", y, wide, size, stride=stride, padding=self._padding(size), groups=wide)
        y = _excite(stage, f"{name}_se", nn.silu(norm(next(norms), y)), channels // 4)
        project = partial(conv, f"{name}_conv_pwl" if expands else f"{name}_conv_pw", y, group.width, 1)
        if stride == 1 and channels == group.width:
            return x + norm(next(norms), project(), scale=BRANCH_SCALE)
        return norm(next(norms), project(kernel_init=_GATED_INIT))

    def _padding(self, kernel_size: int) -> str | int:
        return "SAME" if self.tensorflow else kernel_size // 2

    def _norm(self, stage: Stage, name: str, x: Array, scale: float = 1.0) -> Array:
        return stage.norm(name, x, scale=scale, epsilon=1e-3 if self.tensorflow else 1e-5)


def _excite(stage: Stage, name: str, x: Array, squeezed: int) -> Array:
    gate = nn.silu(stage.conv(f"{name}_conv_reduce", x.mean(axis=(1, 2), keepdims=True), squeezed, 1))
    return x * nn.sigmoid(stage.conv(f"{name}_conv_expand", gate, x.shape[-1], 1, kernel_init=LINEAR_INIT))
