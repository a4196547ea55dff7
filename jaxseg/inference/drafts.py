"""From a case's probabilities to its mask, before any clean-up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxseg.data.bands import Band
from jaxseg.data.case import Case
from jaxseg.data.grid import Scale
from jaxseg.data.labels import LabelScheme
from jaxseg.inference.clean_up import certainty
from jaxseg.inference.confidence import Agreement


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    scale: Scale
    agreement: Agreement
    classes: np.ndarray  # uint8 (D, H, W)
    probabilities: np.ndarray | None = None  # float32 (D, H, W, K)
    removed: np.ndarray | None = None  # like `classes`: what clean-up took from them
    certainty: np.ndarray | None = None  # like `classes`, until clean-up has used it


class Drafts:
    """A prediction for each threshold, filled in band by band.

    Most of a scan is plainly background. Resampling only blends neighbours, so that part stays so, and is skipped.
    """

    def __init__(
        self,
        case: Case,
        scale: Scale,
        labels: LabelScheme,
        thresholds: Sequence[float],
        *,
        certainties: bool,
        probabilities: bool = False,
    ) -> None:
        shape, self._labels, self._thresholds = case.geometry.shape, labels, thresholds
        self._probabilities = np.empty((*shape, labels.outputs), np.float32) if probabilities else None
        self._certainty = np.zeros(shape, np.uint8) if certainties else None
        self.predictions = [
            Prediction(
                case, scale, Agreement(labels), np.zeros(shape, np.uint8), self._probabilities, None, self._certainty
            )
            for _ in thresholds
        ]

    def add(self, band: Band) -> None:
        foreground = slice(-len(self._labels.foreground), None)
        wanted = band.outputs[..., foreground] > self._negligible() if self._probabilities is None else None
        for region, part in band.on_grid(wanted):
            for one, threshold in zip(self.predictions, self._thresholds, strict=True):
                one.classes[region] = classes = self._labels.decide(part, threshold)
                one.agreement.add_mask(part, classes)
            if self._certainty is not None:
                self._certainty[region] = certainty(part[..., foreground])
            if self._probabilities is not None:
                self._probabilities[region] = part
        totals = band.totals()
        for one in self.predictions:
            one.agreement.add_totals(totals)

    def _negligible(self) -> float:
        """A probability up to which a label is not chosen, has no certainty, and is no empty mask's peak."""
        rivals = 1 if self._labels.sigmoid else len(self._labels.foreground)
        peaks = (one.agreement.peak for one in self.predictions if one.agreement.is_empty)
        return min([min(0.5, *self._thresholds) / rivals, *peaks])


def joined(scan: Sequence[Prediction]) -> tuple[np.ndarray, np.ndarray]:
    """The classes and the certainties of a whole scan. Those of a single case are not copied."""
    if len(scan) == 1 and scan[0].certainty is not None:
        return scan[0].classes, scan[0].certainty
    certainties = [one.certainty for one in scan if one.certainty is not None]
    return np.concatenate([one.classes for one in scan]), np.concatenate(certainties)
