"""From a user's settings and data to a network that is ready to train."""

from dataclasses import replace
from pathlib import Path

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset, open_dataset
from jaxseg.data.listing import some
from jaxseg.data.preprocessing import fit_preprocessing
from jaxseg.data.read import read_case
from jaxseg.data.sources import DEMO
from jaxseg.errors import JaxsegError
from jaxseg.files import new_path
from jaxseg.models import Architecture, Variables
from jaxseg.models.catalogue import entry
from jaxseg.models.initialise import complete, with_earlier, with_pretrained
from jaxseg.tasks import TASKS, Task, model_file
from jaxseg.workflows.exposure import keep_parts
from jaxseg.workflows.run_folder import Run

_DEMO_RECIPE = {"epochs": 8}
_DEMO_SEGMENTATION_RECIPE = {"size": 128, "learning_rate": 1e-3}


def resolve(config: Config) -> Config:
    """Fill in the recipe, and make paths mean the same from any folder."""
    if config.resume and not (config.out and (config.data or Run(Path(config.out).expanduser()).started)):
        raise JaxsegError(
            f"There is no run to resume{f' in {config.out}' if config.out else ''}. Give its folder as --out."
        )
    named, data = entry(config.model), str(config.data or DEMO)
    recipe = dict(named.recipe)
    if data == DEMO:
        recipe |= _DEMO_RECIPE | (_DEMO_SEGMENTATION_RECIPE if named.task == "segmentation" else {})
    if named.task != "segmentation" and config.patches:
        raise JaxsegError(f"--patches is for segmentation, and {config.model} takes whole images.")
    config = replace(config, **{name: value for name, value in recipe.items() if getattr(config, name) is None})
    if named.task == "classification" and config.batch_size == 1:
        raise JaxsegError(
            f"{config.model} standardises its features over each batch. Give a --batch-size of 2 or more."
        )
    weights = str(config.weights)
    return replace(
        config,
        data=_absolute(data) if data != DEMO else data,
        weights=weights if weights in ("imagenet", "none") else _absolute(weights),
        classes=tuple(config.classes),
        window=config.window and (config.window[0], config.window[1]),
        out=Path(config.out or new_path(config.model)).expanduser(),
    )


def read_data(config: Config, resumed: Run | None = None) -> Dataset:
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
    if config.weights == "none" and config.frozen:
        dataset.notes.append("Frozen encoder stages keep their random weights. Use --frozen 0 to train them.")
    if config.allow_leaks or not (earlier := resumed or _earlier_run(config)):
        return dataset
    return keep_parts(dataset, earlier)


def new_task(config: Config, dataset: Dataset) -> Task:
    """The untrained network, with the preprocessing that the kinds of file call for."""
    kind = entry(config.model).task
    assert config.size is not None
    preprocessing = fit_preprocessing(
        dataset.summaries, size=config.size, window=config.window, spacing=config.spacing, patches=config.patches
    )
    for record in dataset.part("test"):  # now, and not once training is over
        preprocessing.check(read_case(replace(record, mask=None)))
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


def _earlier_run(config: Config) -> str | None:
    weights = str(config.weights)
    return weights if weights not in ("imagenet", "none") and model_file.is_model(weights) else None


def _given_weights(config: Config, task: Task) -> tuple[Architecture, Variables]:
    if not (source := _earlier_run(config)):
        return with_pretrained(task.architecture, str(config.weights))
    earlier = model_file.load(source)
    same_classes = (earlier.labels, earlier.class_names) == (task.labels, task.class_names)
    return with_earlier(task.architecture, earlier.architecture, earlier.variables, same_classes=same_classes)


def _absolute(source: str) -> str:
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source
