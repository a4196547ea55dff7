"""The speed benchmark's ratios as a picture."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench.ratios import RUNTIME, SUBJECT, Comparison
from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED

_PANELS = {
    "Training": [(TRAIN, SUBJECT, "jaxseg", "C0", "o"), (TRAIN_CACHED, SUBJECT, "with the feature cache", "C2", "s")],
    "Prediction": [(PREDICT, SUBJECT, None, "C0", "o"), (PREDICT, RUNTIME, "exported, in onnxruntime", "C1", "x")],
}


def draw(comparisons: Sequence[Comparison], device: str, path: Path) -> None:
    figure = Figure((10, 1.8 + 0.22 * len(comparisons)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (title, series) in zip(panels, _PANELS.items(), strict=True):
        axes.axvline(1, color="black", linewidth=1)
        for each in series:
            _dots(axes, comparisons, *each)
        for place, comparison in enumerate(comparisons):
            if not comparison.ratio(series[0][0]):
                axes.annotate("not measured", (1, place), (4, -3), textcoords="offset points", color="grey", size=8)
        axes.set(title=title, xscale="log", xlabel="times as fast as the faster peer")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), major_formatter="{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
    panels[0].set_yticks(range(len(comparisons)), [each.job.title for each in comparisons], size=8)
    panels[0].set_ylim(len(comparisons) - 0.4, -0.6)
    figure.suptitle(f"{device}: medians, with the range over rounds", size=10)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


def _dots(
    axes: Axes, comparisons: Sequence[Comparison], row: str, name: str, label: str | None, colour: str, marker: str
) -> None:
    found = {place: ratio.speedup for place, each in enumerate(comparisons) if (ratio := each.ratio(row, name))}
    if spreads := found.values():
        axes.hlines(list(found), [s.low for s in spreads], [s.high for s in spreads], colour, linewidth=1)
        axes.plot([s.value for s in spreads], list(found), marker, color=colour, markersize=5, label=label)
