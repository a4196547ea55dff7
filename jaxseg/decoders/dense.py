"""Heads on the last feature maps of one or more encoders."""

import math
from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxseg.ops import BatchNorm
from jaxseg.ops.conv import matmul

_CENTRE_RATE = 0.1  # a fixed centre is left behind within an epoch, as the encoders learn


def fuse(maps: Sequence[Array]) -> Array:
    """Paper B's concatenated layer: every map (N, h, w, c) flattened, side by side."""
    return jnp.concatenate([x.reshape(len(x), -1) for x in maps], axis=1)


class ReconstructionHead(nn.Module):
    """Dense ReLU layers of the `hidden` widths, then the logits of an image of `shape` (H, W, C).

    If `centred`, their running mean is first taken off the fused features. For given weights, that is only a bias.
    """

    hidden: tuple[int, ...]
    shape: tuple[int, int, int]
    dtype: DTypeLike = jnp.float32
    centred: bool = False

    @nn.compact
    def __call__(self, maps: Sequence[Array], *, train: bool = False) -> Array:
        dense = partial(nn.Dense, dtype=self.dtype, dot_general=lambda x, kernel, *_, **__: matmul(x, kernel))
        x = fuse(maps)
        if self.centred:
            centre = self.variable("batch_stats", "centre", jnp.zeros, x.shape[1])
            x = x.astype(jnp.float32) - centre.value[None]  # a batch of two is too small to be centred on itself
            if train and not self.is_initializing():
                centre.value += _CENTRE_RATE * x.mean(0)
        for index, width in enumerate(self.hidden, start=1):
            x = nn.relu(dense(width, name=f"dense{index}")(x))
        return dense(math.prod(self.shape), name="image")(x).reshape(-1, *self.shape)


class ClassHead(nn.Module):
    """A linear classifier on the fused channels, each averaged over its map and standardised."""

    classes: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, maps: Sequence[Array], *, train: bool = False) -> Array:
        x = fuse([x.mean((1, 2)) for x in maps])
        x = BatchNorm(epsilon=1e-3, dtype=self.dtype, name="norm")(x, train=train)
        return nn.Dense(self.classes, dtype=self.dtype, kernel_init=nn.initializers.zeros, name="classes")(x)
