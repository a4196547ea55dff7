"""Paper A's decoder for VGG16: normalised laterals, joined by a linear top-down path."""

from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxseg.errors import JaxsegError
from jaxseg.ops import BatchNorm, Conv, conv2d, upsample

_GLOROT = nn.initializers.glorot_uniform()
# A folded level passes down nine columns for each that it receives; past this the plain path is cheaper.
_MOST_FOLDED_OUTPUTS = 3


class LateralDecoder(nn.Module):
    """Features at strides 1, 2, 4 and 8 -> logits (N, H, W, outputs).

    A stride that the encoder lacks has no lateral. Without stride 1, each 2x2 block of pixels has the same logits.

    Attributes:
        fold: multiply the head into the top-down path when there are few outputs. That path has no
            activation, so the function, parameters and gradients stay the same at a fraction of the cost.
    """

    outputs: int = 1
    dtype: DTypeLike = jnp.float32
    fold: bool = True

    strides = (1, 2, 4, 8)

    @nn.compact
    def __call__(self, features: Mapping[int, Array], *, train: bool = False) -> Array:
        def conv(name: str, width: int, size: int = 3) -> Conv:
            return Conv(width, size, dtype=self.dtype, kernel_init=_GLOROT, name=name)

        used = [stride for stride in self.strides if stride in features]
        if not used:
            raise JaxsegError("The lateral decoder reads strides 1 to 8, and this encoder has none. Use unet or light.")
        batch, rows, columns, _ = features[used[-1]].shape
        laterals = []
        for level, (stride, width) in enumerate(zip(self.strides, (32, 64, 128, 256), strict=True), start=1):
            if stride not in used:
                if stride < used[-1]:  # a lateral of no channels keeps the path the same
                    scale = used[-1] // stride
                    laterals.append(jnp.zeros((batch, rows * scale, columns * scale, 0), self.dtype))
                continue
            kernel, bias = conv(f"lateral{level}", width).weights(features[stride].shape[-1])
            x = conv2d(features[stride].astype(self.dtype), kernel)
            x = BatchNorm(epsilon=1e-3, dtype=self.dtype, name=f"norm{level}")(x, train=train, shift=bias)
            laterals.append(nn.relu(x))
        ups = [conv(f"up{level}", width) for level, width in enumerate((96, 128, 128)[: len(laterals) - 1], start=1)]
        head = conv("head", self.outputs, size=1)

        if self.fold and ups and self.outputs <= _MOST_FOLDED_OUTPUTS:
            kernel, bias = head.weights(laterals[0].shape[-1] + ups[0].features)
            return _project(laterals, ups, kernel[0, 0]) + bias[None, None, None]
        x = laterals.pop()
        for up in reversed(ups):
            x = jnp.concatenate([laterals.pop(), upsample(up(x))], axis=-1)
        return head(x)


def _project(laterals: Sequence[Array], ups: Sequence[Conv], matrix: Array) -> Array:
    """`concatenate([laterals[0], upsample(ups[0](all below))]) @ matrix`, without forming the wide maps."""
    own, *below = laterals
    up, *lower_ups = ups
    split = own.shape[-1]
    kernel, bias = up.weights(below[0].shape[-1] + (lower_ups[0].features if lower_ups else 0))
    kernel, bias = kernel @ matrix[split:], bias @ matrix[split:]
    if lower_ups:
        taps = _project(below, lower_ups, kernel.transpose(2, 0, 1, 3).reshape(kernel.shape[2], -1))
        lower = _sum_taps(taps)
    else:
        lower = conv2d(below[0], kernel)
    lower = upsample(lower + bias[None, None, None])
    return conv2d(own, matrix[None, None, :split]) + lower if split else lower


def _sum_taps(taps: Array) -> Array:
    """Finish a 3x3 convolution whose nine products per pixel lie side by side as channels."""
    columns = taps.shape[-1]
    return conv2d(taps, jnp.eye(columns, dtype=taps.dtype).reshape(columns, 3, 3, -1).transpose(1, 2, 0, 3))
