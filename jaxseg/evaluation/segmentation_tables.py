"""Segmentation scores as a section of the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jaxseg.evaluation.report import Section, Table
from jaxseg.evaluation.rows import Row

_OVERLAPS = {"dice": "Dice", "iou": "IoU", "sensitivity": "Sensitivity", "precision": "Precision"}
_SCORES = {"ccr": "CCR", "background_ccr": "All-background CCR", **_OVERLAPS}
_EMPTY = {"both_empty": "Both empty", "misses": "Missed", "false_alarms": "False alarms"}
_TEXT = (
    "Scored at the masks' own resolution. CCR is the share of pixels given the right class: it means "
    "something only above the all-background CCR, so read Dice beside it. Per patient, counts are pooled.\n"
    "Where truth and prediction are both empty, a class is counted apart and enters no mean but CCR. Where "
    "just one is, Dice and surface Dice are 0 and HD95 is the image's diagonal. HD95 is the larger of the "
    "two directed 95th percentiles of distance between outlines; surface Dice is the share of both outlines "
    "within the tolerance of the other. Both are 3D for a volume and 2D for an image."
)


def section(summary: Mapping[str, Any], slices: Sequence[Row], patients: Sequence[Row]) -> Section:
    distances = {
        key: heading
        for unit in summary["distance_units"]
        for key, heading in {
            f"hd95_{unit}": f"HD95 ({unit})",
            f"surface_dice_{unit}": f"Surface Dice ({summary['tolerance']:g} {unit})",
        }.items()
    }
    means = [
        {"Mean over": "Slices", "Count": summary["slices"], **_pick(summary, _SCORES)},
        {"Mean over": "Patients", "Count": summary["patients"], **_pick(summary, _SCORES, "patient_")},
    ]
    classes = dict(summary["per_class"])
    per_class = {**_OVERLAPS, "patient_dice": "Dice per patient", **distances, **_EMPTY}
    class_rows = [{"Label": name, **_pick(scores, per_class)} for name, scores in classes.items()]
    if len(classes) > 1:
        class_rows.append({"Label": "All", **_pick(summary, per_class)})
    images = zip(image_names(slices), slices, strict=True)
    tables = [
        Table("Means", means),
        Table("Per label (overlaps and counts are per slice, distances per case)", class_rows),
        Table("Per patient", [_pick(row, {"patient": "Patient", **_SCORES, **distances}) for row in patients]),
        Table("Per image", [{"Image": name, **_pick(row, _SCORES | distances)} for name, row in images]),
    ]
    return Section("Scores", _TEXT, tables)


def image_names(slices: Sequence[Row]) -> list[str]:
    """
    >>> image_names([{"name": name, "slice": i} for name, i in [("a.png", 0), ("b.nii", 0), ("b.nii", 1)]])
    ['a.png', 'b.nii, slice 0', 'b.nii, slice 1']
    """
    depths = Counter(row["name"] for row in slices)
    return [f"{row['name']}, slice {row['slice']}" if depths[row["name"]] > 1 else row["name"] for row in slices]


def _pick(row: Row, headings: Mapping[str, str], prefix: str = "") -> dict[str, Any]:
    return {heading: row[prefix + key] for key, heading in headings.items() if prefix + key in row}
