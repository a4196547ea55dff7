"""What every network has in common: encoders that may be frozen, and something on top."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import chex
import flax.linen as nn
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from jaxseg.encoders import Encoder
from jaxseg.encoders.base import Stride, layout
from jaxseg.errors import JaxsegError, saying
from jaxseg.pretrained import Normalisation

Variables = dict[str, Any]
Features = Mapping[Stride, Array]


class Model(nn.Module):
    """Images (N, H, W, C), scaled to about [0, 1] -> float32 logits."""

    if TYPE_CHECKING:
        apply: ClassVar[Callable[..., Any]]  # what it returns depends on its `method` and `mutable`

    def __call__(self, images: Array, *, train: bool = False, features: Features | None = None) -> Array:
        """`features`, if given, stand in for `encode(images)`."""
        features = self.encode(images, train=train) if features is None else features
        return self.decode(features, images.shape[1:-1], train=train).astype(jnp.float32)

    def encode(self, images: Array, *, train: bool = False) -> Features:
        """The encoders' outputs that `decode` needs."""
        raise NotImplementedError

    def decode(self, features: Features, size: tuple[int, ...], *, train: bool = False) -> Array:
        raise NotImplementedError

    @property
    def encoders(self) -> Mapping[str, Encoder]:
        """Each encoder, by the name its variables lie under."""
        raise NotImplementedError

    @property
    def encoders_frozen(self) -> bool:
        return {encoder.frozen == len(encoder.strides) for encoder in self.encoders.values()} == {True}

    @nn.nowrap
    def partition(self, variables: Variables) -> tuple[Variables, Variables]:
        """Split variables into those that training changes and those of frozen stages."""
        stages = {
            (name, f"stage{index + 1}") for name, encoder in self.encoders.items() for index in range(encoder.frozen)
        }
        flat = flatten_dict(variables)
        frozen = {path: value for path, value in flat.items() if path[1:3] in stages}
        return unflatten_dict({path: flat[path] for path in flat if path not in frozen}), unflatten_dict(frozen)


def merge(*parts: Variables) -> Variables:
    """Undo `Model.partition`. Where parts overlap, the last wins."""
    return unflatten_dict({path: value for part in parts for path, value in flatten_dict(part).items()})


def normalise(images: Array, normalisation: Normalisation | None, axes: int = 2) -> Array:
    """Check a batch and scale it for an encoder. Grey is repeated to as many channels as that takes."""
    chex.assert_rank(images, axes + 2, **saying(f"Images are {layout(axes)}, not {images.shape}."))
    if normalisation is None:
        return images
    found, expected = images.shape[-1], len(normalisation.mean)
    if found not in (1, expected):
        raise JaxsegError(f"The model takes {expected} channels, not {found}. Create it with channels={found}.")
    return normalisation(images)
