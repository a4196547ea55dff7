"""One self-contained HTML page of text, tables and figures."""

import base64
import platform
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jaxseg import __version__
from jaxseg.evaluation.rows import Row, column, defined
from jaxseg.files import replacing, write_text
from jaxseg.reporting import charts

_TITLES = {"ccr": "CCR", "mse": "MSE", "iou": "IoU", "background_ccr": "All-background CCR"}
_PARTS = {"train": "Training", "val": "Validation"}
_LIBRARIES = ("jax", "flax", "optax", "numpy")


@dataclass(frozen=True)
class Table:
    """Rows of heading -> cell. A long table is folded under its caption."""

    caption: str
    rows: Sequence[Row]

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for row in self.rows for heading in row))

    @property
    def text_headings(self) -> set[str]:
        return {heading for row in self.rows for heading, cell in row.items() if isinstance(cell, str)}


@dataclass(frozen=True)
class Figure:
    """A picture, saved as figures/NAME.png. `name` is never the user's text. Small ones sit side by side."""

    name: str
    caption: str
    source: bytes | Callable[[], bytes]  # a function is called only if the figure is shown
    small: bool = False

    @cached_property
    def png(self) -> bytes:
        return self.source() if callable(self.source) else self.source


@dataclass(frozen=True)
class Highlight:
    """A headline figure, set in large type."""

    name: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Section:
    """Figures follow the tables, but stand beside the highlights where there are any."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    highlights: Sequence[Highlight] = ()
    legend: Mapping[str, tuple[int, int, int]] = field(default_factory=dict)  # of the figures' colours
    small_print: str = ""


def format_cell(cell: Any) -> str:
    """A cell as people read it: four decimals, or three digits of a small figure.

    >>> [format_cell(cell) for cell in (0.95691, 0.000431, 362.039, 17040001, None, "007")]
    ['0.9569', '0.000431', '362.04', '17,040,001', 'n/a', '007']
    """
    if isinstance(cell, float):
        return format(cell, "#.3g" if 0 < abs(cell) < 0.01 else ".4f" if abs(cell) <= 1 else ",.2f")
    if isinstance(cell, int):
        return f"{cell:,}"
    return "n/a" if cell is None else str(cell)


def curves_section(history: Sequence[Row]) -> Section:
    """Training and validation curves of every X for which the rows hold train_X or val_X."""
    panels: dict[str, dict[str, charts.Curve]] = {}
    for key in dict.fromkeys(key for row in history for key in row):
        part, _, metric = key.partition("_")
        if part in _PARTS and defined(row.get(key) for row in history):
            title = _TITLES.get(metric, metric.replace("_", " ").capitalize())
            curve = charts.Curve(column(history, "epoch"), column(history, key))
            panels.setdefault(title, {})[_PARTS[part]] = curve
    if not panels:
        return Section("Training", "No epoch has finished.")
    caption = "Measured at the training size; training figures are averages over the epoch."
    chart = charts.curves(panels, per_row=2 if len(panels) == 4 else 3)
    return Section("Training", figures=[Figure("curves", caption, chart)])


def write_report(
    folder: Path,
    title: str,
    sections: Iterable[Section],
    *,
    notes: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Write folder/report.html, which is returned, and each of its figures under folder/figures/."""
    sections = list(sections)
    seen: Counter[str] = Counter()
    for figure in (figure for section in sections for figure in section.figures):
        seen[figure.name] += 1
        repeat = f"-{seen[figure.name]}" if seen[figure.name] > 1 else ""
        with replacing(folder / "figures" / f"{figure.name}{repeat}.png") as scratch:
            scratch.write_bytes(figure.png)
    write_text(folder / "report.html", render(title, sections, notes, settings))
    return folder / "report.html"


def render(
    title: str, sections: Sequence[Section], notes: Iterable[str] = (), settings: Mapping[str, Any] | None = None
) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxseg.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=format_cell, base64=lambda data: base64.b64encode(data).decode())
    versions = {"jaxseg": __version__, **{name: version(name) for name in _LIBRARIES}}
    versions["Python"] = platform.python_version()
    return environment.get_template("report.html").render(
        title=title, sections=sections, notes=list(notes), settings=settings or {}, versions=versions
    )
