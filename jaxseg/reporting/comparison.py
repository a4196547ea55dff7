"""Several runs as one table and one report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from jaxseg.errors import JaxsegError
from jaxseg.evaluation.bootstrap import RESAMPLES, dice_difference, slices_of
from jaxseg.evaluation.rows import column, mean, number
from jaxseg.files import write_csv, write_text
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Section, Table, write_report
from jaxseg.reporting.results import RunResult, Setting, csv_rows, markdown, pool_seeds, results_table
from jaxseg.reporting.segmentation_tables import image_names

__all__ = ["RunResult", "write_comparison"]


def write_comparison(folder: Path, results: Sequence[RunResult], notes: Iterable[str] = ()) -> Table:
    """Write table.md, table.csv and report.html, and for segmenters differences.csv. Returns the table."""
    if not results:
        raise JaxsegError("No run has finished, so there is nothing to compare.")
    settings = pool_seeds(results)
    table = results_table(settings)
    write_text(folder / "table.md", markdown(table))
    write_csv(folder / "table.csv", csv_rows(table))
    text = (
        "Training figures are the last epoch's, and seconds the median epoch's. The other scores belong to "
        "the best validation epoch. Several seeds are shown as mean ± sample standard deviation."
    )
    sections = [Section("Results", text, [table])]
    segmenters = [setting for setting in settings if "dice" in setting.runs[0].scores]
    cohorts = _cohorts(segmenters)
    if differences := [row for cohort in cohorts for row in _differences(cohort)]:
        write_csv(folder / "differences.csv", differences)
        text = (
            f"Mean per-slice Dice, with a paired 95% interval from {RESAMPLES:,} resamples of patients. "
            "An interval that holds 0 does not rank the pair. It covers the choice of patients, not of "
            "seeds; it is too narrow when patients are few, and is not corrected for the number of pairs."
        )
        sections.append(Section("Differences", text, [Table("Dice, first minus second", differences)]))
    sections.append(Section("Curves", figures=_curves(settings)))
    if cohorts:
        sections.append(Section("Per image", tables=[_per_image(cohort) for cohort in cohorts]))
    write_report(folder, "Comparison", sections, notes=notes)
    return table


def _cohorts(settings: Sequence[Setting]) -> list[list[Setting]]:
    """Settings scored on the same slices: only those can be paired."""
    cohorts = defaultdict(list)
    for setting in settings:
        scored = {slices_of(run.slice_rows) for run in setting.runs}
        if len(scored) == 1 and all(scored):
            cohorts[setting.classes, *scored].append(setting)
    return list(cohorts.values())


def _differences(cohort: Sequence[Setting]) -> list[dict[str, Any]]:
    ranked = sorted(cohort, key=lambda setting: -(mean(run.scores["dice"] for run in setting.runs) or 0))
    rows = []
    for first, second in combinations(ranked, 2):
        found = dice_difference(*([run.slice_rows for run in side.runs] for side in (first, second)))
        rows.append(
            ({} if first.classes == "all" else {"Classes": first.classes})
            | {"First": first.label, "Second": second.label, "Difference": number(found.estimate)}
            | {"95% from": number(found.low), "95% to": number(found.high), "Patients": found.patients}
        )
    return rows


def _per_image(cohort: Sequence[Setting]) -> Table:
    shared = cohort[0].runs[0]
    rows: dict[str, dict[str, Any]] = {
        name: {"Image": name, "All-background CCR": number(row["background_ccr"])}
        for name, row in zip(image_names(shared.slice_rows), shared.slice_rows, strict=True)
    }
    for setting in cohort:
        seeds = [dict(zip(image_names(run.slice_rows), run.slice_rows, strict=True)) for run in setting.runs]
        for name, row in rows.items():
            for key, heading in (("ccr", "CCR"), ("dice", "Dice")):
                row[f"{setting.label} {heading}"] = mean(seed[name][key] for seed in seeds)
    return Table(f"CCR and Dice per {shared.part} image, as the mean over seeds", list(rows.values()))


def _curves(settings: Sequence[Setting]) -> list[Figure]:
    figures = []
    for index, classes in enumerate(dict.fromkeys(setting.classes for setting in settings), start=1):
        group = [setting for setting in settings if setting.classes == classes]
        panels: dict[str, dict[str, charts.Curve]] = {}
        for metric in ("loss", "accuracy", "Dice"):
            for part, title in (("train", "Training"), ("val", "Validation")):
                lines = {setting.label: _mean_curve(setting, f"{part}_{metric.lower()}") for setting in group}
                if drawn := {label: line for label, line in lines.items() if mean(line.values) is not None}:
                    panels[f"{title} {metric}" + ("" if classes == "all" else f": {classes}")] = drawn
        caption = "Each line is the mean over seeds, for the epochs that all of them reached."
        figures.append(Figure(f"curves-{index}", caption, charts.curves(panels, per_row=2)))
    return figures


def _mean_curve(setting: Setting, key: str) -> charts.Curve:
    epochs = list(zip(*(run.history for run in setting.runs), strict=False))
    return charts.Curve([number(rows[0]["epoch"]) for rows in epochs], [mean(column(rows, key)) for rows in epochs])
