"""Every decision of a run, resolved once."""

from dataclasses import dataclass, replace
from typing import Any

import jax

from jaxseg.config import Config
from jaxseg.data.case import Geometry
from jaxseg.data.dataset import Dataset
from jaxseg.data.grid import Grid
from jaxseg.data.layouts.channels import channel_names
from jaxseg.data.listing import counted, some
from jaxseg.data.preprocessing import Preprocessing, fit_preprocessing
from jaxseg.errors import JaxsegError
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import AXES
from jaxseg.inference.tuning import THRESHOLDS, Candidates
from jaxseg.models import ModelSpec
from jaxseg.models.catalogue import adapted
from jaxseg.planning import brightness
from jaxseg.planning.ct import inner_windows
from jaxseg.planning.fields import Fields, label_widths
from jaxseg.planning.fingerprint import Fingerprint, fingerprint
from jaxseg.planning.recipes import earlier_run, preset_for
from jaxseg.planning.settings import WINDOW, choose_settings
from jaxseg.planning.volumes import Levels, with_depth, with_window
from jaxseg.training.augment import Augmentation
from jaxseg.training.sampler import Sampling
from jaxseg.training.schedule import Length
from jaxseg.training.setup import Adam, TrainingPlan

_LARGEST_WINDOW = 512
_CENTRED_CROPS, _TRUNCATED = {2: 0.7, 3: 0.85}, {2: 0.3, 3: 0.15}  # shares of the crops, by the number of axes
_CENTRED_PATCHES = 1 / 3  # lesions are rare in large images
_REVISITS = 0.1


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
    named, found, geometries = preset_for(config), None, dataset.geometries
    if named.spec.axes == 3 and (flat := [name for name, one in geometries.items() if not one.is_volume]):
        raise JaxsegError(f"{config.model} takes volumes, and {some(flat)} has one slice. Leave out --model.")
    if dataset.labels and (not named.fixed_input or config.augment or config.per_scan or config.tune):
        found = fingerprint(dataset.part("train"), dataset.labels, patients_known=dataset.patients_known)
    training = [geometries[record.name] for record in dataset.part("train")]
    fields = Fields.of(training, found)
    config = choose_settings(config, dataset, found, fields) if found else config
    if (config.batch_size or 0) % (count := jax.process_count()):
        raise JaxsegError(f"{count} processes cannot share batches of {config.batch_size}. Give another --batch-size.")
    preprocessing = preprocessing or _preprocessing(config, dataset, found, fields, training)
    grid = preprocessing.grid
    spec = _spec(config, dataset, preprocessing, found)
    crop: tuple[int, ...] = (1, config.crop, config.crop) if config.crop else ()
    if grid.axes == 3 and config.crop and config.width:
        levels = Levels.of(grid, training, config.crop)
        spec, crop = levels.shape(spec, config.width), levels.patch
    return Plan(
        config,
        spec,
        preprocessing,
        _training(config, preprocessing, found, crop),
        _candidates(config, dataset, preprocessing, found) if found and config.tune else None,
        _doubts(geometries, grid) + ([_describe(config, grid, spec, crop)] if found else []),
    )


def _preprocessing(
    config: Config, dataset: Dataset, found: Fingerprint | None, fields: Fields, training: list[Geometry]
) -> Preprocessing:
    assert config.size
    adaptive = not preset_for(config).fixed_input
    grid = Grid.fixed(config.size, spacing=config.spacing, patches=config.patches)
    if preset_for(config).spec.axes == 3 and config.crop and dataset.labels:
        grid = with_depth(fields.grid(config.size, config.size))
        grid = with_window(grid, training, Levels.of(grid, training, config.crop), dataset.labels.outputs)
    elif adaptive and not (config.spacing or config.patches):
        in_windows = config.size > _LARGEST_WINDOW and (config.crop or config.size) <= WINDOW
        grid = fields.grid(config.size, WINDOW if in_windows else config.size)
    elif dataset.labels:
        grid = fields.remembered_by(grid)
    if grid.adaptive and found:
        grid = replace(grid, widths=label_widths(found, grid))
    deep = any(summary.dtype != "uint8" for summary in dataset.summaries)
    per_scan = adaptive and deep if config.per_scan is None else config.per_scan
    scaling = brightness.own_scaling(found.brightness) if found and per_scan else None
    fitted = fit_preprocessing(
        dataset.summaries, grid, window=config.window, scaling=scaling, stack_depth=config.stack_depth or 0
    )
    return replace(fitted, channel_names=channel_names(dataset.records))


def _spec(config: Config, dataset: Dataset, preprocessing: Preprocessing, found: Fingerprint | None) -> ModelSpec:
    named, size = preset_for(config), preprocessing.grid.patch[-1]
    windows = inner_windows(preprocessing, found) if found and named.recipe == "planned" and named.spec.encoders else ()
    if source := earlier_run(config):  # its first layer expects its own
        windows = model_file.read(source)[0].spec.windows
    spec, channels = replace(named.spec, windows=windows), preprocessing.channels + len(windows)
    classes = dataset.labels.count if dataset.labels else len(dataset.class_names)
    spec = adapted(spec, classes=classes, channels=channels, size=size, frozen=config.frozen)
    spec = spec if spec.encoders else replace(spec, channels=channels)
    return replace(spec, outputs=dataset.labels.outputs) if dataset.labels else spec


def _training(
    config: Config, preprocessing: Preprocessing, found: Fingerprint | None, crop: tuple[int, ...]
) -> TrainingPlan:
    assert config.batch_size
    augmentation, grid = _augmentation(config, preprocessing, found, crop), preprocessing.grid
    sampling = Sampling(config.batch_size, config.seed, config.epoch_steps or 0, config.foreground or 0)
    if crop and (augmentation or grid.axes == 3):
        margin, revisits = augmentation.margin if augmentation else 0, _REVISITS if grid.adaptive else 0
        sampling = replace(sampling, crop=crop, margin=margin, centred=_CENTRED_CROPS[grid.axes], revisits=revisits)
    elif config.patches or config.spacing or (augmentation and found):
        sampling = replace(sampling, centred=_CENTRED_PATCHES)

    def given(*names: str) -> dict[str, Any]:
        return {name: getattr(config, name) for name in names if getattr(config, name) is not None}

    return TrainingPlan(
        sampling,
        Length(**given("steps", "epochs", "minutes", "warmup", "decay", "patience")),
        Adam(**given("learning_rate", "beta1", "beta2", "epsilon")),
        averages=grid.axes == 3 and bool(config.decay),
        augmentation=augmentation,
        cache_bytes=None if config.cache_gb is None else config.cache_gb * 1e9,
        **given("muon", "encoder_rate", "loss"),
    )


def _augmentation(
    config: Config, preprocessing: Preprocessing, found: Fingerprint | None, crop: tuple[int, ...]
) -> Augmentation | None:
    if not config.augment:
        return None
    fixed = tuple(index for index, rule in enumerate(preprocessing.scalings) if rule.kind in ("ct", "window"))
    augmentation = Augmentation(crop[1:] or None, flips=_flips(config), fixed=fixed, roams=False)
    augmentation = augmentation.scaled(config.augment)
    if found and preprocessing.grid.adaptive:  # what cropping does to a scan, however mild the rest
        gain = max(augmentation.gain, brightness.gain(found.brightness))
        return replace(augmentation, gain=gain, truncated=_TRUNCATED[preprocessing.grid.axes])
    return augmentation


def _flips(config: Config) -> tuple[int, ...]:
    return tuple(map(AXES.index, config.flips or ())) if config.augment else ()


def _candidates(config: Config, dataset: Dataset, preprocessing: Preprocessing, found: Fingerprint) -> Candidates:
    may, grid = config.tune or (), preprocessing.grid
    # Clean-up is allowed for what the training masks show, and only on the kind of scan that they show it for.
    same_scans = bool(found.stack_depth) == bool(preprocessing.stack_depth)
    exclusive = not (dataset.labels and dataset.labels.overlapping)  # or removing a piece would cut into other labels
    smallest = {
        label: min(
            float(one.sizes.max()) * grid.voxel(one.geometry, grid.scales(one.geometry)[0])
            for one in found.structures[label]
        )
        for label in (found.single if "largest" in may and same_scans and exclusive else ())
    }
    sigmoid = dataset.labels is not None and dataset.labels.sigmoid
    return Candidates(
        flips=_flips(config) if "flips" in may else (),
        thresholds=THRESHOLDS if "threshold" in may and sigmoid else THRESHOLDS[:1],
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


def _describe(config: Config, grid: Grid, spec: ModelSpec, crop: tuple[int, ...]) -> str:
    """The plan in a sentence."""
    length = f"{config.minutes:g} min" if config.minutes else f"{config.steps} steps" if config.steps else None
    millimetres = f" of {grid.spacing[-1]:.3g} mm" if grid.spacing and grid.basis == "spacing" else ""
    parts = {
        f"{length or f'{config.epochs} epochs'} at {config.size}² pixels{millimetres}": True,
        "in patches": config.patches,
        "in 3D, since the scans have enough slices": grid.axes == 3,
        f"batches of {config.batch_size}" + f" crops of {'x'.join(map(str, crop[-grid.axes :]))}" * bool(crop): True,
        f"{config.frozen} encoder stages frozen": config.frozen,
        f"{' and '.join(config.flips or ['no'])} flips": config.augment,
        "a CT window of level {:g} and width {:g}".format(*config.window or (0, 0)): config.window,
        f"{counted(len(spec.windows), 'narrower window')} within it": spec.windows,
        "numbered slices joined into scans": config.stack_depth,
    }
    return f"Plan: {', '.join(part for part, applies in parts.items() if applies)}. config.toml has every setting."
