"""Segmentation scores at the masks' own resolution, gathered one case at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import mode
from typing import Any

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.labels import Coverage, LabelScheme
from jaxseg.data.measurements import sizes
from jaxseg.data.partition import GROUP_PREFIX
from jaxseg.data.stacks import DEEPEST_STACK, follows, scans, stacked
from jaxseg.errors import JaxsegError
from jaxseg.evaluation import metrics
from jaxseg.evaluation.agreement import agreement
from jaxseg.evaluation.bootstrap import intervals
from jaxseg.evaluation.boundary import Boundary, boundary_scores
from jaxseg.evaluation.counts import label_counts
from jaxseg.evaluation.rows import Row, column, mean, number
from jaxseg.reporting import segmentation_tables
from jaxseg.reporting.page import Section
from jaxseg.reporting.segmentation_pictures import ScoredCase, SegmentationPictures

_OVERLAPS = (metrics.dice, metrics.iou, metrics.sensitivity, metrics.precision)
_EMPTY = ("both_empty", "misses", "false_alarms")
_REMOVED = ("removed_pixels", "removed_foreground")
_UNITS = {"volume_ml": "mL", "area_mm2": "mm²", "pixels": "pixels"}  # the first that a scan has
_MOST_PENDING_PIXELS = 2**28


class SegmentationScores:
    """Scores per slice, case, scan and patient. Only scores, a few small pictures and the latest scan are kept.

    A scan is a volume, a picture, or pictures that are its numbered slices.

    A row's score is the mean over the labels for which it is defined; with several labels
    the row also holds each one's, as "dice:NAME". A distance carries its unit in its key ("hd95_mm",
    "hd95_pixels"), so no mean can mix units. `tolerance` is that of surface Dice, in each case's unit.
    """

    def __init__(self, labels: LabelScheme, *, tolerance: float = 2.0) -> None:
        if not 0 <= tolerance < np.inf:
            raise JaxsegError(f"The surface Dice tolerance is {tolerance}. Give a distance of 0 or more.")
        if len(set(labels.names[1:])) < len(labels.foreground):
            raise JaxsegError(f"Two labels share a name in {labels.names}. Give each its own.")
        self._labels, self._tolerance = labels, float(tolerance)
        self._suffixes = [f":{name}" for name in labels.names[1:]] if len(labels.foreground) > 1 else [""]
        self._slices: list[dict[str, Any]] = []
        self._cases: list[dict[str, Any]] = []
        self._scans: list[dict[str, Any]] = []
        self._pending: list[ScoredCase] = []  # cases that the next may continue
        self._patients: dict[str, np.ndarray] = {}
        self._empty = np.zeros((len(_EMPTY), len(labels.foreground)), int)
        self._pictures, self._patients_known = SegmentationPictures(labels), True
        self._intervals: dict[str, dict[str, Any]] = {}  # by suffix, until the next case

    def add(self, case: Case, predicted: np.ndarray | Coverage, removed: np.ndarray | None = None) -> None:
        """Score classes (D, H, W), or another mask's coverage. `removed` marks the pixels that clean-up deleted."""
        name, patient = case.record.name, case.record.patient or case.record.name
        found = self._checked(case, predicted)
        truth = self._labels.coverage(case)
        if removed is not None and (removed.shape != truth.rows.shape or removed.dtype != bool):
            raise JaxsegError(f"{name}: the removed pixels must be booleans of the mask's shape, {truth.rows.shape}.")
        first, distances = len(self._slices), self._distances(case, found, truth)
        by_slice = np.array([label_counts(truth[index], found[index]) for index in range(len(truth.rows))])
        for index, counts in enumerate(by_slice):
            _, true, shown = (pixels[1:, 1] > 0 for pixels in metrics.margins(counts))
            self._empty += [~true & ~shown & counts[1:].any((1, 2)), true & ~shown, ~true & shown]
            row = {"name": name, "slice": index, "patient": patient, **self._overlaps(counts)}
            gone = None if removed is None else removed[index]
            if gone is not None:
                lost = truth.rows[index][gone]
                row |= dict(
                    zip(_REMOVED, (int(truth.known[lost].sum()), int(truth.table[lost].any(1).sum())), strict=True)
                )
            self._slices.append(row if case.geometry.is_volume else row | distances)
        self._await_scan(ScoredCase(case, truth, found, by_slice))
        total, removals = by_slice.sum(0), _removals(self._slices[first:])
        self._cases.append({"name": name, "patient": patient, **self._overlaps(total), **distances, **removals})
        self._patients[patient] = self._patients.get(patient, 0) + total
        self._intervals.clear()
        self._patients_known &= bool(case.record.patient) and not patient.startswith(GROUP_PREFIX)

    def slice_rows(self) -> list[dict[str, Any]]:
        """A row per 2D image, or per slice of a volume; those have no distances."""
        return list(self._slices)

    def case_rows(self) -> list[dict[str, Any]]:
        """A row per 2D image or whole volume."""
        return list(self._cases)

    def scan_rows(self) -> list[dict[str, Any]]:
        """A row per scan, with each label's true and predicted size. A stack of pictures has its first one's name."""
        self._finish_scans()
        return list(self._scans)

    def patient_rows(self) -> list[dict[str, Any]]:
        """A row per patient: overlaps from counts pooled over the slices, distances as the cases' mean."""
        cases = defaultdict(list)
        for row in self._cases:
            cases[row["patient"]].append(row)
        keys = dict.fromkeys(key for row in self._cases for key in row if key.startswith(Boundary._fields))
        return [
            {"patient": patient, "cases": len(cases[patient])}
            | self._overlaps(counts)
            | _means(cases[patient], keys)
            | _removals(cases[patient])
            for patient, counts in self._patients.items()
        ]

    def summary(self) -> dict[str, Any]:
        """Means as strict JSON. "hd95" and "surface_dice" are None if the cases' units differ."""
        patients, scans = self.patient_rows(), self.scan_rows()
        units = [unit for unit in ("mm", "pixels") if any(f"hd95_{unit}" in row for row in self._cases)]

        def scores(suffix: str, empty: np.ndarray) -> dict[str, Any]:
            overlaps = [overlap.__name__ for overlap in _OVERLAPS]
            by_unit = [f"{key}_{unit}" for key in Boundary._fields for unit in units]
            distances = _means(self._cases, by_unit, suffix)
            if suffix not in self._intervals:
                spans = [span for rows in (scans, self._slices) for span in intervals(rows, ["dice" + suffix])]
                spans += intervals(patients, [key + suffix for key in overlaps])
                keys = ["scan_dice", "dice", *(f"patient_{key}" for key in overlaps)]
                self._intervals[suffix] = dict(zip(keys, spans, strict=True))
            return {
                "scan_dice": mean(column(scans, "dice" + suffix)),
                **_means(self._slices, overlaps, suffix),
                **{f"patient_{key}": value for key, value in _means(patients, overlaps, suffix).items()},
                **{key: distances[f"{key}_{units[0]}"] if len(units) == 1 else None for key in Boundary._fields},
                **distances,
                **dict(zip(_EMPTY, empty.tolist(), strict=True)),
                "intervals": self._intervals[suffix],
            }

        removed = {key.removeprefix("removed_"): count for key, count in _removals(self._cases).items()}
        touched = sum(bool(row.get("removed_pixels")) for row in self._cases)
        classes = zip(self._labels.names[1:], self._suffixes, self._empty.T, strict=True)
        return {
            **_means(self._slices, ["ccr", "background_ccr"]),
            **scores("", self._empty.sum(1)),
            **{f"patient_{key}": value for key, value in _means(patients, ["ccr", "background_ccr"]).items()},
            "distance_units": units,
            "tolerance": self._tolerance,
            "slices": len(self._slices),
            "cases": len(self._cases),
            "scans": len(scans),
            "patients": len(patients),
            **({"removed": removed | {"cases": touched}} if removed else {}),
            "per_class": {name: scores(suffix, empty) | _agreement(scans, suffix) for name, suffix, empty in classes},
        }

    def sections(self, *, ccr: bool = False) -> list[Section]:
        """The first says how well. `ccr` sets that score beside Dice, as the papers do."""
        unit = segmentation_tables.PATIENT if self._patients_known else segmentation_tables.GROUP
        summary, scans, pictures = self.summary(), self.scan_rows(), self._pictures.sections()
        return [
            segmentation_tables.overview(summary, scans, unit, ccr),
            *pictures[:1],
            *segmentation_tables.agreement(summary, scans),
            *pictures[1:],
            segmentation_tables.details(summary, self._slices, scans, self.patient_rows(), unit, ccr),
        ]

    def _await_scan(self, scored: ScoredCase) -> None:
        pending, case = self._pending, scored.case
        room = len(pending) < min(DEEPEST_STACK, _MOST_PENDING_PIXELS / case.pixels.size)
        if pending and not (room and not case.geometry.is_volume and follows(pending[-1].case.record, case.record)):
            self._finish_scans()
        self._pending.append(scored)

    def _finish_scans(self) -> None:
        """Which pictures form a scan is decided anew, so that it does not depend on who predicted them."""
        pending, self._pending = self._pending, []
        rows = self._cases[len(self._cases) - len(pending) :]
        joined = zip(stacked((one.case for one in pending), DEEPEST_STACK), pending, rows, strict=True)
        for found in scans(joined, lambda one: one[0]):
            _, scan, own = zip(*found, strict=True)
            counts = np.sum([one.counts.sum(0) for one in scan], axis=0)
            row = {key: own[0][key] for key in ("name", "patient")} | {"slices": sum(len(one.counts) for one in scan)}
            self._scans.append(row | self._overlaps(counts) | self._sizes(counts, scan) | _removals(own))
            self._pictures.offer(scan, self._scans[-1])

    def _sizes(self, counts: np.ndarray, scan: Sequence[ScoredCase]) -> dict[str, Any]:
        """A stack of pictures has no thickness, and so only pixels."""
        one = sizes(1, scan[0].case) if len(scan) == 1 else {"pixels": 1}
        key = next(key for key in _UNITS if one.get(key))
        row: dict[str, Any] = {"unit": _UNITS[key]}
        for suffix, own in zip(self._suffixes, counts[1:], strict=True):
            for name, pixels in (("true_size", own[1].sum()), ("predicted_size", own[:, 1].sum())):
                row[name + suffix] = sizes(int(pixels), scan[0].case)[key] if own.any() else None
        return row

    def _checked(self, case: Case, predicted: np.ndarray | Coverage) -> Coverage:
        name = case.record.name
        if case.mask is None:
            raise JaxsegError(f"{name} has no mask to be scored against. Give data with masks.")
        if isinstance(predicted, Coverage):
            return predicted
        if predicted.shape != case.mask.shape:
            raise JaxsegError(
                f"{name}: the prediction has shape {predicted.shape} but the mask has {case.mask.shape}. "
                "Predict on the image's own grid."
            )
        if predicted.dtype.kind not in "biu" or predicted.min() < 0 or predicted.max() >= self._labels.count:
            raise JaxsegError(f"{name}: a prediction must hold class indices, 0 to {self._labels.count - 1}.")
        return self._labels.coverage(predicted)

    def _overlaps(self, counts: np.ndarray) -> dict[str, float | None]:
        row = {"ccr": number(metrics.ccr(counts[0])), "background_ccr": number(metrics.background_ccr(counts[0]))}
        return row | self._by_class({overlap.__name__: overlap(counts)[1:, 1].tolist() for overlap in _OVERLAPS})

    def _distances(self, case: Case, predicted: Coverage, truth: Coverage) -> dict[str, float | None]:
        spacing, unit = case.geometry.spacing or (1, 1, 1), "mm" if case.geometry.spacing else "pixels"
        if not case.geometry.is_volume:
            predicted, truth, spacing = predicted[0], truth[0], spacing[1:]
        known = truth.known[truth.rows]
        scores = [
            boundary_scores(predicted.covers(label) & known & drawn, truth.covers(label), spacing, self._tolerance)
            for label, drawn in enumerate(truth.annotated, 1)
        ]
        return self._by_class({f"{key}_{unit}": [getattr(s, key) for s in scores] for key in Boundary._fields})

    def _by_class(self, scores: Mapping[str, Sequence[float]]) -> dict[str, float | None]:
        return {key: mean(values) for key, values in scores.items()} | {
            key + suffix: number(value)
            for key, values in scores.items()
            for suffix, value in zip(self._suffixes, values, strict=True)
        }


def _agreement(scans: Sequence[Row], suffix: str) -> dict[str, Any]:
    """Over the scans in which the label was drawn, and which have the commonest unit."""
    unit = mode([row["unit"] for row in scans] or [None])
    if not (pairs := segmentation_tables.size_pairs(scans, suffix, unit)):
        return {}
    return {"agreement": {"unit": unit, "scans": len(pairs), **agreement(*zip(*pairs, strict=True))}}


def _removals(rows: Sequence[Row]) -> dict[str, int]:
    """The sums of the rows' removed pixels, or nothing where no clean-up ran."""
    cleaned = [row for row in rows if _REMOVED[0] in row]
    return {key: sum(row[key] for row in cleaned) for key in _REMOVED if cleaned}


def _means(rows: Sequence[Row], keys: Iterable[str], suffix: str = "") -> dict[str, float | None]:
    return {key: mean(column(rows, key + suffix)) for key in keys}
