"""Segmentation scores as a section of the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from jaxseg.data.listing import counted
from jaxseg.evaluation.bootstrap import RESAMPLES
from jaxseg.evaluation.rows import Row
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Highlight, Section, Table

PATIENT, GROUP = "patient", "group"  # what images are pooled by, with and without patient ids
_OVERLAPS = {"dice": "Dice", "iou": "IoU", "sensitivity": "Sensitivity", "precision": "Precision"}
_SCORES = {**_OVERLAPS, "ccr": "CCR", "background_ccr": "All-background CCR"}
_EMPTY = {"both_empty": "Both empty", "misses": "Missed", "false_alarms": "False alarms"}
_REMOVED = {"removed_pixels": "Removed pixels", "removed_foreground": "Of them foreground"}
_DEFINITIONS = (
    "Scored at the masks' own resolution. CCR is the share of pixels given the right class: it means "
    "something only above the all-background CCR, so read Dice beside it. Per {unit}, counts are pooled. "
    f"Intervals are 95% percentile intervals from {RESAMPLES:,} resamples of whole {{unit}}s; with few of "
    "those they are too narrow.\n"
    "Where truth and prediction are both empty, a class is counted apart and enters no mean but CCR. Where "
    "just one is, Dice and surface Dice are 0 and HD95 is the image's diagonal. HD95 is the larger of the "
    "two directed 95th percentiles of distance between outlines; surface Dice is the share of both outlines "
    "within the tolerance of the other. Both are 3D for a volume and 2D for an image."
)


def section(summary: Mapping[str, Any], slices: Sequence[Row], patients: Sequence[Row], unit: str) -> Section:
    """`unit` is PATIENT or GROUP."""
    dice = {row["patient"]: row["dice"] for row in patients if row["dice"] is not None}
    figures = []
    if len(dice) > 1:
        interval = summary["intervals"]["patient_dice"]
        chart = charts.ranking(dice, f"Dice per {unit}", summary["patient_dice"], interval, unit)
        figures.append(Figure("patients", f"Each {unit}'s Dice, from counts pooled over its slices.", chart))
    return Section(
        "Scores",
        _clean_up(summary),
        _tables(summary, slices, patients, unit),
        figures,
        highlights=_highlights(summary, list(dice.values()), unit),
        small_print=_DEFINITIONS.format(unit=unit),
    )


def _highlights(summary: Mapping[str, Any], dice: Sequence[float], unit: str) -> list[Highlight]:
    """Dice per patient leads, unless the patients are unknown."""
    if not dice:
        return []

    def mean(name: str, key: str, *details: str) -> Highlight:
        interval = summary["intervals"][key]
        spread = [f"95% interval {_span(interval)}"] if interval else []
        return Highlight(name, "n/a" if summary[key] is None else f"{summary[key]:.3f}", ", ".join([*spread, *details]))

    by_patient = mean(f"Mean Dice per {unit}", "patient_dice", counted(len(dice), unit))
    by_slice = mean("Mean Dice per slice", "dice")
    return [
        *((by_patient, by_slice) if unit == PATIENT else (by_slice, by_patient)),
        Highlight(f"Median Dice per {unit}", f"{median(dice):.3f}", f"range {_span([min(dice), max(dice)])}"),
        *(mean(f"{_OVERLAPS[key]} per {unit}", f"patient_{key}") for key in ("sensitivity", "precision")),
    ]


def _clean_up(summary: Mapping[str, Any]) -> str:
    if not (removed := summary.get("removed")):
        return ""
    if not removed["pixels"]:
        return "Connected-component clean-up removed nothing."
    return (
        f"Connected-component clean-up removed {removed['pixels']:,} predicted pixels from "
        f"{removed['cases']:,} of {counted(summary['cases'], 'case')}; {removed['foreground']:,} of those pixels "
        f"({removed['foreground'] / removed['pixels']:.0%}) were truly foreground. The scores are those after it."
    )


def _tables(summary: Mapping[str, Any], slices: Sequence[Row], patients: Sequence[Row], unit: str) -> list[Table]:
    distances = {
        key: heading
        for length in summary["distance_units"]
        for key, heading in {
            f"hd95_{length}": f"HD95 ({length})",
            f"surface_dice_{length}": f"Surface Dice ({summary['tolerance']:g} {length})",
        }.items()
    }
    means = [
        {"Mean over": f"{unit.capitalize()}s", "Count": summary["patients"], **_pick(summary, _SCORES, "patient_")},
        {"Mean over": "Slices", "Count": summary["slices"], **_pick(summary, _SCORES)},
    ]
    classes = list(summary["per_class"].items())
    several = len(classes) > 1
    class_rows = [
        {
            "Label": name,
            f"Dice per {unit}": scores["patient_dice"],
            "95% interval": _span(scores["intervals"]["patient_dice"]),
            **_pick(scores, _OVERLAPS | distances | _EMPTY),
        }
        for name, scores in classes + [("All", summary)] * several
    ]
    columns = (
        {"dice": "Dice", **{f"dice:{name}": f"Dice, {name}" for name, _ in classes}} | _SCORES | distances | _REMOVED
    )
    worst_first = sorted(patients, key=lambda row: 2 if row["dice"] is None else row["dice"])
    images = zip(image_names(slices), slices, strict=True)
    return [
        Table("Means", means),
        Table("Per label (other overlaps and counts are per slice, distances per case)", class_rows),
        Table(
            f"Per {unit}, worst first", [_pick(row, {"patient": unit.capitalize()} | columns) for row in worst_first]
        ),
        Table("Per image", [{"Image": name, **_pick(row, columns)} for name, row in images]),
    ]


def image_names(slices: Sequence[Row]) -> list[str]:
    """
    >>> image_names([{"name": name, "slice": i} for name, i in [("a.png", 0), ("b.nii", 0), ("b.nii", 1)]])
    ['a.png', 'b.nii, slice 0', 'b.nii, slice 1']
    """
    depths = Counter(row["name"] for row in slices)
    return [f"{row['name']}, slice {row['slice']}" if depths[row["name"]] > 1 else row["name"] for row in slices]


def _span(interval: Sequence[float] | None) -> str | None:
    return f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else None


def _pick(row: Row, headings: Mapping[str, str], prefix: str = "") -> dict[str, Any]:
    return {heading: row[prefix + key] for key, heading in headings.items() if prefix + key in row}
