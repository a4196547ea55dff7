"""From a user's settings and data to a network that is ready to train."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxseg.config import LENGTHS, Config, flag
from jaxseg.data.dataset import Dataset, open_dataset
from jaxseg.data.folds import fold, pooled
from jaxseg.data.layouts import Globs
from jaxseg.data.listing import some
from jaxseg.data.preprocessing import fit_preprocessing
from jaxseg.data.read import read_case
from jaxseg.data.sources import DEMO
from jaxseg.errors import JaxsegError, refuse
from jaxseg.files import new_path
from jaxseg.models import Architecture, Variables
from jaxseg.models.catalogue import DEFAULT, entry
from jaxseg.models.initialise import complete, with_earlier, with_pretrained
from jaxseg.tasks import TASKS, Task, model_file
from jaxseg.workflows.leakage import keep_parts
from jaxseg.workflows.run_folder import Run

_DEMO_RECIPE = {"epochs": 8}
_DEMO_SEGMENTATION_RECIPE = {"size": 128, "learning_rate": 1e-3}
_DEMO_PLANNED_RECIPE = {"minutes": 0.25}
_FOR_SEGMENTATION = ("patches", "folds", "loss", "foreground", "crop", "tune")


def resolve(config: Config) -> Config:
    """Fill in the recipe, and make paths mean the same from any folder."""
    if config.resume and not (config.out and (config.data or Run(Path(config.out).expanduser()).started)):
        raise JaxsegError(
            f"There is no run to resume{f' in {config.out}' if config.out else ''}. Give its folder as --out."
        )
    source, data = earlier_run(config), str(config.data or DEMO)
    model = config.model or (model_file.load(source).architecture.name if source else DEFAULT)
    recipe = {name: value for name, value in _recipe(model, data).items() if getattr(config, name) is None}
    if any(getattr(config, name) for name in LENGTHS):
        recipe = {name: value for name, value in recipe.items() if name not in LENGTHS}
    lists: dict[str, Any] = {name: tuple(value) for name, value in vars(config).items() if isinstance(value, list)}
    config = replace(config, model=model, **recipe, **lists)
    refuse(_conflicts(config))
    weights = str(config.weights)
    return replace(
        config,
        data=_absolute(data) if data != DEMO else data,
        weights=weights if weights in ("imagenet", "none") else _absolute(weights),
        out=Path(config.out or new_path(model)).expanduser(),
    )


def _recipe(model: str, data: str) -> dict[str, Any]:
    named = entry(model)
    if named.planned:
        return {**named.recipe, "size": None, "frozen": None, **(_DEMO_PLANNED_RECIPE if data == DEMO else {})}
    demo = _DEMO_RECIPE | (_DEMO_SEGMENTATION_RECIPE if named.task == "segmentation" else {})
    return {**named.recipe, **(demo if data == DEMO else {})}


def _conflicts(config: Config) -> Iterator[str]:
    task = entry(config.model).task
    if config.epochs and (config.minutes or config.steps):
        yield "Give the length of training as one of --minutes, --epochs and --steps."
    for name in _FOR_SEGMENTATION:
        if getattr(config, name) and task != "segmentation":
            yield f"{flag(name)} is for segmentation, and {config.model} takes whole images."
    for name in ("crop", "flips"):
        if getattr(config, name) and config.augment is None:
            yield f"{flag(name)} is part of augmentation. Add --augment 1."
    if config.loss == ():
        yield "--loss needs at least one term."
    if task == "classification" and config.batch_size == 1:
        yield f"{config.model} standardises its features over each batch. Give a --batch-size of 2 or more."


def read_data(config: Config, resumed: Run | None = None) -> Dataset:
    task = entry(config.model).task
    dataset = open_dataset(
        str(config.data),
        masks=TASKS[task].needs_masks,
        globs=Globs(config.images, config.masks),
        names=config.names,
        classes=config.classes,
        patient_pattern=config.patient_pattern,
        ignore_label=config.ignore_label,
        allow_leaks=config.allow_leaks,
        seed=config.split_seed,
    )
    if task == "classification" and (unlabelled := [case.name for case in dataset.records if not case.label]):
        raise JaxsegError(f"{some(unlabelled)}: no class. Give a folder per class, or a label column in a manifest.")
    if config.weights == "none" and config.frozen:
        dataset.notes.append("Frozen encoder stages keep their random weights. Use --frozen 0 to train them.")
    if config.folds:
        dataset = fold(dataset, config.fold, config.folds, config.split_seed) if config.fold else pooled(dataset)
    if config.allow_leaks or (config.folds and not config.fold) or not (earlier := resumed or earlier_run(config)):
        return dataset
    return keep_parts(dataset, earlier)


def new_task(config: Config, dataset: Dataset) -> Task:
    """The untrained network, with the preprocessing that the kinds of file call for."""
    kind = entry(config.model).task
    assert config.model and config.size
    preprocessing = fit_preprocessing(
        dataset.summaries,
        size=config.size,
        window=config.window,
        spacing=config.spacing,
        patches=config.patches,
        per_scan=bool(config.per_scan),
        stack_depth=config.stack_depth or 0,
    )
    for record in dataset.part("test"):  # now, and not once training is over
        preprocessing.check(read_case(replace(record, masks=())))
    class_names = tuple(dataset.class_names) if kind == "classification" else ()
    architecture = Architecture.of(
        config.model,
        classes=dataset.labels.count if dataset.labels else len(class_names),
        channels=preprocessing.channels,
        size=config.size,
        frozen=config.frozen,
    )
    task = TASKS[kind](architecture, {}, preprocessing, dataset.labels, class_names)
    architecture, given = _given_weights(config, task)
    return replace(task, architecture=architecture, variables=complete(architecture, given, config.seed))


def earlier_run(config: Config) -> str | None:
    weights = str(Path(config.weights or "none").expanduser())
    return weights if weights not in ("imagenet", "none") and model_file.is_model(weights) else None


def _given_weights(config: Config, task: Task) -> tuple[Architecture, Variables]:
    if not (source := earlier_run(config)):
        return with_pretrained(task.architecture, str(config.weights))
    earlier = model_file.load(source)
    if earlier.members > 1:
        raise JaxsegError(f"{source} is an ensemble. Start from one of its folds, such as {Path(source, 'fold1')}.")
    same_classes = (earlier.labels, earlier.class_names) == (task.labels, task.class_names)
    return with_earlier(task.architecture, earlier.architecture, earlier.variables, same_classes=same_classes)


def _absolute(source: str) -> str:
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source
