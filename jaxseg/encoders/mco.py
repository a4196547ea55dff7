"""The modified convolutional operator of Suksukont, Prommakhot and Srinonchat (2025)."""

import flax.linen as nn
from jax import Array

from jaxseg.encoders.base import LINEAR_INIT, Encoder, Stage
from jaxseg.ops import max_pool

# With LINEAR_INIT on the last convolution, each side of the sum carries half the input's power.
_SHORTCUT_INIT = nn.initializers.variance_scaling(0.5, "fan_in", "truncated_normal")


class MCO(Encoder):
    """Each stage is three 3x3 ReLU convolutions plus a 1x1 shortcut, then a max pool.

    >>> MCO().strides
    (2, 4, 8, 16)
    """

    widths: tuple[int, ...] = (32, 64, 128, 256)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(2 ** (index + 1) for index in range(len(self.widths)))

    def stage(self, stage: Stage, x: Array) -> Array:
        width = self.widths[stage.number - 1]
        y = nn.relu(stage.conv("conv1", x, width))
        y = nn.relu(stage.conv("conv2", y, width))
        y = nn.relu(stage.conv("conv3", y, width, kernel_init=LINEAR_INIT))
        return max_pool(y + stage.conv("shortcut", x, width, 1, kernel_init=_SHORTCUT_INIT))
