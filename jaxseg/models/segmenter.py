"""Any encoder under any decoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxseg.encoders import Encoder
from jaxseg.models.base import Features, Model, normalise
from jaxseg.ops.windows import per_axis
from jaxseg.pretrained import Normalisation


@dataclass(frozen=True)
class Window:
    """A narrow range of one channel's values, stretched to [0, 1], as a radiologist windows CT."""

    channel: int
    low: float
    high: float

    def __call__(self, images: Array) -> Array:
        return ((images[..., self.channel, None] - self.low) / (self.high - self.low)).clip(0, 1)


class Segmenter(Model):
    """Images (N, H, W, C) of any size -> logits (N, H, W, outputs), and likewise volumes (N, D, H, W, C).

    Attributes:
        decoder: called as `decoder({stride: features}, train=...)`. If it has `strides`, it gets only those.
        windows: each adds a channel for the encoder.
    """

    encoder: Encoder
    decoder: nn.Module
    normalisation: Normalisation | None = None
    windows: tuple[Window, ...] = ()

    def encode(self, images: Array, *, train: bool = False) -> Features:
        x = jnp.concatenate([images, *(window(images) for window in self.windows)], -1)
        x = normalise(x, self.normalisation, self.encoder.axes)
        steps = per_axis(self.encoder.strides[-1], self.encoder.axes)
        x = jnp.pad(x, [(0, 0), *((0, -x.shape[axis] % step) for axis, step in enumerate(steps, 1)), (0, 0)])
        levels = self.encoder(x, train=train)
        return {stride: levels[stride] for stride in getattr(self.decoder, "strides", levels) if stride in levels}

    def decode(self, features: Features, size: tuple[int, ...], *, train: bool = False) -> Array:
        return self.decoder(features, train=train)[:, *map(slice, size)]

    @property
    def encoders(self) -> Mapping[str, Encoder]:
        return {"encoder": self.encoder}
