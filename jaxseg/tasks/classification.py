"""A class for each whole image."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.read import read_case
from jaxseg.errors import refuse
from jaxseg.evaluation import metrics
from jaxseg.evaluation.classification import ClassificationScores, nearest_neighbour, thumbnails
from jaxseg.evaluation.rows import mean, number
from jaxseg.tasks.base import Extras, Row, Scores, Task
from jaxseg.training.losses import cross_entropy
from jaxseg.training.steps import Batch


class Classification(Task):
    """`predict` gives {class: probability}. A volume's are the mean of its slices'."""

    headline = ("balanced_accuracy", "accuracy", "baseline.balanced_accuracy")
    best_by = "balanced_accuracy"
    table = "predictions.csv"

    @staticmethod
    def activate(logits: Array) -> Array:
        return jax.nn.softmax(logits)

    def targets(self, records: Sequence[Record]) -> np.ndarray:
        """Each case's class, and a weight that makes every class count the same."""
        classes = self._classes(records)
        weights = len(classes) / len(set(classes)) / np.bincount(classes)[classes]
        return np.stack([classes, weights], axis=1).astype(np.float32)

    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        classes, weights = batch.targets[:, 0].astype(jnp.int32), batch.targets[:, 1]
        counts = jax.vmap(metrics.confusion, (0, 0, None))(logits.argmax(-1), classes, len(self.class_names))
        return {
            "loss": weights * cross_entropy(logits, classes),
            "weight": jnp.ones_like(weights),
            "confusion": counts,
        }

    def metrics(self, measures: Mapping[str, np.ndarray]) -> dict[str, float | None]:
        counts = measures["confusion"].sum(0)
        return {
            "accuracy": number(metrics.ccr(counts)),
            "balanced_accuracy": mean(metrics.sensitivity(counts)),
        }

    def score(self, records: Sequence[Record], training: Sequence[Record], *, tolerance: float) -> Scores:
        truth, probabilities, thumbs = self._classes(records), [], []
        for case, outputs in self.outputs(map(read_case, records)):
            probabilities.append(outputs.mean(0))
            thumbs.append(self._thumbnail(case))
        baseline = None
        if training:
            known = np.array([self._thumbnail(case) for case in map(read_case, training)])
            baseline = nearest_neighbour(known, self._classes(training), np.array(thumbs))
        scores = ClassificationScores(self.class_names)
        scores.add([record.name for record in records], truth, probabilities, baseline)
        return Scores(scores.summary(), {"images": scores.rows()}, scores.sections())

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        return {}

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[list[Row]]:
        for _, outputs in self.outputs(cases):
            shares = self._shares(outputs)
            columns = {f"probability:{name}": share for name, share in shares.items()}
            yield [{"predicted": max(shares, key=shares.__getitem__), **columns}]

    def _answer(self, case: Case) -> dict[str, float]:
        return self._shares(next(self.outputs([case]))[1])

    def _shares(self, outputs: np.ndarray) -> dict[str, float]:
        return dict(zip(self.class_names, outputs.mean(0).tolist(), strict=True))

    def _thumbnail(self, case: Case) -> np.ndarray:
        return thumbnails(self.preprocessing.windows(case)).mean(0)

    def _classes(self, records: Sequence[Record]) -> np.ndarray:
        known = {name: index for index, name in enumerate(self.class_names)}
        refuse(
            f"{record.name} is of class {record.label!r}, but the classes are {', '.join(known)}. Relabel or remove it."
            for record in records
            if record.label not in known
        )
        return np.array([known[record.label or ""] for record in records])
