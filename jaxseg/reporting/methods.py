"""A paragraph on a segmenter's data, split, model and training, as a paper would state them."""

from collections.abc import Sequence

from jaxseg import __version__
from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.listing import counted, some
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.evaluation.bootstrap import RESAMPLES
from jaxseg.reporting.page import Section

_PARTS = {"train": "training", "val": "validation", "test": "testing"}


def methods(config: Config, dataset: Dataset, prepared: Preprocessing, model: str, remarks: Sequence[str]) -> Section:
    """`model` names the network, and `remarks` follow the paragraph."""
    sentences = [_data(dataset), _split(config, dataset), _network(config, prepared, model), _training(config)]
    scoring = (
        "Dice was computed for each scan and label at the masks' own resolution, and averaged over labels and then "
        f"scans. Its 95% interval comes from {RESAMPLES:,} bootstrap resamples of whole {_unit(dataset)}s."
    )
    return Section("Methods", " ".join([*sentences, scoring]), small_print="\n".join(remarks))


def _unit(dataset: Dataset) -> str:
    return "patient" if dataset.patients_known else "group"


def _data(dataset: Dataset) -> str:
    assert dataset.labels
    kind = "synthetic " * dataset.synthetic + (
        "volume" if any(one.shape[0] > 1 for one in dataset.summaries) else "image"
    )
    owners = counted(len({record.patient for record in dataset.records}), _unit(dataset))
    owners += "" if dataset.patients_known else " of similar images, for want of patient ids"
    labels = dataset.labels.names[1:]
    drawn = f"{counted(len(labels), 'label')} ({some(labels, 12)})"
    return f"The data were {counted(len(dataset.records), kind)} of {owners}, with {drawn}."


def _split(config: Config, dataset: Dataset) -> str:
    if config.folds and not config.fold:
        return f"They were cross-validated in {config.folds} folds, drawn by {_unit(dataset)}."
    if not dataset.part("val") and not dataset.part("test"):
        return "All were used for training."
    how = "as supplied" if dataset.split_supplied else f"at random by {_unit(dataset)}"
    parts = [f"{len(dataset.part(part))} for {use}" for part, use in _PARTS.items() if dataset.part(part)]
    return f"They were split {how}: {', '.join(parts)}."


def _network(config: Config, prepared: Preprocessing, model: str) -> str:
    grid = prepared.grid
    start = {"imagenet": "with an ImageNet encoder", "none": "from random weights"}.get(
        str(config.weights), "from earlier weights"
    )
    scale = f"{config.size} pixels across"
    if grid.spacing and grid.basis == "spacing":
        scale = " x ".join(f"{step:.3g}" for step in grid.spacing[-grid.axes :]) + " mm"
    return f"The {grid.axes}D network {model} (jaxseg {__version__}) was trained {start}, at {scale}."


def _training(config: Config) -> str:
    own = config.own or ()
    length = counted(config.steps, "step") if config.steps else f"up to {counted(config.epochs or 0, 'epoch')}"
    optimiser = "a custom optimiser"
    if "optimizer" not in own:
        optimiser = f"{'Muon and Adam' if config.muon else 'Adam'} at a rate of {config.learning_rate:g}"
    terms = " + ".join(config.loss or ["cross_entropy"]).replace("_", " ").replace("dice", "Dice")
    augmented = "random affine and intensity augmentation" if config.augment else "no augmentation"
    return (
        f"Training took {length} with batches of {config.batch_size}, {optimiser}, "
        f"{'a custom loss' if 'loss' in own else f'a loss of {terms}'}, and {augmented}."
    )
