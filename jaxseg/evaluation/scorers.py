"""From a predictor's results to scores, tables and the sections of a report."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxseg.data.case import Record, class_indices
from jaxseg.data.read import read_case
from jaxseg.evaluation.bootstrap import interval_text
from jaxseg.evaluation.classification import ClassificationScores
from jaxseg.evaluation.neighbours import nearest, thumbnail
from jaxseg.evaluation.reconstruction import ReconstructionScores
from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.inference.predictor import Predictor, Row
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.inference.segmentation import Prediction, SegmentationPredictor
from jaxseg.models.catalogue import catalogue
from jaxseg.reporting.console import dice_line, score_line
from jaxseg.reporting.page import Section


class Scores(NamedTuple):
    summary: Row
    tables: dict[str, list[Row]]  # by the stem of their CSV file; "images" is always there
    sections: list[Section]


@dataclass(frozen=True)
class Scorer[Scored: Predictor](ABC):
    predictor: Scored
    tolerance: float  # of surface Dice

    headline: ClassVar[tuple[str, ...]] = ()  # the scores worth printing

    @abstractmethod
    def score(self, records: Sequence[Record], training: Sequence[Record] = ()) -> Scores:
        """Baselines learn from `training`."""

    def line(self, summary: Row) -> str:
        """For the console."""
        return score_line(summary, self.headline)


class SegmentationScorer(Scorer[SegmentationPredictor]):
    def score(self, records: Sequence[Record], training: Sequence[Record] = ()) -> Scores:
        return self.score_masks(self.predictor.predictions(map(read_case, records)))

    def score_masks(self, predictions: Iterable[Prediction]) -> Scores:
        scores = SegmentationScores(self.predictor.labels, tolerance=self.tolerance)
        for one in predictions:
            scores.add(one.case, one.classes, None if one.removed is None else one.removed > 0)
        return gathered(scores, ccr=self._follows_a_paper)

    def line(self, summary: Row) -> str:
        papers = f"; per slice, {score_line(summary, ('dice', 'ccr', 'background_ccr'))}"
        return dice_line(summary) + papers * self._follows_a_paper

    @property
    def _follows_a_paper(self) -> bool:
        named = catalogue().get(self.predictor.spec.name)
        return bool(named and named.recipe != "planned")


class ClassificationScorer(Scorer[Predictor]):
    headline = ("balanced_accuracy", "accuracy", "baseline.balanced_accuracy")

    def score(self, records: Sequence[Record], training: Sequence[Record] = ()) -> Scores:
        names, windows = self.predictor.class_names, self.predictor.preprocessing.windows
        truth, probabilities, thumbs = class_indices(records, names), [], []
        for case, outputs in self.predictor.outputs(map(read_case, records)):
            probabilities.append(outputs.mean(0))
            thumbs.append(thumbnail(windows(case)))
        baseline = None
        if training:
            closest, _ = nearest((thumbnail(windows(case)) for case in map(read_case, training)), thumbs)
            baseline = class_indices(training, names)[closest]
        scores = ClassificationScores(names)
        patients = [record.patient or record.name for record in records]
        scores.add([record.name for record in records], truth, probabilities, baseline, patients)
        return self._gathered(scores)

    def pooled(self, tables: Iterable[Sequence[Row]]) -> Scores:
        """The scores of several "images" tables as one."""
        scores = ClassificationScores(self.predictor.class_names)
        for rows in tables:
            scores.add_rows(rows)
        return self._gathered(scores)

    def line(self, summary: Row) -> str:
        spreads = [f"{key} {interval_text(interval)}" for key, interval in summary["intervals"].items() if interval]
        return super().line(summary) + (f" (95% intervals: {', '.join(spreads)})" if spreads else "")

    @staticmethod
    def _gathered(scores: ClassificationScores) -> Scores:
        return Scores(scores.summary(), {"images": scores.rows()}, scores.sections())


class ReconstructionScorer(Scorer[ReconstructionPredictor]):
    headline = ("mse", "mean_image_mse")

    def score(self, records: Sequence[Record], training: Sequence[Record] = ()) -> Scores:
        total, count = np.zeros(self.predictor.model.head.shape), 0
        for case in map(read_case, training or records):
            originals = self.predictor.originals(case)
            total, count = total + originals.sum(0), count + len(originals)
        scores = ReconstructionScores(total / count)
        for case, images in self.predictor.outputs(map(read_case, records)):
            name = case.record.name
            names = [f"{name} [{index}]" for index in range(len(images))] if len(images) > 1 else [name]
            scores.add(names, self.predictor.originals(case), images)
        sections = scores.sections(held_out=set(records).isdisjoint(training))
        return Scores(scores.summary(), {"images": scores.rows()}, sections)


_SCORERS: dict[str, type[Scorer[Any]]] = {
    "segmentation": SegmentationScorer,
    "classification": ClassificationScorer,
    "reconstruction": ReconstructionScorer,
}


def scorer_for(predictor: Predictor, tolerance: float) -> Scorer[Any]:
    return _SCORERS[predictor.spec.task](predictor, tolerance)


def gathered(scores: SegmentationScores, ccr: bool = False) -> Scores:
    tables = {"images": scores.slice_rows(), "scans": scores.scan_rows(), "patients": scores.patient_rows()}
    if len(scores.case_rows()) < len(tables["images"]):
        tables["volumes"] = scores.case_rows()
    return Scores(scores.summary(), tables, scores.sections(ccr=ccr))
