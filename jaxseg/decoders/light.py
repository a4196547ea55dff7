"""A decoder that spends little at high resolution."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxseg.decoders.subpixel import subpixel_logits
from jaxseg.errors import JaxsegError
from jaxseg.ops import BatchNorm, Conv, upsample


class LightDecoder(nn.Module):
    """{stride: features} -> logits (N, H, W, outputs).

    From the deepest level, each block doubles the resolution, adds that stride's features if there are any, and
    convolves. Both are narrowed first, at their own resolution. The head gives each last position's four pixels
    their own logits.

    Attributes:
        widths: the channels at strides 2, 4, 8, ... The last serves all deeper ones.
    """

    outputs: int = 1
    widths: tuple[int, ...] = (32, 48, 64, 128)
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Mapping[int, Array], *, train: bool = False) -> Array:
        def conv(name: str, x: Array, size: int) -> Array:
            width = self.widths[min(stride.bit_length() - 2, len(self.widths) - 1)]
            return Conv(width, size, use_bias=False, dtype=self.dtype, name=f"stride{stride}_{name}")(x)

        stride = max(features)
        if stride < 2:
            raise JaxsegError("The light decoder ends at stride 2, and this encoder has only stride 1. Use unet.")
        x = features[stride]
        while stride > 2:
            stride //= 2
            x = upsample(conv("below", x, 1))
            if stride in features:
                x += conv("lateral", features[stride], 1)
            x = conv("conv", x, 3)
            x = nn.relu(BatchNorm(dtype=self.dtype, name=f"stride{stride}_norm")(x, train=train))
        return subpixel_logits(x, self.outputs, (2, 2), self.dtype)
