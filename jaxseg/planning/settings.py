"""The settings that are chosen by looking at the training cases and the time allowed."""

import math
from dataclasses import replace
from statistics import geometric_mean, median
from typing import Any

import jax
import numpy as np

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.preprocessing import is_ct, widest_case
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import AXES
from jaxseg.planning.brightness import worth_scaling
from jaxseg.planning.fields import Fields
from jaxseg.planning.fingerprint import Fingerprint
from jaxseg.planning.recipes import earlier_run, preset_for
from jaxseg.runtime import accelerator
from jaxseg.runtime.resources import cores

WINDOW = 256  # the network's input, where a whole scan would be too large for one

_CROPS = {0: 96, 15: 128, 120: 192}  # from this many minutes of two cores on
_ACCELERATOR_CORES = 64  # what a GPU is taken to be worth
_WIDTH_IN_CROP, _MOST_CROPS_ACROSS = 0.1, 2  # a typical structure's width, unless that leaves too little around it
_LEAST_WIDTH = 4  # pixels, for the thinnest label
_LEAST_SIZE, _LARGEST_SIZE = 128, 4096
_STRIDE, _OWN_STRIDE = 16, 32  # of which the size is a multiple. The user's own module may halve it five times
_EPOCHS, _SHORTEST_EPOCH = 10, 50  # in steps: a pass over a small set is too few to learn anything
# Pretrained weights move slowly. A short run does better to leave the first stages alone, and take more steps.
_ENCODER_RATE, _FROZEN, _LONG_RUN_MINUTES = 0.2, 2, 15
_NARROWEST_WINDOW = 400  # Hounsfield units: enough to show what surrounds a uniform organ


def choose_settings(config: Config, dataset: Dataset, found: Fingerprint, fields: Fields) -> Config:
    """Fill in what the user and the recipe left open."""
    chosen: dict[str, Any] = {}
    planned = preset_for(config).recipe == "planned"
    if config.augment:
        chosen["flips"] = () if found.sided[1] else (AXES[1],)
    if planned or config.per_scan or "largest" in (config.tune or ()):
        chosen["stack_depth"] = 2 * found.stack_depth
    if planned:
        chosen |= _input(config, found, fields) | _fine_tuning(config, dataset) | _epochs(config, dataset)
        chosen["window"] = _ct_window(dataset, found)
        chosen["per_scan"] = any(one.dtype != "uint8" for one in dataset.summaries) or worth_scaling(found.brightness)
    left_open = [name for name in chosen if getattr(config, name) is None or (name == "patches" and not config.size)]
    return replace(config, **{name: getattr(config, name) or chosen[name] for name in left_open})


def _input(config: Config, found: Fingerprint, fields: Fields) -> dict[str, Any]:
    """The crop that the time can pay for, and a size at which it shows each structure with what lies around it."""
    crop = max(side for minutes, side in _CROPS.items() if minutes <= _core_minutes(config))
    size = _wanted_size(crop, found, fields)
    chosen: dict[str, Any] = {}
    if source := earlier_run(config):  # its weights know structures at its own scale
        earlier = model_file.read(source)[0].preprocessing.grid
        size = fields.wide / earlier.spacing[-1] if earlier.spacing and fields.basis == "spacing" else earlier.field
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


def _wanted_size(crop: int, found: Fingerprint, fields: Fields) -> float:
    trial = fields.grid(_LARGEST_SIZE, WINDOW)
    shares = [  # each label's width, as a share of a typical field of view
        median(one.width * trial.scales(one.geometry)[0].zoom for one in structures) / trial.field
        for structures in found.structures.values()
    ] or [1.0]
    for_context = min(_WIDTH_IN_CROP / geometric_mean(shares), _MOST_CROPS_ACROSS) * crop
    wanted = max(for_context, _LEAST_WIDTH / min(shares))
    return max(min(wanted, fields.typical / fields.pixel), _LEAST_SIZE) * fields.wide / fields.typical


def _fine_tuning(config: Config, dataset: Dataset) -> dict[str, Any]:
    if config.weights == "none" or "model" in (config.own or ()):
        return {"frozen": 0}
    short = _core_minutes(config) < _LONG_RUN_MINUTES
    mixed = widest_case(dataset.summaries).channels > 3  # a stem made for RGB must learn to tell more channels apart
    encoder_rate = None if "optimizer" in (config.own or ()) else _ENCODER_RATE
    stages = len(preset_for(config).spec.encoders[0].encoder().strides)
    return {"frozen": min(_FROZEN, stages) if short and not mixed else 0, "encoder_rate": encoder_rate}


def _epochs(config: Config, dataset: Dataset) -> dict[str, int]:
    """A few, so that validating and saving take little of the time."""
    if config.minutes:
        return {"epoch_steps": int(np.clip(round(150 * _core_minutes(config), -1), _SHORTEST_EPOCH, 2000))}
    pairs = zip(dataset.summaries, dataset.records, strict=True)
    slices = sum(summary.shape[0] for summary, record in pairs if record.split == "train")
    if config.steps or slices < _SHORTEST_EPOCH * (config.batch_size or 1):
        return {"epoch_steps": max((config.steps or 0) // _EPOCHS, _SHORTEST_EPOCH)}
    return {}


def _ct_window(dataset: Dataset, found: Fingerprint) -> tuple[float, float] | None:
    """One window around the labelled tissue, the same for every scan."""
    channels = range(widest_case(dataset.summaries).channels)
    channel = next((index for index in channels if is_ct(dataset.summaries, index)), None)
    if channel is None or not found.structures:
        return None
    low, high = np.percentile(found.values(channel), (0.5, 99.5))
    return float(round((low + high) / 2, -1)), float(round(max(1.5 * (high - low), _NARROWEST_WINDOW), -1))


def _core_minutes(config: Config) -> float:
    """The time allowed, in minutes of two cores."""
    return (config.minutes or 0) * (_ACCELERATOR_CORES if accelerator.present() else cores() * jax.process_count()) / 2
