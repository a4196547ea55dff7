"""Recording what a run's scans were like."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxseg.data.case import Case, Record
from jaxseg.data.read import read_case
from jaxseg.data.stacks import scans, stacked
from jaxseg.inference.familiar import Familiar, Traits
from jaxseg.inference.segmentation import Prediction, SegmentationPredictor
from jaxseg.runtime.resources import cores
from jaxseg.training.store import read_together

_MOST_RUNS, _MOST_THREADS = 64, 4


def noting_confidence(
    predictor: SegmentationPredictor, predictions: Iterable[Prediction], confidences: list[float]
) -> Iterator[Prediction]:
    """The predictions, while each scan's confidence is added to the list."""
    for scan in scans(predictions, lambda one: one.case):
        confidences.append(predictor.review(scan).confidence)
        yield from scan


def familiar(predictor: SegmentationPredictor, records: Sequence[Record], confidences: Sequence[float]) -> Familiar:
    """From scans across the records, and the confidences of held-out ones."""
    return Familiar.fit(*measure_scans(predictor, records), confidences)


def measure_scans(predictor: SegmentationPredictor, records: Sequence[Record]) -> tuple[Sequence[Traits], np.ndarray]:
    """The traits of scans across the records, and the sizes of their labels. No network runs."""
    prepared, labels = predictor.preprocessing, predictor.labels
    runs = read_together(records, prepared)

    def measure(scan: Sequence[Case]) -> tuple[Traits, np.ndarray]:
        geometry = scan[0].geometry
        scale = prepared.grid.scales(geometry)[0]
        classes = np.concatenate([encoded[encoded > 0] for encoded in map(labels.encode, scan)])
        pixels = np.bincount(classes, minlength=labels.count)[: labels.count] @ labels.membership
        sizes = np.where(labels.annotated(scan[0]), pixels * prepared.grid.voxel(geometry, scale), np.nan)
        return Traits.of(scan, prepared, scale), sizes

    def read(run: Sequence[Record]) -> list[tuple[Traits, np.ndarray]]:
        return list(map(measure, scans(stacked(map(read_case, run), prepared.stack_depth), lambda case: case)))

    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        found = [one for some in pool.map(read, runs[:: -(-len(runs) // _MOST_RUNS)]) for one in some]
    traits, sizes = zip(*found, strict=True)
    return traits, np.array(sizes)
