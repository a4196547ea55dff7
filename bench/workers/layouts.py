"""What every worker shares: the table that the peers build their models from, and synthetic batches."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bench.workers.protocol import Job

LATERAL_WIDTHS, TOP_DOWN_WIDTHS = (32, 64, 128, 256), (96, 128, 128)  # finest level first
LIGHT_WIDTHS = (32, 48, 64)  # finest level first
WIDTHS_3D = (16, 32, 64, 128)
MCO_WIDTHS = (32, 64, 128, 256)
CLASSES = 2
LEARNING_RATE, BETAS, EPSILON = 1e-4, (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Plain:
    """An encoder of 3x3 convolutions between max pools."""

    widths: tuple[int, ...]
    convs: tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    top: Literal["unet", "lateral", "light", "3d", "reconstruction", "classes"]
    encoder: Plain | str  # a name is looked up in timm or keras.applications
    frozen: bool = False
    channels: int = 3
    # Of a U-Net decoder; see jaxseg.decoders.UNetDecoder.
    width: int = 16
    convs: int = 2
    norm: bool = True
    original: bool = False
    # Of the dense heads.
    hidden: tuple[int, ...] = (120, 500, 500)
    mco: float | None = None  # the side of an MCO branch's input, as a share of the image's

    @property
    def segments(self) -> bool:
        return self.top not in ("reconstruction", "classes")

    @property
    def multiple(self) -> int:
        """What a segmenter's input is padded to a multiple of: the deepest stride that it uses."""
        if self.top == "lateral":
            return 2 ** (len(LATERAL_WIDTHS) - 1)
        if self.top == "light":
            return 2 ** (len(LIGHT_WIDTHS) + 1)
        return 2 ** (len(self.encoder.widths) - 1) if isinstance(self.encoder, Plain) else 32


def _plain_unet(convs: int, blocks: int, width: int = 16, original: bool = False) -> Layout:
    down = Plain(tuple(width << level for level in range(blocks + 1)), (convs,) * (blocks + 1))
    return Layout("unet", down, channels=1, width=width, convs=convs, norm=False, original=original)


_VGG16, _VGG19 = (Plain((64, 128, 256, 512, 512), (2, 2, deep, deep, deep)) for deep in (3, 4))
_LOOKED_UP = "resnet18 resnet34 resnet50 densenet121 xception efficientnet_b0 efficientnet_b7 convnext_tiny"
_ENCODERS: dict[str, Plain | str] = {"vgg16": _VGG16, "vgg19": _VGG19} | {name: name for name in _LOOKED_UP.split()}
LAYOUTS = {
    **{f"unet_{name}": Layout("unet", encoder) for name, encoder in _ENCODERS.items()},
    **{f"ae_{name}": Layout("reconstruction", encoder) for name, encoder in _ENCODERS.items()},
    **{f"clf_{name}": Layout("classes", encoder, frozen=True) for name, encoder in _ENCODERS.items()},
    **{f"unet_{convs}x{blocks}": _plain_unet(convs, blocks) for convs in (1, 2) for blocks in (4, 5)},
    "unet_original": _plain_unet(2, 4, width=64, original=True),
    "unet_vgg16": Layout("lateral", _VGG16, frozen=True),
    "unet_light": Layout("light", "resnet18"),
    "unet_3d": Layout("3d", "volumetric", channels=1),
    "dsc": Layout("reconstruction", _VGG19, mco=1),
    "dic": Layout("reconstruction", _VGG19, mco=0.75, hidden=(500, 500)),
    "clf_dsc": Layout("classes", _VGG19, frozen=True, mco=1),
    "clf_dic": Layout("classes", _VGG19, frozen=True, mco=0.75),
}


def synthetic_batches(job: Job, channels: int, segments: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Float32 images (N, *shape, C) with uint8 targets: masks (N, *shape) for a segmenter, or else classes (N,)."""
    images = np.random.default_rng(0).random((job.steps, job.batch, *job.shape, channels), np.float32)
    targets = images[..., 0] > 0.9 if segments else np.arange(job.images).reshape(job.steps, -1) % CLASSES
    return list(zip(images, targets.astype(np.uint8), strict=True))
