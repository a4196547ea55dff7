"""Deciding a scan's scale where no header settles it: by the one at which the model finds what it knows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import chain

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.components import width
from jaxseg.data.grid import Basis, Scale
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing, as_float
from jaxseg.data.stacks import scans
from jaxseg.data.tiling import Tiling
from jaxseg.inference.forward import Forward
from jaxseg.inference.windows import Zoomed

_MOST_SLICES, _MOST_WINDOWS = 12, 4  # that are tried at each scale. The second is along each side, about the middle
_LEAST_SPREAD = 0.2  # of a width's logarithm: predictions vary more than a few training masks show
_WIDTH_WEIGHT = 0.02  # of certainty, for each squared deviation
_NOTHING_FOUND = 0.5

_TAKEN = {
    "pixel": "taken to have the training scans' pixel size, as a crop, a tile or a padded scan does",
    "field": "taken to show the training scans' field of view at another resolution",
    "spacing": "taken to have the spacing that its header gives",
}
_FAR = (
    "Its size or spacing is far from the training scans', and this model scales every scan by one rule, so the mask "
    "may be wrong. Give it the training scans' field of view, or train the default model."
)


@dataclass(frozen=True, eq=False)
class ScaleChooser:
    preprocessing: Preprocessing
    labels: LabelScheme
    forward: Forward
    settled: Basis | None
    remark: Callable[[str, str], None]

    def zoomed(self, cases: Iterable[Case]) -> Iterator[Zoomed]:
        """Each case with its zoom. The pictures of one scan share theirs."""
        for scan in scans(cases, lambda case: case):
            zoom = self._choose(scan).zoom
            yield from ((case, zoom) for case in scan)

    def _choose(self, scan: Sequence[Case]) -> Scale:
        grid, geometry, name = self.preprocessing.grid, scan[0].geometry, scan[0].record.name
        if self.settled and grid.adaptive and not grid.trusts(geometry):
            return grid.guess(geometry, self.settled)
        scales = grid.scales(geometry, name)
        if grid.is_far(geometry):
            self.remark(name, _FAR)
        doubted = grid.adaptive and grid.doubts(geometry)
        if len(scales) == 1 and not doubted:
            return scales[0]
        chosen = max(scales, key=lambda scale: self.evidence(scan, scale.zoom)) if scales[1:] else scales[0]
        cause = "Its spacing and the training scans' cannot both be right" if doubted else "Its size is unusual"
        settle = "--pixel-size or --scale" if grid.spacing else "--scale pixel or --scale field"
        self.remark(name, f"{cause}, and it was {_TAKEN[chosen.basis]}. If that is wrong, give {settle}.")
        return chosen

    def evidence(self, scan: Sequence[Case], zoom: float) -> float:
        """How sure the model is of what it finds, less how far that is from the width it has in training."""
        return self.judge(*self.findings(scan, zoom))

    def findings(self, scan: Sequence[Case], zoom: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums = np.zeros((4, len(self.labels.foreground)))
        for probabilities in self._probe(scan, zoom):
            classes = self.labels.decide(probabilities)
            for label in self.labels.foreground:
                mask, soft = self.labels.covers(classes, label), self.labels.probability(probabilities, label)
                area = np.count_nonzero(mask)
                sums[:, label - 1] += area, area and 2 * area / width(mask), soft[mask].sum(), soft.sum()
        areas, outlines, inside, whole = sums
        return areas, 2 * areas / outlines.clip(min=1), 2 * inside / (areas + whole).clip(min=1)

    def judge(self, areas: np.ndarray, widths: np.ndarray, soft_dice: np.ndarray) -> float:
        scores = []
        for label, mean, spread in map(astuple, self.preprocessing.grid.widths):
            if not areas[label - 1]:
                scores.append(_NOTHING_FOUND)
                continue
            deviation = (math.log(widths[label - 1]) - mean) / max(spread, _LEAST_SPREAD)
            scores.append(soft_dice[label - 1] - _WIDTH_WEIGHT * deviation**2)
        return float(np.mean(scores or [0]))

    def _probe(self, scan: Sequence[Case], zoom: float) -> Iterator[np.ndarray]:
        """Probabilities at the network's own resolution, for some slices from across the scan."""
        prepared, geometry = self.preprocessing, scan[0].geometry
        step, window = math.ceil(len(scan) * geometry.shape[0] / _MOST_SLICES), prepared.grid.patch[1:]
        chosen = slice(step // 2, None, step)
        planes = prepared.scaled(scan[0], chosen) if len(scan) == 1 else chain(*map(prepared.scaled, scan[chosen]))
        resized = prepared.grid.resized(geometry, zoom)
        seen = tuple(min(length, _MOST_WINDOWS * side) for length, side in zip(resized, window, strict=True))
        native = tuple(
            math.ceil(own * part / whole) for own, part, whole in zip(geometry.shape[1:], seen, resized, strict=True)
        )
        middle = tuple(
            slice((own - part) // 2, (own + part) // 2) for own, part in zip(geometry.shape[1:], native, strict=True)
        )
        tiling = Tiling(native, seen, window)
        for plane in planes:
            windows = np.stack(list(map(as_float, tiling.cut(tiling.resize(plane[middle])))))
            outputs = (
                output for start in range(0, len(windows), 8) for output in self.forward(windows[start : start + 8])
            )
            yield np.concatenate([band for _, band in replace(tiling, native=seen).restore(outputs)])
