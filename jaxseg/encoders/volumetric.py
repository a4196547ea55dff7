"""Strided convolutions over three axes: the 3D U-Net's way down."""

from itertools import accumulate
from operator import mul

import flax.linen as nn
from jax import Array

from jaxseg.encoders.base import Encoder, Stage
from jaxseg.errors import JaxsegError
from jaxseg.ops import PerAxis
from jaxseg.ops.windows import per_axis


class Volumetric(Encoder):
    """Volumes (N, D, H, W, C) -> {(stride along D, H and W): features}.

    Each stage is convolutions with batch norm and ReLU, of which the first has the stage's stride. Every attribute
    has an entry for each stage. A kernel or stride is one number, or one for each axis: thick slices want (1, 3, 3)
    and (1, 2, 2) until the other axes are as coarse.

    Attributes:
        widths: the channels.
        kernels: None means 3.
        downsampling: the strides. None means 1 for the first stage and 2 for the others.
        convs: how many convolutions. None means one for the first stage, where they cost most, and two for the others.

    >>> Volumetric((16, 32, 64), downsampling=(1, (1, 2, 2), 2)).strides
    ((1, 1, 1), (1, 2, 2), (2, 4, 4))
    """

    axes = 3

    widths: tuple[int, ...] = (16, 32, 64, 128)
    kernels: tuple[PerAxis, ...] | None = None
    downsampling: tuple[PerAxis, ...] | None = None
    convs: tuple[int, ...] | None = None

    @property
    def strides(self) -> tuple[tuple[int, ...], ...]:
        steps = [per_axis(step, self.axes) for step in self._each("downsampling", 1, 2)]
        if (1,) * self.axes in steps[1:]:
            raise JaxsegError(f"Every stage but the first must downsample some axis, and {self.downsampling} does not.")
        return tuple(accumulate(steps, lambda before, step: tuple(map(mul, before, step))))

    def stage(self, stage: Stage, x: Array) -> Array:
        index = stage.number - 1
        kernel, stride = self._each("kernels", 3, 3)[index], self._each("downsampling", 1, 2)[index]
        for number in range(1, self._each("convs", 1, 2)[index] + 1):
            x = stage.conv(f"conv{number}", x, self.widths[index], kernel, stride=stride, use_bias=False)
            x, stride = nn.relu(stage.norm(f"norm{number}", x)), 1
        return x

    def _each(self, attribute: str, first: int, others: int) -> tuple:
        values = getattr(self, attribute) or (first, *[others] * (len(self.widths) - 1))
        if len(values) != len(self.widths):
            raise JaxsegError(f"Give {attribute} for each of the {len(self.widths)} widths, not {values}.")
        return values
