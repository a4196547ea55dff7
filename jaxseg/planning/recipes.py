"""How each kind of model trains by default, and the settings that need no look at the data."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxseg.config import LENGTHS, Config, flag
from jaxseg.data.dataset import Dataset
from jaxseg.data.sources import DEMO
from jaxseg.errors import JaxsegError, refuse
from jaxseg.files import new_path
from jaxseg.inference import model_file
from jaxseg.models import ModelSpec
from jaxseg.models.catalogue import DEFAULT, DEFAULT_3D, Preset, Recipe, preset
from jaxseg.models.spec import Component
from jaxseg.planning.volumes import suit_3d
from jaxseg.run_folder import Run

_PAPER_A = {"epochs": 100, "batch_size": 4, "learning_rate": 1e-4, "beta2": 0.999}
_PAPER_B = _PAPER_A | {"epochs": 20, "batch_size": 2}
RECIPES: dict[Recipe, dict[str, Any]] = {
    "paper_a": _PAPER_A,
    "paper_b": _PAPER_B,
    "baseline": _PAPER_B | {"learning_rate": 1e-5},
    "probe": _PAPER_B | {"batch_size": 16},
    "planned": {
        "minutes": 5.0,
        "learning_rate": 5e-3,
        "beta2": 0.97,
        "warmup": 50,
        "decay": 0.5,
        "loss": ("cross_entropy", "dice", "image_dice"),
        "augment": 1.0,
        "foreground": 0.7,
        "tune": ("flips", "threshold", "largest"),
    },
}
_IN_3D = {"learning_rate": 1e-2, "muon": True, "augment": None, "weights": "none"}
_CHOSEN_FOR_SLICES = (
    "encoder",
    "decoder",
    "frozen",
    "encoder_rate",
    "size",
    "crop",
    "batch_size",
    "patches",
    "spacing",
)
_FOR_SEGMENTATION = ("patches", "loss", "foreground", "crop", "tune")
# What each part that the user brings makes meaningless. An optimiser brings its own schedule, unless one is asked for.
_REPLACED = {"loss": ("loss",), "optimizer": ("learning_rate", "beta2", "muon"), "model": ("encoder", "decoder")}


def preset_for(config: Config) -> Preset:
    """The user's own module is a segmenter that trains as the default model does."""
    if "model" in (config.own or ()):
        return Preset(ModelSpec(str(config.model), "segmentation", (), Component("own")), "planned", fixed_input=False)
    return preset(config.model, config.encoder, config.decoder)


def resolve(config: Config) -> Config:
    """Fill in the recipe, and make paths mean the same from any folder."""
    if config.resume and not (config.out and (config.data or Run(Path(config.out).expanduser()).started)):
        raise JaxsegError(
            f"There is no run to resume{f' in {config.out}' if config.out else ''}. Give its folder as --out."
        )
    name = config.model or "segmenter"
    config = replace(config, **_network(config), data=config.data or DEMO)
    refuse(_conflicts(config))
    defaults = {name: value for name, value in _recipe(config).items() if getattr(config, name) is None}
    if any(getattr(config, name) for name in LENGTHS):
        defaults = {name: value for name, value in defaults.items() if name not in LENGTHS}
    config = replace(config, **defaults)
    refuse(
        f"{flag(name)} is part of augmentation. Add --augment 1."
        for name in ("crop", "flips")
        if getattr(config, name) and config.augment is None and preset_for(config).recipe != "planned"
    )
    weights, data = str(config.weights), str(config.data)
    return replace(
        config,
        data=data if data == DEMO or "data" in (config.own or ()) else _absolute(data),
        weights=weights if weights in ("imagenet", "none") else _absolute(weights),
        out=Path(config.out or new_path(name)).expanduser(),
    )


def suited_to(asked: Config, dataset: Dataset) -> str | None:
    """The model that the data call for, if the user's settings leave it open and it is not the 2D default."""
    chosen = (
        asked.model or asked.weights not in (None, "none") or any(getattr(asked, one) for one in _CHOSEN_FOR_SLICES)
    )
    return DEFAULT_3D if not chosen and suit_3d(list(dataset.geometries.values())) else None


def earlier_run(config: Config) -> str | None:
    weights = str(Path(config.weights or "none").expanduser())
    return weights if weights not in ("imagenet", "none") and model_file.is_model(weights) else None


def _network(config: Config) -> dict[str, Any]:
    """Without a model, that of the run which gives the weights, or the default. Only the 3D one has a width."""
    if config.model or not (source := earlier_run(config)):
        return {"model": config.model or (DEFAULT_3D if config.width else DEFAULT)}
    spec = model_file.load(source).spec
    if spec.axes == 3:
        return {"model": spec.name}
    named = preset(spec.name).spec
    return {
        "model": spec.name,
        "encoder": config.encoder or (spec.encoders[0].name if spec.encoders != named.encoders else None),
        "decoder": config.decoder or (spec.decoder.name if spec.decoder != named.decoder else None),
    }


def _recipe(config: Config) -> dict[str, Any]:
    named, own = preset_for(config), config.own or ()
    recipe = RECIPES[named.recipe] | {"weights": named.weights}
    if named.recipe == "planned":
        recipe |= {"minutes": 0.25} if config.data == DEMO else {}
        recipe |= _IN_3D if named.spec.axes == 3 else {"batch_size": 8}
    else:
        recipe |= {"size": named.spec.size, "frozen": named.spec.frozen}
        if config.data == DEMO:
            recipe |= {"epochs": 8} | (
                {"size": 128, "learning_rate": 1e-3} if named.spec.task == "segmentation" else {}
            )
    unused = {name for part in own for name in _REPLACED.get(part, ())}
    unused |= {"warmup", "decay"} if "optimizer" in own else set()
    return {name: value for name, value in recipe.items() if name not in unused}


def _conflicts(config: Config) -> Iterator[str]:
    spec, own = preset_for(config).spec, config.own or ()
    task = spec.task
    if config.width and spec.axes == 2:
        yield f"--width is for {DEFAULT_3D}. Leave it out, or give --model {DEFAULT_3D}."
    if config.epochs and (config.minutes or config.steps):
        yield "Give the length of training as one of --minutes, --epochs and --steps."
    if config.resume and config.overwrite:
        yield "Give --resume or --overwrite, not both."
    for name in _FOR_SEGMENTATION:
        if getattr(config, name) and task != "segmentation":
            yield f"{flag(name)} is for segmentation, and {config.model} takes whole images."
    if config.folds and task == "reconstruction":
        yield f"--folds is for segmentation and classification, and {config.model} is an autoencoder."
    for part in own:
        for name in _REPLACED.get(part, ()):
            if getattr(config, name) is not None:
                yield f"{name} has no effect beside your own {part}. Leave it out."
    if "model" in own and config.frozen:
        yield "frozen has no effect beside your own model. Freeze its encoder as you make it."
    if config.loss == ():
        yield "--loss needs at least one term."
    if task == "classification" and config.batch_size == 1:
        yield f"{config.model} standardises its features over each batch. Give a --batch-size of 2 or more."


def _absolute(source: str) -> str:
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source
