"""The settings that are chosen by looking at the training cases and the time allowed."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.preprocessing import CaseSummary, fit_preprocessing
from jaxseg.models.catalogue import entry
from jaxseg.planning.fingerprint import Fingerprint, fingerprint
from jaxseg.runtime import accelerator
from jaxseg.runtime.resources import cores
from jaxseg.tasks import model_file
from jaxseg.tasks.decision import AXES
from jaxseg.workflows.prepare import earlier_run

_CROPS = {0: 96, 15: 128, 120: 192}  # from this many minutes of two cores on
_ACCELERATOR_CORES = 64  # what a GPU is taken to be worth
_THICKNESS_IN_CROP, _LEAST_THICKNESS = 0.1, 4  # what a structure should span: a share of the crop, and pixels
_LEAST_SIZE, _LARGEST_SIZE, _PATCH_SIZE, _STRIDE = 128, 512, 256, 16
_EPOCHS, _SHORTEST_EPOCH = 10, 50  # in steps: a pass over a small set is too few to learn anything
# Pretrained weights move slowly. A short run does better to leave the first stages alone, and take more steps.
_ENCODER_RATE, _FROZEN, _LONG_RUN_MINUTES = 0.2, 2, 15
_NARROWEST_WINDOW = 400  # Hounsfield units: enough to show what surrounds a uniform organ


def look(config: Config, dataset: Dataset) -> Fingerprint | None:
    """The training cases' fingerprint, if any setting depends on it."""
    if dataset.labels and (entry(config.model).planned or config.augment or config.per_scan or config.tune):
        return fingerprint(dataset.part("train"), dataset.labels, patients_known=dataset.patients_known)
    return None


def plan(config: Config, dataset: Dataset, found: Fingerprint) -> Config:
    """Fill in what the user and the recipe left open."""
    chosen: dict[str, Any] = {}
    if config.augment:
        chosen["flips"] = () if found.sided[1] else (AXES[1],)
    if config.per_scan or "largest" in (config.tune or ()):
        chosen["stack_depth"] = 2 * found.stack_depth
    if entry(config.model).planned:
        chosen |= _input(config, dataset, found) | _fine_tuning(config, found)
        slices = sum(summary.shape[0] for summary in _training(dataset))
        if config.minutes:
            chosen["epoch_steps"] = _epoch_steps(config.minutes * _power())
        elif config.steps or slices < _SHORTEST_EPOCH * (config.batch_size or 1):
            chosen["epoch_steps"] = max((config.steps or 0) // _EPOCHS, _SHORTEST_EPOCH)
    given = {name for name, value in vars(config).items() if value is not None and value is not False}
    return replace(config, **{name: value for name, value in chosen.items() if name not in given})


def describe(config: Config) -> str:
    """The plan in a sentence."""
    length = f"{config.minutes:g} min" if config.minutes else f"{config.steps} steps" if config.steps else None
    parts = {
        f"{length or f'{config.epochs} epochs'} at {config.size}² pixels": True,
        "in patches": config.patches,
        f"batches of {config.batch_size}" + f" crops of {config.crop}²" * bool(config.crop): True,
        f"{config.frozen} encoder stages frozen": config.frozen,
        f"{' and '.join(config.flips or ['no'])} flips": config.augment,
        "a CT window of level {:g} and width {:g}".format(*config.window or (0, 0)): config.window,
        "numbered slices joined into scans": config.stack_depth,
    }
    return f"Plan: {', '.join(part for part, applies in parts.items() if applies)}. config.toml has every setting."


def _input(config: Config, dataset: Dataset, found: Fingerprint) -> dict[str, Any]:
    """The crop that the time can pay for, and a size at which it shows a structure with what lies around it."""
    crop = max(side for minutes, side in _CROPS.items() if minutes <= (config.minutes or 0) * _power())
    native = float(np.median([max(one.shape[1:]) for one in _training(dataset)]))
    wanted = max(min(_THICKNESS_IN_CROP / found.thickness, 2) * crop, _LEAST_THICKNESS / found.thickness)
    size = max(_STRIDE * math.ceil(min(wanted, native) / _STRIDE), _LEAST_SIZE)
    patches = size > 2 * _LARGEST_SIZE and not config.size
    size = _PATCH_SIZE if patches or config.patches or config.spacing else min(size, _LARGEST_SIZE)
    chosen: dict[str, Any] = {"size": size, "patches": patches, "window": _window(dataset, found)}
    if source := earlier_run(config):  # its weights know structures at its own scale
        earlier = model_file.load(source).preprocessing
        size = earlier.size
        chosen |= {"size": size, "patches": earlier.patches, "spacing": earlier.spacing}
    return chosen | {"crop": min(crop, config.size or size) if config.augment else None}


def _fine_tuning(config: Config, found: Fingerprint) -> dict[str, Any]:
    if config.weights == "none":
        return {"frozen": 0}
    short = (config.minutes or 0) * _power() < _LONG_RUN_MINUTES
    mixed = found.values.shape[1] > 3  # a stem made for RGB must learn to tell more channels apart
    return {"frozen": _FROZEN if short and not mixed else 0, "encoder_rate": _ENCODER_RATE}


def _training(dataset: Dataset) -> list[CaseSummary]:
    return [one for one, case in zip(dataset.summaries, dataset.records, strict=True) if case.split == "train"]


def _window(dataset: Dataset, found: Fingerprint) -> tuple[float, float] | None:
    """For CT, one window around the labelled tissue, the same for every scan."""
    kinds = [rule.kind for rule in fit_preprocessing(dataset.summaries, size=1).scalings]
    if "ct" not in kinds or not found.values.size:
        return None
    low, high = np.percentile(found.values[:, kinds.index("ct")], (0.5, 99.5))
    return float(round((low + high) / 2, -1)), float(round(max(1.5 * (high - low), _NARROWEST_WINDOW), -1))


def _epoch_steps(minutes: float) -> int:
    """A few epochs, so that validating and saving take little of the time."""
    return int(np.clip(round(150 * minutes, -1), _SHORTEST_EPOCH, 2000))


def _power() -> float:
    """The job's speed, two cores being 1."""
    return (_ACCELERATOR_CORES if accelerator.present() else cores() * jax.process_count()) / 2
