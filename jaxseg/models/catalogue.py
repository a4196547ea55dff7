"""The one table of named models: what each is made of, and how it trains by default."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import flax.linen as nn

from jaxseg.decoders import ClassHead, LateralDecoder, LightDecoder, ReconstructionHead, UNetDecoder
from jaxseg.encoders import ENCODERS, MCO, Encoder, Plain, ResNet
from jaxseg.errors import JaxsegError, unknown
from jaxseg.pretrained import SOURCES

TaskName = Literal["segmentation", "reconstruction", "classification"]
DEFAULT = "unet_light"


@dataclass(frozen=True)
class Part:
    """One encoder of a model."""

    name: str
    make: Callable[..., Encoder]
    scale: float = 1.0  # of the model's input size


@dataclass(frozen=True)
class Entry:
    task: TaskName
    parts: tuple[Part, ...]
    top: Callable[..., nn.Module]  # the decoder or head
    recipe: Mapping[str, Any] = field(repr=False)  # defaults of `jaxseg.Config`
    channels: int = 3
    planned: bool = False  # whether the data and the time allowed overrule the recipe's size and frozen stages


_PAPER_A = {
    "size": 256,
    "epochs": 100,
    "batch_size": 4,
    "learning_rate": 1e-4,
    "beta2": 0.999,
    "weights": "none",
    "frozen": 0,
}
_PAPER_B = _PAPER_A | {"size": 100, "epochs": 20, "batch_size": 2}
_PROBE = _PAPER_B | {"size": 224, "batch_size": 16, "weights": "imagenet", "frozen": "all"}
_LIGHT = {
    "size": 128,
    "minutes": 5.0,
    "batch_size": 8,
    "learning_rate": 5e-3,
    "beta2": 0.97,
    "weights": "imagenet",
    "frozen": 0,
    "warmup": 50,
    "decay": 0.5,
    "loss": ("cross_entropy", "dice", "image_dice"),
    "augment": 1.0,
    "foreground": 0.7,
    "per_scan": True,
    "tune": ("flips", "threshold", "largest"),
}
_DSC_HEAD = partial(ReconstructionHead, (120, 500, 500))


def register_encoder(name: str, encoder: Callable[..., Encoder]) -> None:
    """Add `unet_NAME`, `ae_NAME` and `clf_NAME`, made with `encoder(dtype=..., frozen=...)`.

    Register it again before loading such a run: a model file names its encoder and holds no code.
    """
    if ENCODERS.get(name, encoder) is not encoder or (name not in ENCODERS and f"unet_{name}" in catalogue()):
        raise JaxsegError(f"The encoder name {name!r} is taken. Choose another.")
    ENCODERS[name] = encoder


def entry(name: str | None) -> Entry:
    entries, name = catalogue(), name or DEFAULT
    if name not in entries:
        raise unknown("model", name, entries)
    return entries[name]


def catalogue() -> dict[str, Entry]:
    parts = {name: (Part(name, make),) for name, make in ENCODERS.items()}
    dsc = (Part("mco", MCO), *parts["vgg19"])
    dic = (Part("mco", MCO, scale=150 / 200), *parts["vgg19"])

    short_resnet = Part("resnet18", partial(ResNet, blocks=(2, 2, 2)))

    def start(name: str) -> dict[str, Any]:
        return {"weights": "imagenet"} if name in SOURCES else {"weights": "none", "frozen": 0}

    return {
        DEFAULT: Entry("segmentation", (short_resnet,), LightDecoder, _LIGHT, planned=True),
        **{f"unet_{name}": Entry("segmentation", parts[name], UNetDecoder, _PAPER_A | start(name)) for name in parts},
        "unet_vgg16": Entry(
            "segmentation",
            parts["vgg16"],
            LateralDecoder,
            _PAPER_A | {"weights": "imagenet", "frozen": "all"},
        ),
        **{f"unet_{convs}x{blocks}": _plain_unet(convs, blocks) for convs in (1, 2) for blocks in (4, 5)},
        "unet_original": _plain_unet(2, 4, width=64, original=True),
        "dsc": Entry("reconstruction", dsc, _DSC_HEAD, _PAPER_B),
        "dic": Entry("reconstruction", dic, partial(ReconstructionHead, (500, 500)), _PAPER_B | {"size": 200}),
        **{
            f"ae_{name}": Entry("reconstruction", parts[name], _DSC_HEAD, _PAPER_B | {"learning_rate": 1e-5})
            for name in parts
        },
        "clf_dsc": Entry("classification", dsc, ClassHead, _PROBE | {"size": 100}),
        "clf_dic": Entry("classification", dic, ClassHead, _PROBE | {"size": 200}),
        **{f"clf_{name}": Entry("classification", parts[name], ClassHead, _PROBE | start(name)) for name in parts},
    }


def _plain_unet(convs: int, blocks: int, width: int = 16, original: bool = False) -> Entry:
    down = Part("plain", partial(Plain, tuple(width << level for level in range(blocks + 1)), convs))
    up = partial(UNetDecoder, width=width, convs=convs, norm=False, original=original)
    return Entry("segmentation", (down,), up, _PAPER_A, channels=1)
