"""From a user's settings and data to a network that is ready to train."""

from dataclasses import replace
from pathlib import Path

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset, open_dataset
from jaxseg.data.listing import some
from jaxseg.data.preprocessing import fit_preprocessing
from jaxseg.data.sources import DEMO
from jaxseg.errors import JaxsegError
from jaxseg.files import new_path
from jaxseg.models import Architecture, Variables
from jaxseg.models.catalogue import entry
from jaxseg.models.initialise import complete, with_earlier, with_pretrained
from jaxseg.tasks import TASKS, Task, model_file
from jaxseg.workflows.exposure import parts_in_run

_DEMO_RECIPE = {"epochs": 8}
_DEMO_SEGMENTATION_RECIPE = {"size": 128, "learning_rate": 1e-3}


def resolve(config: Config) -> Config:
    """Fill in the recipe, and make paths mean the same from any folder."""
    if config.resume and not config.out:
        raise JaxsegError("--resume needs the run's folder. Give it as --out.")
    named, data = entry(config.model), str(config.data or DEMO)
    recipe = dict(named.recipe)
    if data == DEMO:
        recipe |= _DEMO_RECIPE | (_DEMO_SEGMENTATION_RECIPE if named.task == "segmentation" else {})
    if named.task != "segmentation" and config.patches:
        raise JaxsegError(f"--patches is for segmentation, and {config.model} takes whole images.")
    config = replace(config, **{name: value for name, value in recipe.items() if getattr(config, name) is None})
    weights = str(config.weights)
    return replace(
        config,
        data=_absolute(data) if data != DEMO else data,
        weights=weights if weights in ("imagenet", "none") else _absolute(weights),
        classes=tuple(config.classes),
        window=config.window and (config.window[0], config.window[1]),
        out=Path(config.out or new_path(config.model)).expanduser(),
    )


def read_data(config: Config) -> Dataset:
    task = entry(config.model).task
    dataset = open_dataset(
        str(config.data),
        masks=TASKS[task].needs_masks,
        classes=config.classes,
        patient_pattern=config.patient_pattern,
        ignore_label=config.ignore_label,
        allow_leaks=config.allow_leaks,
        seed=config.split_seed,
    )
    if task == "classification" and (unlabelled := [case.name for case in dataset.records if not case.label]):
        raise JaxsegError(f"{some(unlabelled)}: no class. Give a folder per class, or a label column in a manifest.")
    return dataset


def new_task(config: Config, dataset: Dataset) -> Task:
    """The untrained network, with the preprocessing that the training cases call for."""
    kind = entry(config.model).task
    training = [one for one, case in zip(dataset.summaries, dataset.records, strict=True) if case.split == "train"]
    assert config.size is not None
    preprocessing = fit_preprocessing(
        training, size=config.size, window=config.window, spacing=config.spacing, patches=config.patches
    )
    class_names = tuple(dataset.class_names) if kind == "classification" else ()
    architecture = Architecture.of(
        config.model,
        classes=dataset.labels.count if dataset.labels else len(class_names),
        channels=preprocessing.channels,
        size=config.size,
        frozen=config.frozen,
    )
    task = TASKS[kind](architecture, {}, preprocessing, dataset.labels, class_names)
    architecture, given = _given_weights(config, task, dataset)
    return replace(task, architecture=architecture, variables=complete(architecture, given, config.seed))


def _given_weights(config: Config, task: Task, dataset: Dataset) -> tuple[Architecture, Variables]:
    weights = str(config.weights)
    if weights in ("imagenet", "none") or not model_file.is_model(weights):
        return with_pretrained(task.architecture, weights)
    earlier = model_file.load(weights)
    if not config.allow_leaks:
        parts = parts_in_run(weights, dataset) or []
        met = [case.name for case, part in zip(dataset.records, parts, strict=False) if part == "train" != case.split]
        if met:
            raise JaxsegError(
                f"{weights} trained on cases that are held out here: {some(met)}. Use its split, or --allow-leaks."
            )
    same_classes = (earlier.labels, earlier.class_names) == (task.labels, task.class_names)
    return with_earlier(task.architecture, earlier.architecture, earlier.variables, same_classes=same_classes)


def _absolute(source: str) -> str:
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source
