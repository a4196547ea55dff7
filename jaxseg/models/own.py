"""Any Flax module in the place of a model."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxseg.encoders import Encoder
from jaxseg.errors import JaxsegError
from jaxseg.models.base import Features, Model


class _Wrapped(Model):
    """Its variables are the module's own, under the module's own names."""

    module: nn.Module

    def setup(self) -> None:
        nn.share_scope(self, self.module)

    def __call__(self, images: Array, *, train: bool = False, features: Features | None = None) -> Array:
        return self.module(images, train=train).astype(jnp.float32)

    @property
    def encoders(self) -> Mapping[str, Encoder]:
        return {}


def require_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise JaxsegError(
            f"The model is {module!r}. Give a name, or an instance of a flax.linen.Module, such as MyModule()."
        )


def as_model(module: nn.Module) -> Model:
    return module if isinstance(module, Model) else _Wrapped(module)


def as_outputs(logits: Array, outputs: int) -> Array:
    """A module may give the background a logit too, where one logit would do. Their difference says the same."""
    return logits[..., 1:] - logits[..., :1] if (logits.shape[-1], outputs) == (2, 1) else logits
