"""The report's pictures of masks: the worst and best patients, and slices across the range of Dice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from jaxseg.data.case import Case
from jaxseg.data.labels import IGNORE, Coverage, LabelScheme
from jaxseg.evaluation import metrics
from jaxseg.evaluation.rows import Row
from jaxseg.reporting import figures
from jaxseg.reporting.gallery import Gallery
from jaxseg.reporting.page import Figure, Section, format_cell

_EXAMPLES = 12
_AT_EACH_END = 4
_PATIENTS_HELD = 64
_LABELS_SHOWN = 3
_SIDE = 320


@dataclass(frozen=True)
class ScoredSlice:
    case: Case
    row: Row
    counts: np.ndarray  # as `label_counts` gives them
    truth: Coverage
    predicted: Coverage
    removed: np.ndarray | None

    @property
    def place(self) -> str:
        return f"{self.row['name']}, slice {self.row['slice']}" if self.case.geometry.is_volume else self.row["name"]


@dataclass(frozen=True)
class _Kept:
    """A slice at the size at which it is shown."""

    place: str
    pixels: int  # of the kind for which it was kept
    counts: np.ndarray
    image: np.ndarray
    masks: Sequence[Coverage]  # the truth and the prediction
    removed: Sequence[np.ndarray]  # if there was a clean-up

    @classmethod
    def of(cls, one: ScoredSlice) -> "_Kept":
        image = figures.in_proportion(one.case, one.row["slice"], _SIDE)
        masks = [replace(mask, rows=figures.fitted(mask.rows, image)) for mask in (one.truth, one.predicted)]
        removed = [] if one.removed is None else [figures.fitted(one.removed, image)]
        return cls(one.place, 0, one.counts, image, masks, removed)


class SegmentationPictures:
    """Holds a bounded number of small pictures, however many slices it is offered."""

    def __init__(self, labels: LabelScheme) -> None:
        self._labels = labels
        self._gallery: Gallery[tuple[str, Image.Image]] = Gallery(_EXAMPLES)
        self._kept: dict[str, dict[str, _Kept]] = {}  # by patient, then by the reason for keeping
        self._dice: dict[str, float] = {}  # of those patients, so far

    def offer(self, one: ScoredSlice) -> None:
        if one.row["dice"] is None:
            return
        self._gallery.offer(one.row["dice"], lambda: _example(one))
        kept, small = self._kept.setdefault(one.row["patient"], {}), None
        reasons = {"largest": one.counts[0, 1].sum(), "most errors": one.counts[0].sum() - one.counts[0].trace()}
        for reason, pixels in reasons.items():
            if pixels > (kept[reason].pixels if reason in kept else 0):
                small = small or _Kept.of(one)
                kept[reason] = replace(small, pixels=pixels)

    def rank(self, patient: str, dice: float | None) -> None:
        """Note a patient's Dice so far. With too many held, the most ordinary other one is let go."""
        if dice is not None and patient in self._kept:
            self._dice[patient] = dice
        if len(self._dice) > _PATIENTS_HELD:
            ordinary = sorted(self._dice.keys() - {patient}, key=lambda p: (self._dice[p], p))[_PATIENTS_HELD // 2]
            del self._dice[ordinary], self._kept[ordinary]

    def sections(self, unit: str) -> list[Section]:
        """`unit` is what the patients are called."""
        ranked = sorted(self._dice, key=self._dice.__getitem__)
        if not ranked:
            return []
        worst, best = (
            ranked[: min(_AT_EACH_END, (len(ranked) + 1) // 2)],
            ranked[::-1][: min(_AT_EACH_END, len(ranked) // 2)],
        )
        ends = [self._end(end, patients, unit) for end, patients in (("worst", worst), ("best", best)) if patients]
        examples = [
            Figure(f"slice-{rank:02}", caption, figures.png(picture), small=True)
            for rank, (caption, picture) in enumerate(self._gallery.examples, start=1)
        ]
        legend = {f"Label {name}": figures.colour(index) for index, name in enumerate(self._labels.names) if index}
        legend |= {} if self._labels.ignore is None else {"Ignored": figures.colour(IGNORE)}
        text = "Input, truth and prediction, from the worst Dice to the best. Slices with two empty masks are left out."
        return [*ends, Section("Examples", text, figures=examples, legend=legend)]

    def _end(self, end: str, patients: Sequence[str], unit: str) -> Section:
        text = f"For each {unit}, the slice where the truth is largest and the slice with the most wrong pixels."
        if len(self._labels.foreground) > 1:
            text += f" A label has its own panel; up to {_LABELS_SHOWN} are shown, those with the most errors."
        pictures = [self._patient(f"{end}-{rank}", patient) for rank, patient in enumerate(patients, start=1)]
        outlines = 2 + any(kept.removed for patient in patients for kept in self._kept[patient].values())
        legend = dict(list(figures.OUTLINES.items())[:outlines])
        return Section(f"{end.capitalize()} cases", text, figures=pictures, legend=legend)

    def _patient(self, name: str, patient: str) -> Figure:
        reasons: dict[str, list[str]] = {}
        for reason, kept in sorted(self._kept[patient].items()):
            reasons.setdefault(kept.place, []).append(reason)
        shown = {", ".join(listed): self._kept[patient][listed[0]] for listed in reasons.values()}
        rows = [dict(self._panels(reason, kept)) for reason, kept in shown.items()]
        panels = {caption: panel for row in rows for caption, panel in row.items()}
        if len(panels) == 1:
            panels = {"input": Image.fromarray(next(iter(shown.values())).image)} | panels
        columns = max(2, *map(len, rows))
        picture = figures.montage(list(panels.values()), columns, list(panels))
        caption = f"{patient}: Dice {format_cell(self._dice[patient])}\n{'; '.join(reasons)}"
        return Figure(name, caption, figures.png(picture), small=columns == 2)

    def _panels(self, reason: str, kept: _Kept) -> Iterator[tuple[str, Image.Image]]:
        hits, true, found, dice = (each[:, 1] for each in (*metrics.margins(kept.counts), metrics.dice(kept.counts)))
        present = [index for index in self._labels.foreground if true[index] + found[index]]
        for index in sorted(sorted(present, key=lambda i: 2 * hits[i] - true[i] - found[i])[:_LABELS_SHOWN]):
            label = f", label {self._labels.names[index]}" if len(self._labels.foreground) > 1 else ""
            panel = figures.outlined(kept.image, [*(mask.covers(index) for mask in kept.masks), *kept.removed])
            yield f"{reason}{label}: Dice {dice[index]:.2f}", Image.fromarray(panel)


def _example(one: ScoredSlice) -> tuple[str, Image.Image]:
    dice, ccr, background = (format_cell(one.row[key]) for key in ("dice", "ccr", "background_ccr"))
    picture = figures.montage(figures.tiles(one.case, one.row["slice"], [None, one.truth, one.predicted]), columns=3)
    return f"{one.place}: Dice {dice}, CCR {ccr} (all-background {background})", picture
