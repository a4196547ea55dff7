"""The report's pictures of masks: the worst scans and the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.labels import Coverage, LabelScheme
from jaxseg.evaluation.rows import Row
from jaxseg.reporting import figures, views
from jaxseg.reporting.gallery import Lowest
from jaxseg.reporting.page import Figure, Section

_WORST, _BEST = 4, 2
_WIDTH = 1080  # of a row of panels

_Picture = tuple[str, Callable[[], bytes]]  # its caption, and what gives its PNG


@dataclass(frozen=True, eq=False)
class ScoredCase:
    case: Case
    truth: Coverage
    predicted: Coverage
    counts: np.ndarray  # for each slice, as `label_counts` gives them


class SegmentationPictures:
    """Holds a few small pictures, however many scans it is offered."""

    def __init__(self, labels: LabelScheme) -> None:
        self._labels = labels
        self._worst: Lowest[_Picture] = Lowest(_WORST)
        self._best: Lowest[_Picture] = Lowest(_BEST)
        self._ct_window: views.Window | None = None

    def offer(self, scan: Sequence[ScoredCase], row: Row) -> None:
        if row["dice"] is not None:
            picture = cache(partial(self._picture, scan, row))
            self._worst.offer(row["dice"], picture)
            self._best.offer(-row["dice"], picture)

    def sections(self) -> list[Section]:
        """The worst cases and the best, where there are any."""
        text = "Zoomed to the masks: where the truth is largest, and the slice with the most wrong pixels."
        worst, legend = self._worst.examples, figures.legend(self._labels)
        ends = {"worst": worst, "best": [one for one in self._best.examples if one not in worst]}
        return [
            Section(
                f"{end.capitalize()} cases",
                text,
                figures=[Figure(f"{end}-{rank}", *picture) for rank, picture in enumerate(pictures, 1)],
                legend=legend,
            )
            for end, pictures in ends.items()
            if pictures
        ]

    def _picture(self, scan: Sequence[ScoredCase], row: Row) -> _Picture:
        slices = [(one, index, counts[0]) for one in scan for index, counts in enumerate(one.counts)]
        largest = max(slices, key=lambda found: found[2][1].sum())[0]
        wrong, index, _ = max(slices, key=lambda found: found[2].sum() - found[2].trace())
        shown = views.telling_views(largest.case, [largest.truth, largest.predicted])
        last = views.view(wrong.case, [wrong.truth, wrong.predicted], 0, index)
        shown += [last] if last.title != shown[0].title else []
        window = views.ct_window(largest.case, shown)
        self._ct_window = self._ct_window or window
        columns = len(shown) if largest.case.geometry.is_volume else 3
        panels = views.drawn(shown, _WIDTH // columns, window and self._ct_window)
        if largest.case.geometry.is_volume:
            places = [(column, kind) for kind in (1, 2) for column in range(len(shown))]
        else:
            places = [(line, kind) for line in range(len(shown)) for kind in range(3)]
        captions = [f"{shown[place].title}{('', ': truth', ': prediction')[kind]}" for place, kind in places]
        picture = figures.montage([panels[place][kind] for place, kind in places], columns, captions)
        return _caption(row), partial(figures.png, picture)


def _caption(row: Row) -> str:
    labels = [
        f"label {key[5:]}: {dice:.2f}" for key, dice in row.items() if key.startswith("dice:") and dice is not None
    ]
    removed = f". Clean-up removed {row['removed_pixels']:,} pixels" if row.get("removed_pixels") else ""
    return f"{row['name']}: Dice {row['dice']:.3f}" + f" ({', '.join(labels)})" * bool(labels) + removed
