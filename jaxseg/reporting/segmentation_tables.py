"""Segmentation scores as sections of the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from jaxseg.data.listing import counted
from jaxseg.evaluation.bootstrap import RESAMPLES
from jaxseg.evaluation.rows import Row
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Highlight, Section, Table

PATIENT, GROUP = "patient", "group"  # what images are pooled by, with and without patient ids
_OVERLAPS = {"dice": "Dice", "iou": "IoU", "sensitivity": "Sensitivity", "precision": "Precision"}
_CCR = {"ccr": "CCR", "background_ccr": "All-background CCR"}
_EMPTY = {"both_empty": "Both empty", "misses": "Missed", "false_alarms": "False alarms"}
_REMOVED = {"removed_pixels": "Removed pixels", "removed_foreground": "Of them foreground"}
_AGREEMENT = {
    "scans": "Scans",
    "mean": "Mean true size ({})",
    "bias": "Bias ({})",
    "low": "Lower limit ({})",
    "high": "Upper limit ({})",
    "largest_error": "Largest error ({})",
    "icc": "ICC",
}
_AGREEMENT_TEXT = (
    "The bias is the mean of the predicted less the true size. About 95% of scans are expected between the limits of "
    "agreement, which treat the scans as independent. The ICC is of absolute agreement, and 1 is perfect."
)
_MOST_PLOTS = 12
_CCR_TEXT = "CCR is the share of pixels given the right class: it means something only above the all-background CCR.\n"
_DEFINITIONS = (
    "Scored at the masks' own resolution. Per scan and per {unit}, counts are pooled. "
    f"Intervals are 95% percentile intervals from {RESAMPLES:,} resamples of whole {{unit}}s; with few of "
    "those they are too narrow.\n"
    "Where truth and prediction are both empty, a class is counted apart and enters no mean of overlaps. Where "
    "just one is, Dice and surface Dice are 0 and HD95 is the image's diagonal. HD95 is the larger of the "
    "two directed 95th percentiles of distance between outlines; surface Dice is the share of both outlines "
    "within the tolerance of the other. Both are 3D for a volume and 2D for an image."
)


def overview(summary: Mapping[str, Any], scans: Sequence[Row], unit: str, ccr: bool) -> Section:
    """What was segmented, and how well. `unit` is PATIENT or GROUP."""
    dice = {row["name"]: row["dice"] for row in scans if row["dice"] is not None}
    interval, figures, highlights = summary["intervals"]["scan_dice"], [], []
    if len(dice) > 1:
        chart = partial(charts.ranking, dice, "Dice per scan", summary["scan_dice"], interval, "scan")
        figures.append(Figure("scans", "Each scan's Dice, as the mean over its labels.", chart))
    if dice:
        spread = f"95% interval {_span(interval)}, " if interval else ""
        sizes = f"{counted(len(dice), 'scan')} of {counted(summary['patients'], unit)}"
        worst = min(dice, key=dice.__getitem__)
        highlights = [
            Highlight("Mean Dice per scan", f"{summary['scan_dice']:.3f}", spread + sizes),
            Highlight("Median", f"{median(dice.values()):.3f}"),
            Highlight("Worst", f"{dice[worst]:.3f}", worst),
        ]
        highlights += [Highlight(_CCR[key], f"{summary[key]:.4f}", "mean per slice") for key in _CCR if ccr]
    rows = [
        {"Label": name, "Dice per scan": scores["scan_dice"], "95% interval": _span(scores["intervals"]["scan_dice"])}
        | _pick(scores, _distances(summary))
        for name, scores in summary["per_class"].items()
    ]
    return Section("Scores", _clean_up(summary), [Table("What was segmented", rows)], figures, highlights)


def agreement(summary: Mapping[str, Any], scans: Sequence[Row]) -> list[Section]:
    """None for a single scan."""
    labels = summary["per_class"]
    found = {name: one["agreement"] for name, one in labels.items() if one.get("agreement", {}).get("scans", 0) > 1}
    if not found:
        return []
    unit = next(iter(found.values()))["unit"]
    rows = [
        {"Label": name, **_pick(one, {key: text.format(unit) for key, text in _AGREEMENT.items()})}
        for name, one in found.items()
    ]
    shown = sorted(found, key=lambda name: found[name]["icc"] or 0)[:_MOST_PLOTS]
    pairs = {name: np.array(size_pairs(scans, f":{name}" * (len(labels) > 1), unit)) for name in found if name in shown}
    limits = {name: [found[name][key] for key in ("low", "bias", "high")] for name in pairs}
    chart = partial(charts.bland_altman, pairs, limits, unit)
    caption = "Bland-Altman plots, with a point for each scan." + " These labels agree least." * (
        len(found) > len(pairs)
    )
    return [
        Section("Agreement in size", _AGREEMENT_TEXT, [Table("Per label", rows)], [Figure("agreement", caption, chart)])
    ]


def size_pairs(scans: Sequence[Row], suffix: str, unit: str | None) -> list[tuple[float, float]]:
    """A label's true and predicted size in each scan that has them in that unit."""
    measured = (row for row in scans if row["unit"] == unit and row[f"true_size{suffix}"] is not None)
    return [(row[f"true_size{suffix}"], row[f"predicted_size{suffix}"]) for row in measured]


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


def _distances(summary: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: heading
        for length in summary["distance_units"]
        for key, heading in {
            f"hd95_{length}": f"HD95 ({length})",
            f"surface_dice_{length}": f"Surface Dice ({summary['tolerance']:g} {length})",
        }.items()
    }


def details(
    summary: Mapping[str, Any],
    slices: Sequence[Row],
    scans: Sequence[Row],
    patients: Sequence[Row],
    unit: str,
    ccr: bool,
) -> Section:
    distances, shown = _distances(summary), _OVERLAPS | (_CCR if ccr else {})
    means = [
        {"Mean over": f"{unit.capitalize()}s", "Count": summary["patients"], **_pick(summary, shown, "patient_")},
        {"Mean over": "Slices", "Count": summary["slices"], **_pick(summary, shown)},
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
        {"dice": "Dice", **{f"dice:{name}": f"Dice, {name}" for name, _ in classes}} | shown | distances | _REMOVED
    )
    images = zip(image_names(slices), slices, strict=True)

    def worst_first(rows: Sequence[Row], key: str, heading: str) -> Table:
        ranked = sorted(rows, key=lambda row: 2 if row["dice"] is None else row["dice"])
        return Table(
            f"Per {heading}, worst first", [_pick(row, {key: heading.capitalize()} | columns) for row in ranked]
        )

    tables = [
        Table("Means", means),
        Table("Per label (other overlaps and counts are per slice, distances per case)", class_rows),
        worst_first(scans, "name", "scan"),
        worst_first(patients, "patient", unit),
        Table("Per image", [{"Image": name, **_pick(row, columns)} for name, row in images]),
    ]
    return Section("All scores", tables=tables, small_print=_CCR_TEXT * ccr + _DEFINITIONS.format(unit=unit))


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
