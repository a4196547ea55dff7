"""A class for every pixel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.labels import IGNORE, LabelMap
from jaxseg.data.read import read_case
from jaxseg.data.restore import Prediction, predict_cases
from jaxseg.data.scans import stem
from jaxseg.data.write import map_name, measure, output_name, write_map, write_mask
from jaxseg.evaluation import metrics
from jaxseg.evaluation.figures import save_overlay
from jaxseg.evaluation.rows import mean
from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.tasks.base import Extras, Row, Scores, Task, like_input
from jaxseg.training.losses import cross_entropy
from jaxseg.training.steps import Batch


class Segmentation(Task):
    """`predict` gives a mask of the input's own shape, in the label values of the training masks."""

    labels: LabelMap

    needs_masks = True
    headline = ("dice", "patient_dice", "ccr", "background_ccr")
    best_by = "dice"
    table = "measurements.csv"

    @staticmethod
    def activate(logits: Array) -> Array:
        return jax.nn.sigmoid(logits) if logits.shape[-1] == 1 else jax.nn.softmax(logits)

    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        predicted = logits[..., 0] > 0 if logits.shape[-1] == 1 else logits.argmax(-1)
        return {
            "loss": cross_entropy(logits, batch.targets).sum((1, 2)),
            "weight": (batch.targets != IGNORE).sum((1, 2), jnp.float32),
            "confusion": jax.vmap(metrics.confusion, (0, 0, None))(predicted, batch.targets, self.labels.count),
        }

    def metrics(self, measures: Mapping[str, np.ndarray]) -> dict[str, float | None]:
        counts = measures["confusion"]
        return {"accuracy": mean(metrics.ccr(counts)), "dice": mean(map(mean, metrics.dice(counts)[:, 1:]))}

    def score(self, records: Sequence[Record], training: Sequence[Record], *, tolerance: float) -> Scores:
        return score_masks(self._predictions(map(read_case, records)), self.labels, tolerance)

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        mask = output_name(record)
        files = {"mask": mask}
        if extras.overlays:
            files["overlay"] = "overlays" / mask.with_name(f"{stem(mask)}.png")
        if extras.probabilities:
            files["probabilities"] = map_name("probabilities" / mask, self.architecture.outputs)
        return files

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[list[Row]]:
        for prediction in self._predictions(cases, extras.probabilities):
            case, classes = prediction.case, prediction.classes
            files = self.output_files(case.record, extras)
            write_mask(folder / files["mask"], classes, case, self.labels)
            if extras.overlays:
                save_overlay(folder / files["overlay"], case, classes)
            if prediction.probabilities is not None:
                write_map(folder / files["probabilities"], prediction.probabilities, case)
            yield measure(classes, case, self.labels)

    def _answer(self, case: Case) -> np.ndarray:
        return like_input(self.labels.decode(next(self._predictions([case])).classes), case)

    def _predictions(self, cases: Iterable[Case], probabilities: bool = False) -> Iterator[Prediction]:
        return predict_cases(
            cases,
            self.preprocessing,
            self.forward,
            batch_size=self.forward.batch_size,
            probabilities=probabilities,
        )


def score_masks(predictions: Iterable[Prediction], labels: LabelMap, tolerance: float) -> Scores:
    scores = SegmentationScores(labels, tolerance=tolerance)
    for prediction in predictions:
        scores.add(prediction.case, prediction.classes)
    tables = {"images": scores.slice_rows(), "patients": scores.patient_rows()}
    if len(scores.case_rows()) < len(tables["images"]):
        tables["volumes"] = scores.case_rows()
    return Scores(scores.summary(), tables, scores.sections())
