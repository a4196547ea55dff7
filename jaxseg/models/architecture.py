"""A named model with its settings: plain data, from which the Flax module is built."""

from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxseg.encoders import VGG, Encoder
from jaxseg.errors import JaxsegError
from jaxseg.models.base import Model, Variables
from jaxseg.models.catalogue import Entry, Part, catalogue, entry
from jaxseg.models.fusion import Branch, Fusion
from jaxseg.models.segmenter import Segmenter
from jaxseg.pretrained import SOURCES, Normalisation

Frozen = int | Literal["all"]


@dataclass(frozen=True)
class Architecture:
    name: str
    classes: int
    channels: int
    size: int
    frozen: Frozen
    normalisations: dict[str, Normalisation] = field(default_factory=dict)  # by encoder, as its weights ask

    @classmethod
    def of(
        cls,
        name: str,
        *,
        classes: int = 2,
        channels: int | None = None,
        size: int | None = None,
        frozen: Frozen | None = None,
    ) -> "Architecture":
        """Fill in the named model's defaults."""
        named = entry(name)
        # Networks made for RGB see grey repeated, and so keep their published shapes and weights.
        channels = named.channels if channels in (None, 1) else channels
        frozen = named.recipe["frozen"] if frozen is None else frozen
        return cls(name, classes, channels or named.channels, size or named.recipe["size"], frozen)

    @property
    def entry(self) -> Entry:
        return entry(self.name)

    @property
    def outputs(self) -> int:
        """A segmenter's logits at each pixel: two classes need only one."""
        return 1 if self.classes == 2 else self.classes

    def build(self, dtype: DTypeLike = jnp.float32) -> Model:
        task, parts, top = self.entry.task, self.entry.parts, self.entry.top
        if task != "reconstruction" and self.classes < 2:
            raise JaxsegError(f"{self.name} needs at least 2 classes, not {self.classes}.")
        if task == "segmentation":
            decoder = top(outputs=self.outputs, dtype=dtype)
            return Segmenter(self._encoder(parts[0], dtype), decoder, self._normalisation(parts[0]))
        branches = tuple(self._branch(part, dtype) for part in parts)
        smallest = min(branch.size for branch in branches)
        target = (smallest, smallest, self.channels) if task == "reconstruction" else self.classes
        return Fusion(branches, top(target, dtype=dtype))

    @property
    def blank(self) -> np.ndarray:
        """A batch of one black image."""
        return np.zeros((1, self.size, self.size, self.channels), np.float32)

    def shapes(self) -> Variables:
        """The variables' shapes and dtypes, found without computing anything."""
        return jax.eval_shape(lambda: self.build().init(jax.random.key(0), jnp.asarray(self.blank)))

    def counts(self) -> dict[str, int]:
        """As Keras counts: "parameters" includes batch-norm statistics, "trainable" does not."""
        shapes = self.shapes()
        return {"parameters": count(shapes), "trainable": count(self.build().partition(shapes)[0]["params"])}

    def _encoder(self, part: Part, dtype: DTypeLike) -> Encoder:
        return part.make(dtype=dtype, frozen=len(part.make().strides) if self.frozen == "all" else self.frozen)

    def _branch(self, part: Part, dtype: DTypeLike) -> Branch:
        encoder, size = self._encoder(part, dtype), round(self.size * part.scale)
        pool = isinstance(encoder, VGG)
        if size < (least := encoder.strides[-1] << pool):
            raise JaxsegError(f"{self.name} needs a size of at least {round(least / part.scale)}, not {self.size}.")
        return Branch(part.name, encoder, size, self._normalisation(part), pool)

    def _normalisation(self, part: Part) -> Normalisation:
        if part.name in self.normalisations:
            return self.normalisations[part.name]
        if part.name in SOURCES and self.channels == 3:
            return SOURCES[part.name].normalisation
        return Normalisation((0.0,) * self.channels, (1.0,) * self.channels)


def count(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def create_model(name: str, *, dtype: DTypeLike = jnp.float32, **settings: Any) -> Model:
    """A named model as a Flax module, without variables. `init_model` gives both.

    Args:
        name: one of `list_models()`.
        dtype: of the computation. Parameters are float32.
        **settings: `classes` (background included; two give one logit), `channels`, `frozen` (leading
            encoder stages, or "all") and, for the dense heads, `size`.

    >>> model = create_model("unet_resnet18", classes=3)
    >>> jax.eval_shape(model.init_with_output, jax.random.key(0), jnp.ones((1, 50, 70, 3)))[0].shape
    (1, 50, 70, 3)
    """
    return Architecture.of(name, **settings).build(dtype)


def list_models() -> list[dict[str, Any]]:
    """The name, task, parameters and trainable parameters of every model at its defaults."""
    return [{"name": name, "task": named.task, **Architecture.of(name).counts()} for name, named in catalogue().items()]
