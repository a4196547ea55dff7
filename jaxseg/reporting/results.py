"""Finished runs, pooled over their seeds into the rows of one table."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import Any

from jaxseg.evaluation.rows import Row, column, defined
from jaxseg.reporting.page import Table, format_cell


@dataclass(frozen=True)
class RunResult:
    name: str
    model: str
    learning_rate: float
    seed: int
    classes: Sequence[str]  # those it trained on; empty for all
    parameters: int
    trainable: int
    history: Sequence[Row]
    metrics: Mapping[str, Any]  # metrics.json
    slice_rows: Sequence[Row] = ()  # of the part it is scored on

    @property
    def part(self) -> str:
        return "test" if self.metrics.get("test") else "val"

    @property
    def scores(self) -> Mapping[str, Any]:
        return self.metrics[self.part]


@dataclass(frozen=True)
class Setting:
    """Runs that differ only in their seed."""

    label: str
    classes: str
    runs: Sequence[RunResult]


@dataclass(frozen=True)
class Spread:
    """A mean over seeds, and their sample standard deviation."""

    mean: float
    sd: float

    def __str__(self) -> str:
        mean = format_cell(self.mean)
        decimals = len(mean.partition(".")[2])
        return f"{mean} ±\N{NO-BREAK SPACE}{self.sd:.{decimals}f}" if self.sd else mean


def pool_seeds(results: Sequence[RunResult]) -> list[Setting]:
    """Group runs by classes, model and rate. A label says only what tells a setting from the others."""
    groups = defaultdict(list)
    for run in results:
        groups[", ".join(run.classes or ()) or "all", run.model, run.learning_rate, run.part].append(run)
    several_rates = len({run.learning_rate for run in results}) > 1
    several_parts = len({run.part for run in results}) > 1
    settings = []
    for (classes, model, rate, part), runs in groups.items():
        alike = len({(run.parameters, run.trainable) for run in runs}) == 1
        if alike and len({run.seed for run in runs}) == len(runs):
            label = model + (f", rate {rate:g}" if several_rates else "") + (f", {part}" if several_parts else "")
            settings.append(Setting(label, classes, runs))
        else:  # these differ in something other than their seed
            settings += [Setting(run.name, classes, [run]) for run in runs]
    return settings


def results_table(settings: Sequence[Setting]) -> Table:
    """A row per setting, with the columns of its task."""
    by_class = any(setting.classes != "all" for setting in settings)
    rows = []
    for setting in settings:
        first, measured = setting.runs[0], [_measured(run) for run in setting.runs]
        rows.append(
            ({"Classes": setting.classes} if by_class else {})
            | {
                "Model": first.name if setting.label == first.name else first.model,
                "Rate": f"{first.learning_rate:g}",
                "Seeds": len(setting.runs),
                "Epochs": "/".join(map(str, sorted({len(run.history) for run in setting.runs}))),
                "Parameters": first.parameters,
                "Trainable": first.trainable,
            }
            | {heading: _pooled(column(measured, heading)) for heading in measured[0]}
        )
    return Table("Per setting", rows)


def csv_rows(table: Table) -> list[dict[str, Any]]:
    """Plain numbers: each spread becomes a mean and an "sd" column."""

    def cells(heading: str, cell: Any) -> dict[str, Any]:
        return {heading: cell.mean, f"{heading} sd": cell.sd} if isinstance(cell, Spread) else {heading: cell}

    return [{key: value for pair in row.items() for key, value in cells(*pair).items()} for row in table.rows]


def markdown(table: Table) -> str:
    r"""
    >>> print(markdown(Table("", [{"Model": "a|b", "Dice": 0.5}])), end="")
    | Model | Dice |
    | --- | --: |
    | a\|b | 0.5000 |
    """

    def text(cell: Any) -> str:
        # An underscore inside a word is no emphasis, and model names read better without backslashes.
        special = r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(special, r"\\\g<0>", " ".join(format_cell(cell).split()))

    headings = table.headings
    lines = [
        [text(heading) for heading in headings],
        ["---" if heading in table.text_headings else "--:" for heading in headings],
        *([text(row.get(heading, "")) for heading in headings] for row in table.rows),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _measured(run: RunResult) -> dict[str, Any]:
    last, scores, part = run.history[-1], run.scores, run.part.capitalize()
    seconds = defined(column(run.history, "seconds"))
    row = {"Seconds per epoch": median(seconds) if seconds else None}
    if "mse" in scores:
        return row | {
            "Training MSE": last.get("train_loss"),
            f"{part} MSE": scores["mse"],
            "Mean image's MSE": scores["mean_image_mse"],
        }
    row |= {"Training loss": last.get("train_loss"), "Training accuracy": last.get("train_accuracy")}
    if "balanced_accuracy" in scores:
        return row | {
            f"{part} balanced accuracy": scores["balanced_accuracy"],
            "Nearest neighbour's": scores.get("baseline", {}).get("balanced_accuracy"),
        }
    return row | {
        f"{part} CCR": scores["ccr"],
        "All-background CCR": scores["background_ccr"],
        f"{part} Dice": scores["dice"],
    }


def _pooled(values: Sequence[float | None]) -> Spread | float | None:
    """None if any seed lacks the figure, so that a failed seed cannot drop out of the mean."""
    known = defined(values)
    if len(known) < len(values):
        return None
    return Spread(fmean(known), stdev(known)) if len(known) > 1 else known[0]
