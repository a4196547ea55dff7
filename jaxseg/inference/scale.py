"""Deciding a scan's scale where no header settles it: by the one at which the model finds what it knows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.components import width
from jaxseg.data.grid import Basis, Scale, Width
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing, as_float
from jaxseg.data.stacks import scans
from jaxseg.data.tiling import Tiling
from jaxseg.inference.confidence import Agreement
from jaxseg.inference.familiar import Familiar, Traits
from jaxseg.inference.windows import Batched, Scaled, outputs_for

_MOST_SLICES, _MOST_WINDOWS = 12, 4  # that are tried at each scale. The second is along each side, about the middle
_LEAST_SPREAD = 0.2  # of a width's logarithm: predictions vary more than a few training masks show
_WIDTH_WEIGHT = 0.02  # of certainty, for each squared deviation
_TEXTURE_WEIGHT = 0.15  # for each standard deviation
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
    familiar: Familiar | None
    forward: Batched
    settled: Basis | None
    remark: Callable[[str, str], None]

    def scaled(self, cases: Iterable[Case]) -> Iterator[Scaled]:
        """Each case with its scale. The pictures of one scan share theirs."""
        for scan in scans(cases, lambda case: case):
            scale = self._choose(scan)
            yield from ((case, scale) for case in scan)

    def _choose(self, scan: Sequence[Case]) -> Scale:
        grid, geometry, name = self.preprocessing.grid, scan[0].geometry, scan[0].record.name
        if self.settled and grid.needs_guess(geometry):
            return grid.guess(geometry, self.settled)
        scales = grid.scales(geometry, name)
        if grid.is_far(geometry):
            self.remark(name, _FAR)
        doubted = grid.adaptive and grid.doubts(geometry)
        if len(scales) == 1 and not doubted:
            return scales[0]
        chosen = max(scales, key=lambda scale: self._evidence(scan, scale)) if scales[1:] else scales[0]
        cause = "Its spacing and the training scans' cannot both be right" if doubted else "Its size is unusual"
        settle = "--pixel-size or --scale" if grid.spacing else "--scale pixel or --scale field"
        self.remark(name, f"{cause}, and it was {_TAKEN[chosen.basis]}. If that is wrong, give {settle}.")
        return chosen

    def _evidence(self, scan: Sequence[Case], scale: Scale) -> float:
        """How sure the model is of what it finds, less how unlike training its width and the scan's texture are."""
        agreement, outlines = Agreement(self.labels), np.zeros(len(self.labels.foreground))
        for probabilities in self._probe(scan, scale):
            agreement.add_mask(probabilities, classes := self.labels.decide(probabilities))
            agreement.add_totals(probabilities.sum(0).sum(0))
            masks = (self.labels.covers(classes, label) for label in self.labels.foreground)
            outlines += [np.count_nonzero(mask) / width(mask) for mask in masks]
        sums = np.vstack([agreement.sums, outlines])
        scores = [_score(known, *sums[:, known.label - 1]) for known in self.preprocessing.grid.widths]
        strangeness = self.familiar.coarse_distance(Traits.of(scan, self.preprocessing, scale)) if self.familiar else 0
        return float(np.mean(scores or [0])) - _TEXTURE_WEIGHT * strangeness

    def _probe(self, scan: Sequence[Case], scale: Scale) -> Iterator[np.ndarray]:
        """Probabilities at the network's own resolution, for the middle of some slices."""
        prepared, geometry = self.preprocessing, scan[0].geometry
        grid, resized = prepared.grid, prepared.grid.resized(geometry, scale)
        most = _MOST_WINDOWS if grid.axes == 2 else 1
        seen = [min(length, most * side) for length, side in zip(resized, grid.patch, strict=True)]
        native = [math.ceil(own * part / whole) for own, part, whole in zip(geometry.shape, seen, resized, strict=True)]
        middle = [slice((own - part) // 2, (own + part) // 2) for own, part in zip(geometry.shape, native, strict=True)]
        if grid.axes == 2:  # its slices need not be neighbours
            depth = len(scan) * geometry.shape[0]
            step = math.ceil(depth / _MOST_SLICES)
            middle[0] = slice(step // 2, None, step)
            native[0] = seen[0] = len(range(depth)[middle[0]])
        chosen, *inside = middle
        planes = prepared.scaled(scan[0], chosen) if len(scan) == 1 else chain(*map(prepared.scaled, scan[chosen]))
        tiling = Tiling(tuple(native), tuple(seen), grid.patch)
        windows = map(as_float, tiling.cut(tiling.resize(plane[*inside] for plane in planes)))
        outputs = outputs_for(windows, self.forward, self.forward.batch_size_for(grid.input_shape, prepared.channels))
        return (band.outputs for band in replace(tiling, native=tiling.resized).restore(outputs))


def _score(known: Width, area: float, inside: float, everywhere: float, area_over_width: float) -> float:
    """A label's soft Dice with its own probabilities, less a price for an unusual width."""
    if not area:
        return _NOTHING_FOUND
    deviation = (math.log(area / area_over_width) - known.mean) / max(known.spread, _LEAST_SPREAD)
    return 2 * inside / (area + everywhere) - _WIDTH_WEIGHT * deviation**2
