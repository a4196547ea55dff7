"""How well a score that should grow with abnormality tells each other class from the normal ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jaxseg.data.case import Record
from jaxseg.data.listing import counted
from jaxseg.evaluation.bootstrap import RESAMPLES, interval_text, intervals_within_classes, patients_by_class
from jaxseg.evaluation.neighbours import THUMBNAIL
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Section, Table

DETECTORS = {
    "error": "Reconstruction error",
    "features": "Distance in its features",
    "pixels": "Distance in pixels",
    "imagenet": "Distance in ImageNet features",
}
_FEW_PATIENTS = 5


class AnomalyScores:
    """`scores` has a value for each record, by a key of `DETECTORS`. `unit` says what the records' patients are."""

    def __init__(
        self, records: Sequence[Record], scores: Mapping[str, np.ndarray], normal: Collection[str], unit: str
    ) -> None:
        self._records, self._scores, self._unit = records, scores, unit
        self._normal_name = " or ".join(normal)
        self._labels = np.array([self._normal_name if one.label in normal else one.label for one in records])
        self._patients = np.array([one.patient for one in records])
        self._patient_counts = patients_by_class(self._patients.tolist(), self._labels.tolist())
        others = sorted(self._patient_counts.keys() - {self._normal_name})
        self._classes = {name: self._sizes(name) | self._against_normal(name) for name in others}

    def summary(self) -> dict[str, Any]:
        return {"normal": self._sizes(self._normal_name), "classes": self._classes}

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"name": record.name, "class": record.label, "patient": record.patient}
            | {key: float(values[index]) for key, values in self._scores.items()}
            for index, record in enumerate(self._records)
        ]

    def cautions(self) -> list[str]:
        return [
            f"The held-out {name} images are of only {counted(count, self._unit)}, so "
            + ("their AUROCs have no interval." if count == 1 else "their intervals are too narrow.")
            for name, count in self._patient_counts.items()
            if count < _FEW_PATIENTS
        ]

    def lines(self) -> list[str]:
        """For the console."""
        lines = [f"AUROC against held-out {self._described(self._normal_name)}, with 95% intervals. Chance is 0.5."]
        for name, found in self._classes.items():
            lines.append(self._described(name))
            lines += [f"  {DETECTORS[key]:31}{_cell(found, key)}" for key in self._scores]
        return lines

    def section(self) -> Section:
        text = (
            f"AUROC is the chance that an image of a class scores higher than a held-out {self._normal_name} image: "
            "0.5 is chance and 1 is perfect. A distance is that to the closest training image: in the autoencoder's "
            f"fused features, in {THUMBNAIL} x {THUMBNAIL} grey pixels, or in a frozen ResNet-18's features. "
            "The last two need no training, so an autoencoder that does not beat them has shown nothing.\n"
            f"Intervals come from {RESAMPLES:,} resamples of whole {self._unit}s, within each class. "
            "A class also stands out if it was scanned or framed differently, whatever its disease."
        )
        rows = [
            {"Class": name, "Images": found["images"], f"{self._unit.capitalize()}s": found["patients"]}
            | {DETECTORS[key]: _cell(found, key) for key in self._scores}
            for name, found in self._classes.items()
        ]
        points = {
            name: {DETECTORS[key]: (found["auroc"][key], found["intervals"][key]) for key in self._scores}
            for name, found in self._classes.items()
        }
        names = [self._normal_name, *self._classes]
        values = {
            DETECTORS[key]: {name: scores[self._labels == name] for name in names}
            for key, scores in self._scores.items()
        }
        figures = [
            Figure("auroc", "AUROC, with its 95% interval. The dotted line is chance.", charts.aurocs(points)),
            Figure("anomaly-scores", "A dot for each image, and a line at its class's median.", charts.strips(values)),
        ]
        table = Table(f"AUROC against held-out {self._described(self._normal_name)}, with 95% intervals", rows)
        return Section("Finding the other classes", text, [table], figures)

    def _sizes(self, name: str) -> dict[str, Any]:
        return {"images": int((self._labels == name).sum()), "patients": self._patient_counts[name]}

    def _described(self, name: str) -> str:
        sizes = self._sizes(name)
        return f"{name} ({counted(sizes['images'], 'image')} of {counted(sizes['patients'], self._unit)})"

    def _against_normal(self, name: str) -> dict[str, Any]:
        chosen = np.isin(self._labels, [name, self._normal_name])
        labels = self._labels[chosen]
        ranks, abnormal = [_ranks(scores[chosen]) for scores in self._scores.values()], labels == name

        def areas(drawn: np.ndarray) -> list[float]:
            return [_auroc(one, abnormal, drawn) for one in ranks]

        intervals = intervals_within_classes(areas, self._patients[chosen].tolist(), labels.tolist())
        return {
            "auroc": dict(zip(self._scores, areas(np.ones(len(labels))), strict=True)),
            "intervals": dict(zip(self._scores, intervals, strict=True)) if intervals else dict.fromkeys(self._scores),
        }


def _ranks(scores: np.ndarray) -> np.ndarray:
    return np.unique(scores, return_inverse=True)[1]


def _auroc(ranks: np.ndarray, abnormal: np.ndarray, weights: np.ndarray) -> float:
    """The weighted share of (abnormal, normal) pairs in which the first ranks higher. A tie counts half.

    >>> _auroc(np.array([0, 1, 1, 2]), np.array([False, False, True, True]), np.ones(4))
    0.875
    """
    positives, negatives = (np.bincount(ranks, weights * side) for side in (abnormal, ~abnormal))
    return float(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))


def _cell(found: Mapping[str, Any], key: str) -> str:
    interval = found["intervals"][key]
    return f"{found['auroc'][key]:.3f}" + (f" ({interval_text(interval)})" if interval else "")
