"""Every decision of a run, resolved once."""

from dataclasses import dataclass, replace
from typing import Any

from jaxseg.config import Config
from jaxseg.data.case import Geometry
from jaxseg.data.dataset import Dataset
from jaxseg.data.grid import Grid
from jaxseg.data.layouts.channels import channel_names
from jaxseg.data.listing import counted, some
from jaxseg.data.preprocessing import Preprocessing, fit_preprocessing
from jaxseg.inference.postprocessing import AXES
from jaxseg.inference.tuning import THRESHOLDS, Candidates
from jaxseg.models import ModelSpec
from jaxseg.models.catalogue import adapted
from jaxseg.planning import brightness
from jaxseg.planning.fields import Fields, label_widths
from jaxseg.planning.fingerprint import Fingerprint, fingerprint
from jaxseg.planning.recipes import preset_for
from jaxseg.planning.settings import WINDOW, choose_settings
from jaxseg.training.augment import Augmentation
from jaxseg.training.sampler import Sampling
from jaxseg.training.schedule import Length
from jaxseg.training.setup import Adam, TrainingPlan

_LARGEST_WINDOW = 512
_CENTRED_CROPS, _CENTRED_PATCHES = 0.7, 1 / 3  # lesions are rare in large images
_REVISITS, _TRUNCATED = 0.1, 0.3


@dataclass(frozen=True)
class Plan:
    config: Config  # the user's settings with the chosen ones: the record that repeats the run
    spec: ModelSpec
    preprocessing: Preprocessing
    training: TrainingPlan
    candidates: Candidates | None  # for post-processing, if validation may choose any
    notes: list[str]


def make_plan(config: Config, dataset: Dataset, preprocessing: Preprocessing | None = None) -> Plan:
    """`config` has its recipe. A run that is resumed gives the `preprocessing` that it has."""
    named, found = preset_for(config), None
    geometries = _geometries(dataset)
    if dataset.labels and (not named.fixed_input or config.augment or config.per_scan or config.tune):
        found = fingerprint(dataset.part("train"), dataset.labels, patients_known=dataset.patients_known)
    training = [geometries[record.name] for record in dataset.part("train")]
    fields = Fields.of(training, found)
    config = choose_settings(config, dataset, found, fields) if found else config
    preprocessing = preprocessing or _preprocessing(config, dataset, found, fields)
    grid = preprocessing.grid
    return Plan(
        config,
        _spec(config, dataset, preprocessing),
        preprocessing,
        _training(config, preprocessing, found),
        _candidates(config, dataset, preprocessing, found) if found and config.tune else None,
        _doubts(geometries, grid) + ([_describe(config, grid)] if found else []),
    )


def _geometries(dataset: Dataset) -> dict[str, Geometry]:
    pairs = zip(dataset.records, dataset.summaries, strict=True)
    return {record.name: Geometry(one.shape, one.spacing, pixel_size=one.pixel_size) for record, one in pairs}


def _preprocessing(config: Config, dataset: Dataset, found: Fingerprint | None, fields: Fields) -> Preprocessing:
    assert config.size
    adaptive = not preset_for(config).fixed_input
    grid = Grid.fixed(config.size, spacing=config.spacing, patches=config.patches)
    if adaptive and not (config.spacing or config.patches):
        in_windows = config.size > _LARGEST_WINDOW and (config.crop or config.size) <= WINDOW
        grid = fields.grid(config.size, WINDOW if in_windows else config.size)
        grid = replace(grid, widths=label_widths(found, grid)) if found else grid
    elif dataset.labels:
        grid = fields.remembered_by(grid)
    deep = any(summary.dtype != "uint8" for summary in dataset.summaries)
    per_scan = adaptive and deep if config.per_scan is None else config.per_scan
    scaling = brightness.own_scaling(found.brightness) if found and per_scan else None
    fitted = fit_preprocessing(
        dataset.summaries, grid, window=config.window, scaling=scaling, stack_depth=config.stack_depth or 0
    )
    return replace(fitted, channel_names=channel_names(dataset.records))


def _spec(config: Config, dataset: Dataset, preprocessing: Preprocessing) -> ModelSpec:
    spec, size, channels = preset_for(config).spec, preprocessing.grid.patch[-1], preprocessing.channels
    classes = dataset.labels.count if dataset.labels else len(dataset.class_names)
    spec = adapted(spec, classes=classes, channels=channels, size=size, frozen=config.frozen)
    spec = spec if spec.encoders else replace(spec, channels=channels)
    return replace(spec, outputs=dataset.labels.outputs) if dataset.labels else spec


def _training(config: Config, preprocessing: Preprocessing, found: Fingerprint | None) -> TrainingPlan:
    assert config.batch_size
    augmentation, grid = _augmentation(config, preprocessing, found), preprocessing.grid
    sampling = Sampling(config.batch_size, config.seed, config.epoch_steps or 0, config.foreground or 0)
    if augmentation and augmentation.crop:
        crop, revisits = (1, augmentation.crop, augmentation.crop), _REVISITS if grid.adaptive else 0
        sampling = replace(sampling, crop=crop, margin=augmentation.margin, centred=_CENTRED_CROPS, revisits=revisits)
    elif config.patches or config.spacing or (augmentation and found):
        sampling = replace(sampling, centred=_CENTRED_PATCHES)

    def given(*names: str) -> dict[str, Any]:
        return {name: getattr(config, name) for name in names if getattr(config, name) is not None}

    return TrainingPlan(
        sampling,
        Length(**given("steps", "epochs", "minutes", "warmup", "decay", "patience")),
        Adam(**given("learning_rate", "beta1", "beta2", "epsilon")),
        augmentation=augmentation,
        cache_bytes=None if config.cache_gb is None else config.cache_gb * 1e9,
        **given("encoder_rate", "loss"),
    )


def _augmentation(config: Config, preprocessing: Preprocessing, found: Fingerprint | None) -> Augmentation | None:
    if not config.augment:
        return None
    fixed = tuple(index for index, rule in enumerate(preprocessing.scalings) if rule.kind in ("ct", "window"))
    augmentation = Augmentation(config.crop, flips=_flips(config), fixed=fixed, roams=False)
    if found and preprocessing.grid.adaptive:
        augmentation = replace(augmentation, gain=brightness.gain(found.brightness), truncated=_TRUNCATED)
    return augmentation.scaled(config.augment)


def _flips(config: Config) -> tuple[int, ...]:
    return tuple(map(AXES.index, config.flips or ())) if config.augment else ()


def _candidates(config: Config, dataset: Dataset, preprocessing: Preprocessing, found: Fingerprint) -> Candidates:
    may, grid = config.tune or (), preprocessing.grid
    # Clean-up is allowed for what the training masks show, and only on the kind of scan that they show it for.
    same_scans = bool(found.stack_depth) == bool(preprocessing.stack_depth)
    smallest = {
        label: min(
            float(one.sizes.max()) * grid.voxel(one.geometry, grid.scales(one.geometry)[0].zoom)
            for one in found.structures[label]
        )
        for label in (found.single if "largest" in may and same_scans else ())
    }
    binary = dataset.labels is not None and dataset.labels.outputs == 1
    return Candidates(
        flips=_flips(config) if "flips" in may else (),
        thresholds=THRESHOLDS if "threshold" in may and binary else THRESHOLDS[:1],
        smallest=smallest,
        in_3d=bool(found.stack_depth) or any(summary.shape[0] > 1 for summary in dataset.summaries),
    )


def _doubts(geometries: dict[str, Geometry], grid: Grid) -> list[str]:
    """The scans that are not scaled by their headers, although the others are."""
    if not (grid.adaptive and grid.spacing):
        return []
    overruled = [name for name, geometry in geometries.items() if grid.scales(geometry)[0].basis != "spacing"]
    note = (
        f"The spacing of {counted(len(overruled), 'scan')} is missing, or does not fit the others' (a header that says "
        f"1 x 1 x 1 often lies): {some(overruled)}. They are taken to have the others' usual pixel size. Correct the "
        "headers, or give --pixel-size."
    )
    return [note] if overruled else []


def _describe(config: Config, grid: Grid) -> str:
    """The plan in a sentence."""
    length = f"{config.minutes:g} min" if config.minutes else f"{config.steps} steps" if config.steps else None
    millimetres = f" of {grid.spacing[-1]:.3g} mm" if grid.spacing and grid.basis == "spacing" else ""
    parts = {
        f"{length or f'{config.epochs} epochs'} at {config.size}² pixels{millimetres}": True,
        "in patches": config.patches,
        f"batches of {config.batch_size}" + f" crops of {config.crop}²" * bool(config.crop): True,
        f"{config.frozen} encoder stages frozen": config.frozen,
        f"{' and '.join(config.flips or ['no'])} flips": config.augment,
        "a CT window of level {:g} and width {:g}".format(*config.window or (0, 0)): config.window,
        "numbered slices joined into scans": config.stack_depth,
    }
    return f"Plan: {', '.join(part for part, applies in parts.items() if applies)}. config.toml has every setting."
