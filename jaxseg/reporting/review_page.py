"""review.html: the predicted masks that most need a look."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.labels import LabelScheme
from jaxseg.data.listing import counted
from jaxseg.files import write_text
from jaxseg.reporting import figures, views
from jaxseg.reporting.gallery import Lowest
from jaxseg.reporting.page import Figure, Section, render

PAGE = "review.html"
_SHOWN, _SIDE = 40, 200


class ReviewPage:
    def __init__(self, labels: LabelScheme) -> None:
        self._labels, self._offered = labels, 0
        self._least_sure: Lowest[tuple[str, list[views.View], views.Window | None]] = Lowest(_SHOWN)

    def offer(self, scan: Sequence[tuple[Case, np.ndarray]], confidence: float, warnings: Sequence[str]) -> None:
        """A scan's cases, each with its classes."""
        caption = "\n".join([f"{scan[0][0].record.name}: confidence {confidence:.2f}", *warnings])
        self._least_sure.offer(confidence, partial(self._kept, scan, caption))
        self._offered += 1

    def write(self, folder: Path) -> None:
        if not self._offered:
            return
        pictures = []
        for caption, shown, window in self._least_sure.examples:
            panels = views.drawn(shown, _SIDE, window)
            tiles = [panel for _, panel in panels] if len(shown) > 1 else panels[0]
            sheet = figures.montage(tiles, len(tiles), [one.title for one in shown] if len(shown) > 1 else ())
            pictures.append(Figure("scan", caption, figures.png(sheet), small=True))
        text = (
            f"{len(pictures)} of the {counted(self._offered, 'scan')} that were last predicted here; review.csv lists "
            "all. Confidence ranks the masks from 0 to 1. It is no Dice, and a sure model can still be wrong."
        )
        section = Section("Least sure first", text, figures=pictures, legend=figures.legend(self._labels))
        write_text(folder / PAGE, render("Masks to check", [section]))

    def _kept(
        self, scan: Sequence[tuple[Case, np.ndarray]], caption: str
    ) -> tuple[str, list[views.View], views.Window | None]:
        case, classes = max(scan, key=lambda one: np.count_nonzero(one[1]))
        shown = views.telling_views(case, [self._labels.coverage(classes)])
        return caption, [views.thinned(one, _SIDE) for one in shown], views.ct_window(case, shown)
