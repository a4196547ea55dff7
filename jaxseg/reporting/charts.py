"""Charts as PNG bytes. Matplotlib is imported on first use, and never through pyplot."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES = ("-", "--", ":", "-.")
_PANELS_PER_ROW = 4
_MOST_NAMES = 40
_NAME_LENGTH = 24


@dataclass(frozen=True)
class Curve:
    epochs: Sequence[float | None]
    values: Sequence[float | None]


def curves(panels: Mapping[str, Mapping[str, Curve]], *, per_row: int = 3) -> bytes:
    """A panel per title, holding a line per label. A label looks the same in every panel."""
    from matplotlib.ticker import LogFormatter, MaxNLocator

    figure, grid = _panels(list(panels), per_row, height=3.4)
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    handles = {}
    for axes, lines in zip(grid, panels.values(), strict=True):
        for label, curve in lines.items():
            dash, colour = divmod(labels.index(label), len(_COLOURS))
            (handles[label],) = axes.plot(
                np.array(curve.epochs, float),
                np.array(curve.values, float),
                color=_COLOURS[colour],
                linestyle=_DASHES[dash % len(_DASHES)],
                marker="." if len(curve.epochs) <= 30 else "",
            )
        low, high = axes.dataLim.intervaly
        if "loss" in axes.get_title().lower() and 0 < 20 * low < high:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=True))
        else:
            axes.ticklabel_format(axis="y", useOffset=False)
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, frameon=False)
    return _png(figure)


def ranking(scores: Mapping[str, float], title: str, mean: float, interval: Sequence[float] | None, unit: str) -> bytes:
    """A bar for each name's score in [0, 1], the best on top, against their mean and its interval."""
    from matplotlib.figure import Figure

    names, named = sorted(scores, key=scores.__getitem__), len(scores) <= _MOST_NAMES
    values, places = [scores[name] for name in names], np.arange(len(names))
    figure = Figure(figsize=(5.6, 1.3 + 0.19 * len(names) if named else 4), dpi=110, layout="constrained")
    axes = figure.add_subplot(xlabel=title, xlim=(0, 1), ylim=(-0.7, len(names) - 0.3), axisbelow=True)
    if named:
        axes.barh(places, values, height=0.66, color=_COLOURS[0])
        short = [name if len(name) <= _NAME_LENGTH else f"…{name[1 - _NAME_LENGTH :]}" for name in names]
        axes.set_yticks(places, short, fontsize=9)
    else:
        axes.stairs(values, np.arange(len(names) + 1) - 0.5, orientation="horizontal", fill=True, color=_COLOURS[0])
        axes.set(yticks=[], ylabel=f"{len(names):,} {unit}s, the best on top")
    axes.axvline(mean, color=_COLOURS[1], label="Mean")
    if interval:
        axes.axvspan(interval[0], interval[1], color=_COLOURS[4], alpha=0.35, lw=0, zorder=0, label="Its 95% interval")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return _png(figure)


def bland_altman(pairs: Mapping[str, np.ndarray], limits: Mapping[str, Sequence[float]], unit: str) -> bytes:
    """A panel per label of (true, predicted) pairs, with lines at the lower limit, the bias and the upper limit."""
    figure, grid = _panels([f"Label {name}" for name in pairs], 3, height=3.2)
    for axes, (title, both) in zip(grid, pairs.items(), strict=True):
        axes.axhline(0, color="#bbbbbb", linewidth=0.8)
        axes.plot(both.mean(1), both[:, 1] - both[:, 0], ".", color=_COLOURS[0], markersize=8, alpha=0.8)
        lines = [axes.axhline(y, color=_COLOURS[1], ls=dash) for y, dash in zip(limits[title], ":-:", strict=True)]
        axes.set(xlabel=f"Mean of the two ({unit})", ylabel=f"Predicted less true ({unit})")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines[1:], ["Bias", "95% limits of agreement"], loc="outside lower center", ncols=2, frameon=False)
    return _png(figure)


def confusion_matrices(matrices: Mapping[str, np.ndarray], names: Sequence[str]) -> bytes:
    """A panel per title of counts [truth, predicted], shaded by their share of the true class."""
    figure, grid = _panels(list(matrices), 2, height=4.4)
    for axes, counts in zip(grid, matrices.values(), strict=True):
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(xlabel="Predicted", ylabel="Truth")
        if len(names) > 16:  # neither names nor counts would be legible
            continue
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        for (y, x), count in np.ndenumerate(counts):
            axes.text(x, y, str(count), ha="center", va="center", color="w" if shares[y, x] > 0.5 else "k")
    return _png(figure)


def aurocs(classes: Mapping[str, Mapping[str, tuple[float, Sequence[float] | None]]]) -> bytes:
    """A panel per class, with a row per detector: its AUROC, and its interval if it has one."""
    figure, grid = _panels(list(classes), 3, height=2.4)
    for index, (axes, detectors) in enumerate(zip(grid, classes.values(), strict=True)):
        axes.axvline(0.5, color="#888888", linestyle=":")
        for row, (area, interval) in enumerate(detectors.values()):
            axes.plot(area, row, "o", color=_COLOURS[0], clip_on=False)
            if interval:
                axes.plot(interval, [row, row], color=_COLOURS[0], clip_on=False)
        axes.set(xlabel="AUROC", xlim=(0, 1), ylim=(len(detectors) - 0.5, -0.5))
        axes.set_yticks(range(len(detectors)), list(detectors))
        axes.tick_params(labelleft=index % 3 == 0)
        axes.spines[["top", "right"]].set_visible(False)
    return _png(figure)


def strips(panels: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """A panel per title, with a row per name: a dot for each value, and a line at their median."""
    figure, grid = _panels(list(panels), 2, height=1 + 0.45 * max(map(len, panels.values())))
    for axes, rows in zip(grid, panels.values(), strict=True):
        for row, values in enumerate(rows.values()):
            heights = row + np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
            axes.plot(values, heights, ".", color=_COLOURS[row % len(_COLOURS)], markersize=4, alpha=0.6)
            axes.vlines(np.median(values), row - 0.42, row + 0.42, color="k", zorder=3)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.invert_yaxis()
        axes.locator_params("x", nbins=6)
        axes.spines[["top", "right"]].set_visible(False)
    return _png(figure)


def heat_maps(
    maps: Mapping[str, np.ndarray], extent: tuple[float, float, float, float], axis_names: Sequence[str]
) -> bytes:
    """A panel per title of densities [x, y] in [0, 1], all over `extent` (left, right, bottom, top)."""
    figure, grid = _panels(list(maps), 2 if len(maps) <= 4 else _PANELS_PER_ROW, height=3.8)
    for axes, density in zip(grid, maps.values(), strict=True):
        image = axes.imshow(density.T, origin="lower", extent=extent, aspect="auto", cmap="magma", vmin=0, vmax=1)
        axes.set(xlabel=axis_names[0], ylabel=axis_names[1])
    figure.colorbar(image, ax=grid, shrink=0.6, label="Density, relative to the class's peak")
    return _png(figure)


def _panels(titles: Sequence[str], per_row: int, height: float) -> tuple[Figure, list[Axes]]:
    from matplotlib.figure import Figure

    columns = min(per_row, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(6.5 if columns == 1 else 11, rows * height + 0.3), dpi=110)
    figure.set_layout_engine("constrained", hspace=0.06, wspace=0.04)
    grid = [figure.add_subplot(rows, columns, index + 1, title=title) for index, title in enumerate(titles)]
    return figure, grid


def _png(figure: Figure) -> bytes:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a name such as $a$ stays text
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
