"""The settings that are chosen by looking at the training cases and the time allowed."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import jax
import numpy as np

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import widest_case
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import AXES
from jaxseg.planning.brightness import worth_scaling
from jaxseg.planning.budget import laptop_minutes
from jaxseg.planning.ct import outer_window
from jaxseg.planning.fields import Fields
from jaxseg.planning.fingerprint import Fingerprint
from jaxseg.planning.recipes import earlier_run, preset_for
from jaxseg.run_folder import Run

WINDOW = 256  # the network's input, where a whole scan would be too large for one


# From this many minutes of a laptop on: the crop, and in 3D also the network's width and the batch.
_CROPS = {0: 96, 15: 128, 120: 192}
_NETWORKS_3D = {0: (40, 16, 2), 20: (48, 16, 2), 60: (64, 24, 2), 500: (96, 32, 2), 5000: (128, 32, 4)}
_WIDTH_IN_CROP_3D, _LEAST_WIDTH_3D, _MOST_CROPS_IN_VOLUME, _NEARLY_NATIVE = 0.15, 2.5, 100, 0.8
_WIDTH_IN_CROP, _MOST_CROPS_ACROSS = 0.1, 2  # a typical structure's width, unless that leaves too little around it
_MINUTES_A_SCAN, _LEAST_STRENGTH = 0.3, 0.4  # from the first on, 3D augmentation has its full strength
_LEAST_WIDTH = 4  # pixels, for the thinnest label
_MOST_ENLARGEMENT, _LARGEST_ENLARGED = 1.5, 1024  # to give it those, since the network's finest level has a stride of 2
_LEAST_SIZE, _LARGEST_SIZE = 128, 4096
_STRIDE, _OWN_STRIDE = 16, 32  # of which the size is a multiple. The user's own module may halve it five times
_EPOCHS, _SHORTEST_EPOCH = 10, 50  # in steps: a pass over a small set is too few to learn anything
# Pretrained weights move slowly. A short run does better to leave the first stages alone, and take more steps.
_ENCODER_RATE, _FROZEN, _LONG_RUN_MINUTES = 0.2, 2, 15
_EPOCH_STEPS_PER_MINUTE = 100


def choose_settings(config: Config, dataset: Dataset, found: Fingerprint, fields: Fields) -> Config:
    """Fill in what the user and the recipe left open."""
    chosen: dict[str, Any] = {}
    named = preset_for(config)
    if named.spec.axes == 3 and config.augment is None:
        config = replace(config, augment=_strength_3d(laptop_minutes(config), len(dataset.part("train"))))
    if config.augment:
        chosen["flips"] = () if found.sided[1] else (AXES[1],)
    if named.recipe == "planned" or config.per_scan or "largest" in (config.tune or ()):
        chosen["stack_depth"] = 2 * found.stack_depth
    if named.recipe == "planned":
        minutes = laptop_minutes(config)
        if named.spec.axes == 3:
            chosen |= _input_3d(config, dataset, found, fields, minutes)
        else:
            chosen |= _input(config, found, fields, minutes) | _fine_tuning(config, dataset, minutes)
        chosen |= _epochs(config, dataset, minutes) | {"window": _ct_window(config, dataset, found)}
        chosen["per_scan"] = any(one.dtype != "uint8" for one in dataset.summaries) or worth_scaling(found.brightness)
    left_open = [name for name in chosen if getattr(config, name) is None or (name == "patches" and not config.size)]
    return replace(config, **{name: getattr(config, name) or chosen[name] for name in left_open})


def _input(config: Config, found: Fingerprint, fields: Fields, minutes: float) -> dict[str, Any]:
    """The crop that the time can pay for, and a size at which it shows each structure with what lies around it."""
    crop, shares = _affordable(_CROPS, minutes), _widths_in_field(found, fields)
    for_context = min(_WIDTH_IN_CROP / geometric_mean(shares), _MOST_CROPS_ACROSS) * crop
    native = fields.typical / fields.pixel
    for_thinnest = min(_LEAST_WIDTH / min(shares), max(native, min(_MOST_ENLARGEMENT * native, _LARGEST_ENLARGED)))
    size = max(min(for_context, native), for_thinnest, _LEAST_SIZE) * fields.wide / fields.typical
    chosen: dict[str, Any] = {}
    if source := earlier_run(config):
        earlier = model_file.read(source)[0].preprocessing.grid
        size = _size_as(earlier, fields)
        if not earlier.adaptive:
            spacing = earlier.spacing[-1] if earlier.basis == "spacing" and earlier.spacing else None
            size, chosen = earlier.field, {"patches": earlier.basis == "pixel", "spacing": spacing}
    elif config.patches or config.spacing:
        size = WINDOW
    if size > _LARGEST_SIZE:
        size, chosen = WINDOW, {"patches": True}
    stride = _OWN_STRIDE if "model" in (config.own or ()) else _STRIDE
    size = stride * math.ceil(round(size) / stride)
    return chosen | {"size": size, "crop": min(crop, config.size or size) if config.augment else None}


def _input_3d(config: Config, dataset: Dataset, found: Fingerprint, fields: Fields, minutes: float) -> dict[str, Any]:
    """The same for volumes, which are never enlarged, and are reduced until training can cover them."""
    crop, width, batch_size = _affordable(_NETWORKS_3D, minutes)
    crop, shares, side = config.crop or crop, _widths_in_field(found, fields), fields.typical / fields.pixel
    zoom = max(_WIDTH_IN_CROP_3D * crop / geometric_mean(shares), _LEAST_WIDTH_3D / min(shares)) / side
    voxels = median(math.prod(summary.shape) for summary in dataset.summaries)
    zoom = min(zoom, (_MOST_CROPS_IN_VOLUME * crop**3 / voxels) ** (1 / 3))
    size = fields.native * (1 if zoom > _NEARLY_NATIVE or config.patches else zoom)
    if source := earlier_run(config):
        size = _size_as(model_file.read(source)[0].preprocessing.grid, fields)
    elif config.spacing and fields.basis == "spacing":
        size = fields.wide / config.spacing
    batch_size = jax.process_count() * math.ceil(batch_size / jax.process_count())
    return {"size": math.ceil(size - 1e-6), "crop": crop, "width": width, "batch_size": batch_size, "frozen": 0}


def _strength_3d(minutes: float, scans: int) -> float:
    """Strong augmentation slows a short run down, and pays only where each scan is met many times."""
    return round(float(np.clip(math.sqrt(minutes / scans / _MINUTES_A_SCAN), _LEAST_STRENGTH, 1)), 1)


def _affordable[Choice](from_minutes: dict[int, Choice], minutes: float) -> Choice:
    return from_minutes[max(least for least in from_minutes if least <= minutes)]


def _size_as(earlier: Grid, fields: Fields) -> float:
    """The size that shows structures at the scale at which an earlier run's weights know them."""
    return fields.wide / earlier.spacing[-1] if earlier.spacing and fields.basis == "spacing" else earlier.field


def _widths_in_field(found: Fingerprint, fields: Fields) -> list[float]:
    """Of each label, as a share of a typical field of view."""
    trial = fields.grid(_LARGEST_SIZE, WINDOW)
    return [
        median(one.width * trial.scales(one.geometry)[0].zoom for one in structures) / trial.field
        for structures in found.structures.values()
    ] or [1.0]


def _ct_window(config: Config, dataset: Dataset, found: Fingerprint) -> tuple[float, float] | None:
    """An earlier run's inner windows mean the same only within its outer one."""
    if (source := earlier_run(config)) and (earlier := model_file.read(source)[0]).spec.windows:
        rule = earlier.preprocessing.scalings[earlier.spec.windows[0].channel]
        return (rule.low + rule.high) / 2, rule.high - rule.low
    return outer_window(dataset, found)


def _fine_tuning(config: Config, dataset: Dataset, minutes: float) -> dict[str, Any]:
    if config.weights == "none" or "model" in (config.own or ()):
        return {"frozen": 0}
    short = minutes < _LONG_RUN_MINUTES
    mixed = widest_case(dataset.summaries).channels > 3  # a stem made for RGB must learn to tell more channels apart
    encoder_rate = None if "optimizer" in (config.own or ()) else _ENCODER_RATE
    stages = len(preset_for(config).spec.encoders[0].encoder().strides)
    chosen = {"frozen": min(_FROZEN, stages) if short and not mixed else 0, "encoder_rate": encoder_rate}
    begun = config.resume and Run(Path(str(config.out))).started  # and so has its optimiser's state
    return chosen | ({"muon": True} if encoder_rate and not begun else {})


def _epochs(config: Config, dataset: Dataset, minutes: float) -> dict[str, int]:
    """A few, so that validating and saving take little of the time."""
    if config.minutes:
        return {"epoch_steps": int(np.clip(round(_EPOCH_STEPS_PER_MINUTE * minutes, -1), _SHORTEST_EPOCH, 2000))}
    pairs = zip(dataset.summaries, dataset.records, strict=True)
    slices = sum(summary.shape[0] for summary, record in pairs if record.split == "train")
    if config.steps or slices < _SHORTEST_EPOCH * (config.batch_size or 1):
        return {"epoch_steps": max((config.steps or 0) // _EPOCHS, _SHORTEST_EPOCH)}
    return {}
