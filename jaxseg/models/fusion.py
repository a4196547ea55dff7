"""Paper B's network: several encoders see one image, each at its own size, and one head joins them."""

from collections.abc import Mapping
from dataclasses import dataclass

import flax.linen as nn
import jax
from jax import Array

from jaxseg.decoders.dense import fuse
from jaxseg.encoders import Encoder
from jaxseg.models.base import Features, Model, normalise
from jaxseg.ops import max_pool
from jaxseg.pretrained import Normalisation


@dataclass(frozen=True)
class Branch:
    name: str
    encoder: Encoder
    size: int
    normalisation: Normalisation | None = None
    pool: bool = False  # VGG's pyramid stops short of its last max pool


class Fusion(Model):
    """Images (N, H, W, C) -> `head(the deepest map of each branch)`."""

    branches: tuple[Branch, ...]
    head: nn.Module

    @nn.compact
    def encode(self, images: Array, *, train: bool = False) -> Features:
        maps = {}
        for index, branch in enumerate(self.branches):
            x = resize(normalise(images, branch.normalisation), branch.size)
            levels = branch.encoder.copy(name=branch.name)(x, train=train)
            maps[index] = max_pool(levels[max(levels)]) if branch.pool else levels[max(levels)]
        return maps

    def decode(self, features: Features, size: tuple[int, ...], *, train: bool = False) -> Array:
        return self.head([features[index] for index in sorted(features)], train=train)

    def embed(self, images: Array) -> Array:
        """The concatenated layer: (N, features)."""
        return fuse(list(self.encode(images).values()))

    @property
    def encoders(self) -> Mapping[str, Encoder]:
        return {branch.name: branch.encoder for branch in self.branches}


def resize(images: Array, size: int) -> Array:
    return jax.image.resize(images, (len(images), size, size, images.shape[3]), "linear")
