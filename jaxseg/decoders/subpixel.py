"""The last layer of a decoder that may stop short of full resolution."""

import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxseg.ops import Conv, depth_to_space

_BACKGROUND_LEAD = 3.0  # in logits: foreground is rare, and the first steps need not be spent on learning that


def subpixel_logits(x: Array, outputs: int, stride: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Give each pixel that a position of `x` spans its own logits, by a layer "head" of the calling module."""
    head = Conv(math.prod(stride) * outputs, 1, dtype=dtype, kernel_init=nn.initializers.normal(0.01), name="head")
    foreground = np.array(np.arange(outputs) >= min(outputs - 1, 1), ndmin=x.ndim)
    return depth_to_space(head(x), stride) - jnp.asarray(_BACKGROUND_LEAD * foreground, dtype)
