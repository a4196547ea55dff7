"""A class for every pixel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.labels import LabelScheme
from jaxseg.data.read import read_case
from jaxseg.data.scans import stem
from jaxseg.data.write import map_name, measure, output_name, write_map, write_mask
from jaxseg.evaluation import metrics
from jaxseg.evaluation.rows import mean
from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.inference.windows import Prediction, predict_cases
from jaxseg.models import Variables
from jaxseg.reporting.figures import save_overlay
from jaxseg.tasks.base import Extras, Row, Scores, Task, like_input
from jaxseg.tasks.decision import Decision
from jaxseg.training.losses import segmentation_sums
from jaxseg.training.steps import Batch


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Task):
    """`predict` gives a mask of the input's own shape, in the label values of the training masks."""

    labels: LabelScheme = field(default=LabelScheme((0, 1)))
    decision: Decision = field(default_factory=Decision)
    loss: tuple[str, ...] = ("cross_entropy",)  # for training, and not saved

    needs_masks = True
    headline = ("dice", "patient_dice", "ccr", "background_ccr")
    best_by = "dice"
    table = "measurements.csv"

    @staticmethod
    def activate(logits: Array) -> Array:
        return jax.nn.sigmoid(logits) if logits.shape[-1] == 1 else jax.nn.softmax(logits)

    def apply(self, variables: Variables, images: Array) -> Array:
        first, *mirrored = self.decision.views(partial(self.network, variables), images)
        return sum(mirrored, first) / (1 + len(mirrored))

    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        predicted = logits[..., 0] > 0 if logits.shape[-1] == 1 else logits.argmax(-1)
        confusion = jax.vmap(metrics.confusion, (0, 0, None))(predicted, batch.targets, self.labels.count)
        return segmentation_sums(logits, batch.targets, self.loss) | {"confusion": confusion}

    def metrics(self, measures: Mapping[str, np.ndarray]) -> dict[str, float | None]:
        counts = measures["confusion"]
        return {"accuracy": mean(metrics.ccr(counts)), "dice": mean(map(mean, metrics.dice(counts)[:, 1:]))}

    def score(self, records: Sequence[Record], training: Sequence[Record], *, tolerance: float) -> Scores:
        return score_masks(self.predictions(map(read_case, records)), self.labels, tolerance)

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        mask = output_name(record)
        files = {"mask": mask}
        if extras.overlays:
            files["overlay"] = "overlays" / mask.with_name(f"{stem(mask)}.png")
        if extras.probabilities:
            files["probabilities"] = map_name("probabilities" / mask, self.architecture.outputs)
        return files

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[list[Row]]:
        for prediction in self.predictions(cases, extras.probabilities):
            case, classes = prediction.case, prediction.classes
            files = self.output_files(case.record, extras)
            write_mask(folder / files["mask"], classes, case, self.labels)
            if extras.overlays:
                save_overlay(folder / files["overlay"], case, classes)
            if prediction.probabilities is not None:
                write_map(folder / files["probabilities"], prediction.probabilities, case)
            rows = measure(classes, case, self.labels)
            for index, row in enumerate(rows if prediction.removed is not None else [], 1):
                row["removed_pixels"] = int(np.count_nonzero(prediction.removed == index))
            yield rows

    def _answer(self, case: Case) -> np.ndarray:
        return like_input(self.labels.decode(next(self.predictions([case])).classes), case)

    def predictions(self, cases: Iterable[Case], probabilities: bool = False) -> Iterator[Prediction]:
        found = predict_cases(
            cases,
            self.preprocessing,
            self.forward,
            batch_size=self.forward.batch_size,
            probabilities=probabilities,
            choose=self.decision.choose,
        )
        return self.decision.clean(found)


def score_masks(predictions: Iterable[Prediction], labels: LabelScheme, tolerance: float) -> Scores:
    scores = SegmentationScores(labels, tolerance=tolerance)
    for prediction in predictions:
        scores.add(prediction.case, prediction.classes, None if prediction.removed is None else prediction.removed > 0)
    tables = {"images": scores.slice_rows(), "patients": scores.patient_rows()}
    if len(scores.case_rows()) < len(tables["images"]):
        tables["volumes"] = scores.case_rows()
    return Scores(scores.summary(), tables, scores.sections())
