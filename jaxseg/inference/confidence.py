"""How far a mask can be trusted, and in what ways its scan differs from those of training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.grid import Scale, apart
from jaxseg.data.labels import LabelScheme
from jaxseg.data.listing import some
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.familiar import Familiar, Traits

_OTHER_PIXELS = 2.2  # times the usual size
_SMALLER, _LARGER = 4, 2  # than any in training, for a label's size to be unheard of


class Agreement:
    """Sums of how well a mask agrees with the probabilities that it came from, gathered band by band."""

    def __init__(self, labels: LabelScheme) -> None:
        self._labels = labels
        self.sums = np.zeros((3, len(labels.foreground)))  # each label's pixels, and its probability there and anywhere
        self.peak = 0.0  # of any label's probability, while none is found

    @property
    def is_empty(self) -> bool:
        return not self.sums[0].any()

    def add_totals(self, totals: np.ndarray) -> None:
        """Each output's sum over some pixels."""
        self.sums[2] += totals[-self.sums.shape[1] :]

    def add_mask(self, probabilities: np.ndarray, classes: np.ndarray) -> None:
        flat, count = probabilities.reshape(classes.size, -1), self.sums.shape[1]
        marked = np.flatnonzero(classes != 0)
        own = classes.ravel()[marked]
        if self._labels.overlapping:
            covered = self._labels.membership[own]
            pixels, inside = covered.sum(0), (covered * flat[marked]).sum(0)
        else:
            chosen = flat[marked, 0 if self._labels.sigmoid else own]
            pixels, inside = (np.bincount(own, weights, count + 1)[1:] for weights in (None, chosen))
        self.sums[:2] += pixels, inside
        if self.is_empty:
            self.peak = max(self.peak, float(flat[:, -count:].max()))


@dataclass(frozen=True, eq=False)
class Review:
    """Of one scan."""

    confidence: float
    warnings: list[str]
    traits: Traits


@dataclass(frozen=True, eq=False)
class Reviewer:
    preprocessing: Preprocessing
    labels: LabelScheme
    familiar: Familiar | None  # models of formats 1 and 2 have none
    settled: bool = False  # whether the user has said how to scale a scan that needs a guess

    def review(self, scan: Sequence[Case], scale: Scale, agreements: Sequence[Agreement]) -> Review:
        """The confidence is each label's soft Dice between its mask and its probabilities, averaged."""
        traits, familiar = Traits.of(scan, self.preprocessing, scale), self.familiar
        pixels, inside, everywhere = np.sum([one.sums for one in agreements], axis=0)
        # A lone slice of a volume may lack any label, and says nothing of its size.
        comparable = familiar if familiar and traits.has_depth in familiar.has_depth else None
        counted = (pixels > 0) | np.isin(self.labels.foreground, comparable.always if comparable else ())
        soft_dice = 2 * inside[counted] / (pixels + everywhere)[counted].clip(min=1)
        confidence = float(soft_dice.mean()) if counted.any() else 1 - max(one.peak for one in agreements)
        warnings = [*self._of_intensities(scan[0], traits), *self._of_scale(scan[0], scale)]
        if familiar and not warnings and familiar.distance(traits) > familiar.farthest:
            warnings.append("Its contrast or texture is unlike the training scans'.")
        if familiar and not comparable:
            own, usual = (
                ("has several slices", "single pictures") if traits.has_depth else ("is one picture", "volumes")
            )
            warnings.append(f"It {own}, and the training scans were {usual}.")
        if comparable:
            warnings += self._of_labels(comparable, pixels * self.preprocessing.grid.voxel(scan[0].geometry, scale))
            if confidence < comparable.least_confidence and pixels.any():
                warnings.append("The model is much less sure than it was of its validation scans.")
        return Review(confidence, warnings, traits)

    def _of_intensities(self, case: Case, traits: Traits) -> Iterator[str]:
        prepared, pixels = self.preprocessing, case.pixels
        if all(rule.kind in ("ct", "window") and rule.low < 0 for rule in prepared.scalings):
            if not traits.is_ct and pixels[:, ::4, ::4].min() >= 0:
                yield "It does not seem to be CT in Hounsfield units, as the training scans were."
        elif self.familiar and traits.is_ct and not self.familiar.is_ct:
            yield "It seems to be CT, and the training scans were not."
        elif prepared.scalings[0].kind == "8-bit" and pixels.dtype != np.uint8 and pixels[:, ::4, ::4].max() > 255:
            yield "Its values are deeper than the 8 bits of the training scans."
        elif (
            prepared.colour
            and pixels.shape[-1] == 1
            and self.familiar
            and self.familiar.distance(traits) > self.familiar.farthest
        ):
            yield "It is grey, and the training scans were in colour."

    def _of_scale(self, case: Case, scale: Scale) -> Iterator[str]:
        grid, geometry = self.preprocessing.grid, case.geometry
        if self.settled and grid.needs_guess(geometry):
            return
        if grid.is_far(geometry):
            yield "Its size or spacing is far from the training scans'."
        elif grid.adaptive and (grid.doubts(geometry) or len(grid.scales(geometry)) > 1):
            yield "Its size or spacing is unlike the training scans', so its scale is uncertain."
        elif grid.adaptive and scale.basis == "spacing" and (factor := apart(scale.zoom, grid.zoom)) > _OTHER_PIXELS:
            how = "coarse" if scale.zoom > grid.zoom else "fine"
            yield f"Its pixels are {factor:.1f} times as {how} as the training scans'."

    def _of_labels(self, familiar: Familiar, sizes: np.ndarray) -> Iterator[str]:
        names = self.labels.names
        if missing := [names[label] for label in familiar.always if not sizes[label - 1]]:
            yield f"Label {some(missing)} was not found, though nearly every training scan has it."
        for label, (least, largest) in familiar.sizes.items():
            if (size := sizes[label - 1]) > _LARGER * largest:
                yield f"Label {names[label]} is {size / largest:.1f} times the largest in training."
            elif size and size < least / _SMALLER:
                yield f"Label {names[label]} is only {size / least:.0%} of the smallest in training."
