"""The named models: presets of a `ModelSpec`, each with its first weights and the name of its recipe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxseg.decoders import DECODERS
from jaxseg.encoders import ENCODERS, Encoder
from jaxseg.errors import JaxsegError, unknown
from jaxseg.files import write_csv
from jaxseg.model_counts import TABLE, stored_counts
from jaxseg.models.base import Model
from jaxseg.models.spec import RESERVED_DECODERS, RESERVED_ENCODERS, Component, Frozen, ModelSpec
from jaxseg.pretrained import SOURCES

DEFAULT, DEFAULT_3D = "unet_light", "unet_3d"
Recipe = Literal["planned", "paper_a", "paper_b", "baseline", "probe"]

_DSC_HEAD, _CLASS_HEAD = Component("image", {"hidden": [120, 500, 500]}), Component("classes")


@dataclass(frozen=True)
class Preset:
    spec: ModelSpec
    recipe: Recipe
    pretrained: bool = True  # whether it starts from ImageNet weights, if its encoder has any
    fixed_input: bool = True  # whether every scan is resized to the input, as the papers do

    @property
    def weights(self) -> str:
        return "imagenet" if self.pretrained and any(part.name in SOURCES for part in self.spec.encoders) else "none"


def preset(name: str | None, encoder: str | None = None, decoder: str | None = None) -> Preset:
    """A named model, with another `encoder` or `decoder` if one is given."""
    presets, name = catalogue(), name or DEFAULT
    if name not in presets:
        raise unknown("model", name, presets)
    named = presets[name]
    if not (encoder or decoder):
        return named
    if named.spec.task != "segmentation":
        raise JaxsegError(f"--encoder and --decoder are for segmentation, and {name} takes whole images.")
    if named.spec.axes == 3:
        raise JaxsegError(f"--encoder and --decoder name 2D networks, and {name} is 3D. Leave out --model.")
    for kind, part, table in (("encoder", encoder, ENCODERS), ("decoder", decoder, DECODERS)):
        if part and part not in table:
            raise unknown(kind, part, table)
    spec = replace(named.spec, decoder=Component(decoder)) if decoder else named.spec
    spec = replace(spec, encoders=(Component(encoder),)) if encoder else spec
    return replace(named, spec=spec, fixed_input=False)


def catalogue() -> dict[str, Preset]:
    alone = {name: (Component(name),) for name in ENCODERS}
    dsc, dic = (Component("mco"), *alone["vgg19"]), (Component("mco", scale=150 / 200), *alone["vgg19"])
    short_resnet = (Component("resnet18", {"blocks": [2, 2, 2]}),)

    def segmenter(name: str, encoders: tuple[Component, ...], decoder: Component, **settings: Any) -> ModelSpec:
        return ModelSpec(name, "segmentation", encoders, decoder, **settings)

    def plain_unet(name: str, convs: int, blocks: int, width: int = 16, original: bool = False) -> Preset:
        down = Component("plain", {"widths": [width << level for level in range(blocks + 1)], "convs": convs})
        up = Component("unet", {"width": width, "convs": convs, "norm": False, "original": original})
        return Preset(segmenter(name, (down,), up, channels=1), "paper_a")

    def autoencoder(name: str, encoders: tuple[Component, ...], head: Component, size: int, recipe: Recipe) -> Preset:
        return Preset(ModelSpec(name, "reconstruction", encoders, head, size=size), recipe, pretrained=False)

    def classifier(name: str, encoders: tuple[Component, ...], size: int) -> Preset:
        frozen: Frozen = "all" if encoders[-1].name in SOURCES else 0
        return Preset(ModelSpec(name, "classification", encoders, _CLASS_HEAD, 2, size=size, frozen=frozen), "probe")

    presets = [
        Preset(segmenter(DEFAULT, short_resnet, Component("light"), size=128), "planned", fixed_input=False),
        Preset(
            segmenter(DEFAULT_3D, (Component("volumetric"),), Component("additive"), channels=1, size=48, axes=3),
            "planned",
            fixed_input=False,
        ),
        *(
            Preset(segmenter(f"unet_{name}", encoders, Component("unet")), "paper_a", fixed_input=False)
            for name, encoders in alone.items()
        ),
        Preset(segmenter("unet_vgg16", alone["vgg16"], Component("lateral"), frozen="all"), "paper_a"),
        *(plain_unet(f"unet_{convs}x{blocks}", convs, blocks) for convs in (1, 2) for blocks in (4, 5)),
        plain_unet("unet_original", 2, 4, width=64, original=True),
        autoencoder("dsc", dsc, _DSC_HEAD, 100, "paper_b"),
        autoencoder("dic", dic, Component("image", {"hidden": [500, 500]}), 200, "paper_b"),
        *(autoencoder(f"ae_{name}", encoders, _DSC_HEAD, 100, "baseline") for name, encoders in alone.items()),
        classifier("clf_dsc", dsc, 100),
        classifier("clf_dic", dic, 200),
        *(classifier(f"clf_{name}", encoders, 224) for name, encoders in alone.items()),
    ]
    return {one.spec.name: one for one in presets}


def adapted(
    spec: ModelSpec,
    *,
    classes: int = 2,
    channels: int | None = None,
    size: int | None = None,
    frozen: Frozen | None = None,
) -> ModelSpec:
    """A preset with some of its defaults replaced."""
    if spec.task != "reconstruction" and classes < 2:
        raise JaxsegError(f"{spec.name} needs at least 2 classes, not {classes}.")
    return replace(
        spec,
        outputs=1 if (spec.task, classes) == ("segmentation", 2) else classes,
        # Networks made for RGB see grey repeated, and so keep their published shapes and weights.
        channels=channels if channels and channels > 1 else spec.channels,
        size=size or spec.size,
        frozen=spec.frozen if frozen is None else frozen,
    )


def model_spec(name: str, *, encoder: str | None = None, decoder: str | None = None, **settings: Any) -> ModelSpec:
    """See `create_model`."""
    return adapted(preset(name, encoder, decoder).spec, **settings)


def create_model(name: str = DEFAULT, *, dtype: DTypeLike = jnp.float32, **settings: Any) -> Model:
    """A named model as a Flax module, without variables. `init_model` gives both.

    Args:
        name: one of `list_models()`.
        dtype: of the computation. Parameters are float32.
        **settings: `classes` (background included; two give one logit), `channels`, `frozen` (leading
            encoder stages, or "all"), another `encoder` or `decoder` by name and, for the dense heads, `size`.

    >>> import jax
    >>> model = create_model("unet_resnet18", classes=3)
    >>> jax.eval_shape(model.init_with_output, jax.random.key(0), jnp.ones((1, 50, 70, 3)))[0].shape
    (1, 50, 70, 3)
    """
    return model_spec(name, **settings).build(dtype)


def list_models() -> list[dict[str, Any]]:
    """The name, task, parameters and trainable parameters of every model at its defaults."""
    stored = {row["name"]: row for row in stored_counts()}
    return [stored.get(name) or _counted(named.spec) for name, named in catalogue().items()]


def store_counts(path: Path = TABLE) -> None:
    """Count every model anew. Run it when a built-in one is added or changed."""
    write_csv(path, (_counted(named.spec) for named in catalogue().values()))


def _counted(spec: ModelSpec) -> dict[str, Any]:
    return {"name": spec.name, "task": spec.task, **spec.counts()}


def register_encoder(name: str, encoder: Callable[..., Encoder]) -> None:
    """Allow `encoder=name`, and add `unet_NAME`, `ae_NAME` and `clf_NAME`. It is made as `encoder(dtype=, frozen=)`.

    Register it again before loading such a run: a model file names its encoder and holds no code.
    """
    taken = name in RESERVED_ENCODERS or (name not in ENCODERS and f"unet_{name}" in catalogue())
    _register("encoder", ENCODERS, name, encoder, taken)


def register_decoder(name: str, decoder: Callable[..., nn.Module]) -> None:
    """Allow `decoder=name`. It is made as `decoder(outputs=, dtype=)`, and called as `Segmenter` describes."""
    _register("decoder", DECODERS, name, decoder, name in RESERVED_DECODERS)


def _register(kind: str, table: dict[str, Any], name: str, part: Callable[..., Any], taken: bool) -> None:
    def origin(made: Any) -> Any:  # a notebook cell that is run again defines its class anew
        return (made.__module__, made.__qualname__) if isinstance(made, type) else made

    if taken or origin(table.get(name, part)) != origin(part):
        raise JaxsegError(f"The {kind} name {name!r} is taken. Choose another.")
    table[name] = part
