"""From a user's settings to data, and from a plan to a network that is ready to train."""

from dataclasses import replace
from pathlib import Path

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset, open_dataset
from jaxseg.data.folds import fold, pooled
from jaxseg.data.layouts import Globs
from jaxseg.data.listing import some
from jaxseg.data.partition import FEW_PATIENTS
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.inference import model_file
from jaxseg.inference.predictor import Predictor
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.models import ModelSpec, Variables
from jaxseg.models.initialise import complete, with_earlier, with_pretrained
from jaxseg.planning.plan import Plan
from jaxseg.planning.recipes import earlier_run, preset_for
from jaxseg.run_folder import Run
from jaxseg.training.centring import centred
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.leakage import keep_parts
from jaxseg.workflows.own_parts import require_logits
from jaxseg.workflows.unlabelled import left_aside


def read_data(config: Config, own: OwnParts | None = None, resumed: Run | None = None) -> Dataset:
    task = preset_for(config).spec.task
    dataset = open_dataset(
        (own and own.data) or str(config.data),
        masks=task == "segmentation",
        globs=Globs(config.images, config.masks, unlabelled=left_aside(resumed) | left_aside(earlier_run(config))),
        names=config.names,
        classes=config.classes,
        patient_pattern=config.patient_pattern,
        ignore_label=config.ignore_label,
        pixel_size=config.pixel_size,
        allow_leaks=config.allow_leaks,
        seed=config.split_seed,
        few=_few(config, resumed),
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


def _few(config: Config, resumed: Run | None) -> int:
    """Up to how many patients all train. A paper's model keeps its split wherever there can be one."""
    named = preset_for(config)
    validated = resumed and any(
        "val_loss" in row for run in (resumed, Run(resumed.folder / "fold1")) for row in run.history
    )
    if named.spec.task != "segmentation" or validated:
        return 0
    return FEW_PATIENTS if named.recipe == "planned" else 2 * (not config.folds)


def untrained(plan: Plan, dataset: Dataset, own: OwnParts) -> Predictor:
    for record in dataset.part("test"):  # now, and not once training is over
        plan.preprocessing.check(read_case(replace(record, masks=())))
    if own.model is not None and dataset.labels:
        require_logits(own.model, plan, dataset.labels.count)
    class_names = tuple(dataset.class_names) if plan.spec.task == "classification" else ()
    predictor = model_file.PREDICTORS[plan.spec.task](
        plan.spec, {}, plan.preprocessing, dataset.labels, class_names, own_model=own.model
    )
    spec, given = _given_weights(plan.config, predictor)
    predictor = replace(predictor, spec=spec, variables=complete(spec, given, plan.config.seed, own.model))
    if isinstance(predictor, ReconstructionPredictor) and "head" not in given.get("params", {}):
        return centred(predictor, dataset.part("train"), plan.config.batch_size or 1)
    return predictor


def _given_weights(config: Config, predictor: Predictor) -> tuple[ModelSpec, Variables]:
    if not (source := earlier_run(config)):
        return with_pretrained(predictor.spec, str(config.weights))
    earlier = model_file.load(source, model=predictor.own_model)
    if earlier.members > 1:
        raise JaxsegError(f"{source} is an ensemble. Start from one of its folds, such as {Path(source, 'fold1')}.")
    if predictor.own_model is not None:  # which the weights were just found to fit
        return predictor.spec, earlier.variables
    spec = predictor.spec
    if spec.axes == earlier.spec.axes == 3:  # whose levels were shaped for its own data
        spec = replace(spec, encoders=earlier.spec.encoders, decoder=earlier.spec.decoder)
    same_classes = (earlier.labels, earlier.class_names) == (predictor.labels, predictor.class_names)
    spec, given = with_earlier(spec, earlier.spec, earlier.variables, same_classes=same_classes)
    return replace(spec, centred=earlier.spec.centred and "head" in given["params"]), given
