"""The 3D U-Net's way up."""

from collections.abc import Mapping
from operator import floordiv

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxseg.decoders.subpixel import subpixel_logits
from jaxseg.errors import JaxsegError
from jaxseg.ops import BatchNorm, Conv, PerAxis, upsample


class AdditiveDecoder(nn.Module):
    """{(stride along each axis): features} -> logits (N, ..., outputs).

    From the deepest level, each block narrows to the width of the level above, upsamples to it, adds it and
    convolves. If the first level has a stride, the head gives each voxel that it spans its own logits.

    Attributes:
        kernels: the kernel at each level of the pyramid, from the finest, as the encoder has them. None means 3.
    """

    outputs: int = 1
    kernels: tuple[PerAxis, ...] | None = None
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Mapping[tuple[int, ...], Array], *, train: bool = False) -> Array:
        strides = sorted(features)
        kernels = self.kernels or (3,) * len(strides)
        if len(kernels) != len(strides):
            raise JaxsegError(f"Give the decoder a kernel for each of the {len(strides)} levels, not {kernels}.")
        x = features[strides[-1]]
        for level in reversed(range(len(strides) - 1)):
            skip, name = features[strides[level]], f"level{level + 1}"
            x = Conv(skip.shape[-1], 1, use_bias=False, dtype=self.dtype, name=f"{name}_below")(x)
            x = upsample(x, tuple(map(floordiv, strides[level + 1], strides[level]))) + skip
            x = Conv(skip.shape[-1], kernels[level], use_bias=False, dtype=self.dtype, name=f"{name}_conv")(x)
            x = nn.relu(BatchNorm(dtype=self.dtype, name=f"{name}_norm")(x, train=train))
        return subpixel_logits(x, self.outputs, strides[0], self.dtype)
