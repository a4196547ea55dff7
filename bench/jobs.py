"""Which models the speed benchmark times, at what size, and for how many steps."""

import math

from bench.workers.protocol import Job
from jaxseg.models.catalogue import preset
from jaxseg.planning.recipes import RECIPES

REPRESENTATIVE = ("unet_light", "unet_3d", "unet_vgg16", "unet_2x4", "dsc")
# One model for each family of encoders, and one for each kind of head. The others differ in depth or in their head.
DISTINCT = (
    *REPRESENTATIVE,
    *("unet_resnet18", "unet_densenet121", "unet_xception", "unet_efficientnet_b7", "unet_convnext_tiny"),
    *("dic", "ae_resnet18", "clf_vgg16"),
)
# Each of these models meets every size and every batch, and each of the nine pairs is met once.
_UNTUNED_BATCHES = {"unet_vgg16": (16, 2, 1), "unet_resnet18": (1, 16, 2), "unet_2x4": (2, 1, 16)}
_UNTUNED_SIZES = ((100, 100), (240, 240), (512, 384))

_PLANNED_BATCHES = {2: 8, 3: 2}  # by the number of axes
_GPU_STEPS, _MOST_CPU_STEPS, _PIXELS_A_CALL = 32, 8, 2**19
_SLOW = {"dic", "unet_vgg19", "unet_original", "unet_densenet121", "unet_xception"}
_SLOW |= {"unet_resnet50", "unet_convnext_tiny", "unet_efficientnet_b7", "ae_efficientnet_b7"}


def named(model: str, gpu: bool, size: int | None = None, batch: int | None = None) -> Job:
    """By default, at the size and batch of the model's recipe."""
    defaults = preset(model)
    side = size or defaults.spec.size
    depth = side if defaults.spec.axes == 3 else 1
    batch = batch or RECIPES[defaults.recipe].get("batch_size", _PLANNED_BATCHES[defaults.spec.axes])
    steps = _steps(model, (depth, side, side), batch, gpu)
    return Job(model, side, side, batch, steps, cached=model == "unet_vgg16", depth=depth)


def untuned(gpu: bool) -> list[Job]:
    return [
        Job(model, *shape, batch, _steps(model, shape, batch, gpu))
        for model, batches in _UNTUNED_BATCHES.items()
        for shape, batch in zip(_UNTUNED_SIZES, batches, strict=True)
    ]


def _steps(model: str, shape: tuple[int, ...], batch: int, gpu: bool) -> int:
    """Enough for a call of a few seconds on two cores."""
    pixels = _PIXELS_A_CALL // (2 if model in _SLOW else 1)
    return _GPU_STEPS if gpu else max(1, min(pixels // (batch * math.prod(shape)), _MOST_CPU_STEPS))
