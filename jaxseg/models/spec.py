"""A network as plain data: what a model file stores, and from which the Flax module is built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxseg.decoders import DECODERS, AdditiveDecoder, ClassHead, ReconstructionHead
from jaxseg.encoders import ENCODERS, MCO, VGG, Encoder, Plain, Volumetric
from jaxseg.errors import JaxsegError, unknown
from jaxseg.models.base import Model, Variables
from jaxseg.models.fusion import Branch, Fusion
from jaxseg.models.own import as_model
from jaxseg.models.segmenter import Segmenter, Window
from jaxseg.pretrained import SOURCES, Normalisation

Frozen = int | Literal["all"]
TaskName = Literal["segmentation", "reconstruction", "classification"]

# These serve only their own models: the papers', and unet_3d.
RESERVED_ENCODERS: dict[str, Callable[..., Encoder]] = {"plain": Plain, "mco": MCO, "volumetric": Volumetric}
RESERVED_DECODERS: dict[str, Callable[..., nn.Module]] = {"additive": AdditiveDecoder}


@dataclass(frozen=True)
class Component:
    """An encoder or a decoder by name, with the options of its class."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    scale: float = 1.0  # of a fused encoder's input, as a share of the model's

    def make(self, kind: str, table: Mapping[str, Callable[..., Any]], **arguments: Any) -> Any:
        if self.name not in table:
            raise JaxsegError(f"{unknown(kind, self.name, table)} For your own, call jaxseg.register_{kind} first.")
        options = {name: _hashable(value) for name, value in self.options.items()}
        return table[self.name](**options, **arguments)

    def encoder(self, **arguments: Any) -> Encoder:
        return self.make("encoder", ENCODERS | RESERVED_ENCODERS, **arguments)


@dataclass(frozen=True)
class ModelSpec:
    """Without `encoders` it describes the user's own module, which must then be given wherever it is built."""

    name: str  # of the preset that it began as, or of that module's class
    task: TaskName
    encoders: tuple[Component, ...]
    decoder: Component  # or the head
    outputs: int = 1  # logits for each pixel, or a classifier's for each image
    channels: int = 3  # that the encoder takes, those of `windows` included
    size: int = 256
    frozen: Frozen = 0
    axes: Literal[2, 3] = 2
    normalisations: dict[str, Normalisation] = field(default_factory=dict)  # by encoder, as its weights ask
    windows: tuple[Window, ...] = ()
    centred: bool = False  # whether an autoencoder's head holds the mean features of its training images

    def build(self, dtype: DTypeLike = jnp.float32, own: nn.Module | None = None) -> Model:
        if own is not None:
            return as_model(own)
        if not self.encoders:
            raise JaxsegError(
                f"The model is your own {self.name}, and a model file holds no code. "
                f"Open it in Python with jaxseg.load(run, model={self.name}(...))."
            )
        if self.task == "segmentation":
            (part,) = self.encoders
            decoder = self.decoder.make("decoder", DECODERS | RESERVED_DECODERS, outputs=self.outputs, dtype=dtype)
            return Segmenter(self._encoder(part, dtype), decoder, self._normalisation(part), self.windows)
        branches = tuple(self._branch(part, dtype) for part in self.encoders)
        if self.task == "classification":
            return Fusion(branches, ClassHead(self.outputs, dtype=dtype))
        side = min(branch.size for branch in branches)
        hidden = tuple(self.decoder.options["hidden"])
        return Fusion(branches, ReconstructionHead(hidden, (side, side, self.channels), dtype, self.centred))

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of a batch of one."""
        return (1, *[self.size] * self.axes, self.channels - len(self.windows))

    def shapes(self, own: nn.Module | None = None) -> Variables:
        """The variables' shapes and dtypes, found without computing anything."""
        return jax.eval_shape(lambda: self.build(own=own).init(jax.random.key(0), jnp.zeros(self.input_shape)))

    def counts(self, own: nn.Module | None = None) -> dict[str, int]:
        """As Keras counts: "parameters" includes batch-norm statistics, "trainable" does not."""
        shapes = self.shapes(own)
        return {"parameters": count(shapes), "trainable": count(self.build(own=own).partition(shapes)[0]["params"])}

    def _encoder(self, part: Component, dtype: DTypeLike) -> Encoder:
        return part.encoder(dtype=dtype, frozen=len(part.encoder().strides) if self.frozen == "all" else self.frozen)

    def _branch(self, part: Component, dtype: DTypeLike) -> Branch:
        encoder, size = self._encoder(part, dtype), round(self.size * part.scale)
        pool = isinstance(encoder, VGG)
        if size < (least := encoder.strides[-1] << pool):
            raise JaxsegError(f"{self.name} needs a size of at least {round(least / part.scale)}, not {self.size}.")
        return Branch(part.name, encoder, size, self._normalisation(part), pool)

    def _normalisation(self, part: Component) -> Normalisation:
        if part.name in self.normalisations:
            return self.normalisations[part.name]
        if part.name in SOURCES and self.channels == 3:
            return SOURCES[part.name].normalisation
        return Normalisation((0.0,) * self.channels, (1.0,) * self.channels)


def _hashable(option: Any) -> Any:
    """JSON has only lists."""
    return tuple(map(_hashable, option)) if isinstance(option, list) else option


def count(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))
