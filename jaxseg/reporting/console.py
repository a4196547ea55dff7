"""What the workflows tell the user, on standard error."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from jaxseg.data.listing import counted, some
from jaxseg.files import discard_output
from jaxseg.reporting.page import format_cell


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, but the work is worth finishing when nobody reads about it."""
        discard_output(self.file)


console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(*lines: str) -> None:
    for line in lines:
        console.print(line)


class Remarks:
    """Gathers what is remarked of scans, so that each remark is said once."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def __call__(self, name: str, remark: str) -> None:
        self._names.setdefault(remark, {})[name] = None

    def lines(self) -> list[str]:
        return [f"{some(list(names))}: {remark}" for remark, names in self._names.items()]


@contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Any]:
    """Yield a function that advances a bar, and may correct its total. Only terminals get the bar."""
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    shown = console.is_terminal or console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not shown, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, completed=done)
        yield lambda total=None: bar.update(task, advance=1, total=total)


def tracked[Item](title: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    with progress(title, total) as advance:
        for item in items:
            yield item
            advance()


def epoch_line(row: Mapping[str, Any], remaining: float, began: float) -> str:
    """An epoch's figures, and the time left if the `remaining` epochs take as long as it did since `began`."""
    left = timedelta(seconds=round((time.monotonic() - began) * remaining))
    figures = [
        f"{name} {'/'.join(format_cell(row[key]) for key in (f'train_{name}', f'val_{name}') if key in row)}"
        for name in (key.removeprefix("train_") for key in row if key.startswith("train_"))
    ]
    epochs = row["epoch"] + math.ceil(remaining)
    return f"epoch {row['epoch']}/{epochs}  {'  '.join(figures)}  {row['seconds']:.1f} s  {left} left"


def score_line(summary: Mapping[str, Any], keys: Iterable[str]) -> str:
    """A key such as "baseline.accuracy" looks inside."""
    figures = []
    for key in keys:
        outer, _, inner = key.rpartition(".")
        figures.append(f"{key} {format_cell((summary.get(outer, {}) if outer else summary).get(inner))}")
    return "  ".join(figures)


def dice_line(summary: Mapping[str, Any]) -> str:
    """A segmenter's headline, which is also the report's."""
    if summary["scan_dice"] is None:
        return "no scan has or was given a label"
    interval, labels = summary["intervals"]["scan_dice"], summary["per_class"]
    spread = "95% interval {:.3f} to {:.3f}".format(*interval) if interval else "one patient is too few to rely on"
    each = [f"{name}: {one['scan_dice']:.3f}" for name, one in labels.items() if one["scan_dice"] is not None]
    by_label = f"; by label, {some(each, 8)}" if len(labels) > 1 else ""
    return f"Dice {summary['scan_dice']:.3f} per scan ({counted(summary['scans'], 'scan')}; {spread}){by_label}"
