"""What a run's own scans were like, so that a different one can be noticed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.grid import Scale
from jaxseg.data.intensity import looks_like_ct
from jaxseg.data.preprocessing import Preprocessing

_SLICES, _POINTS = 5, 40  # that are looked at. The second is along each side
_DARK = 0.03
_QUANTILES = (0.1, 0.5, 0.9, 0.99)
_DISTANCES = (1, 3, 9)  # in the network's pixels, over which texture is measured
_FINEST = [len(_QUANTILES), len(_QUANTILES) + len(_DISTANCES)]  # the traits of the first, down and across
_LEAST_SPREAD = 0.06  # of each trait, however alike a few training scans happen to be
_USUAL, _BEYOND = 95, 1.3  # a scan is strange this many times as far out as that percentile of the familiar ones
_LEAST_STRANGE = 8.0
_ALWAYS = 0.95


@dataclass(frozen=True, eq=False)
class Traits:
    """Of one scan."""

    is_ct: bool
    has_depth: bool
    appearance: np.ndarray

    @classmethod
    def of(cls, scan: Sequence[Case], preprocessing: Preprocessing, scale: Scale) -> Self:
        """Its brightness, texture and colour as the network sees them, on a logarithmic scale."""
        slices = [(case, index) for case in scan for index in range(len(case.pixels))]
        chosen = np.unique((np.arange(_SLICES) + 0.5) * len(slices) // _SLICES).astype(int)
        planes = [case.pixels[index] for case, index in (slices[place] for place in chosen)]
        points = np.concatenate(np.broadcast_arrays(*(_with_neighbours(plane, scale.zoom) for plane in planes)), 1)
        values = preprocessing.scale_values(scan[0], points)
        grey = values.mean(-1)
        tissue = grey[0] > _DARK if (grey[0] > _DARK).any() else np.ones_like(grey[0], bool)
        brightness = np.quantile(grey[0][tissue], _QUANTILES).clip(min=0) + 2 * _DARK
        texture = np.abs(grey[1:] - grey[0])[:, tissue].mean(1) + 1e-3
        colour = values[0][tissue].std(-1).mean() + _DARK
        is_ct = scan[0].modality == "CT" or looks_like_ct(points[None, :1, :, 0])
        return cls(is_ct, len(slices) > 1, np.log([*brightness, *texture, colour]))


@dataclass(frozen=True)
class Familiar:
    """Saved with the model. Sizes are in the network's voxels."""

    is_ct: bool
    has_depth: tuple[bool, ...]  # the kinds that occurred: single pictures, scans of several slices, or both
    appearance: tuple[float, ...]  # the mean
    whitening: tuple[tuple[float, ...], ...]
    farthest: float  # of `distance`
    sizes: dict[int, tuple[float, float]]  # by label: the least and the largest
    always: tuple[int, ...]  # the labels that nearly every scan has
    least_confidence: float

    @classmethod
    def fit(cls, scans: Sequence[Traits], sizes: np.ndarray, confidences: Sequence[float]) -> Self:
        """`sizes` is (scans, labels), with NaN where one was not drawn. `confidences` are of held-out scans."""
        looks = np.array([scan.appearance for scan in scans])
        others = (np.delete(looks, index, 0) for index in range(len(looks) if len(looks) > 1 else 0))
        held_out = [_distance(own, *_spread(rest)) for own, rest in zip(looks, others, strict=False)] or [0]
        mean, whitening = _spread(looks)
        drawn = {label: own[~np.isnan(own)] for label, own in enumerate(sizes.T, 1) if (own > 0).any()}
        usual = np.percentile(confidences, [5, 50]) if confidences else (0, 0)
        return cls(
            is_ct=any(scan.is_ct for scan in scans),
            has_depth=tuple(sorted({scan.has_depth for scan in scans})),
            appearance=tuple(mean.tolist()),
            whitening=tuple(map(tuple, whitening.tolist())),
            farthest=max(_BEYOND * float(np.percentile(held_out, _USUAL)), _LEAST_STRANGE),
            sizes={label: (float(own[own > 0].min()), float(own.max())) for label, own in drawn.items()},
            always=tuple(label for label, own in drawn.items() if np.mean(own > 0) >= _ALWAYS),
            least_confidence=float(min(usual[0], 1 - 2 * (1 - usual[1]))),  # twice the usual doubt, and rare
        )

    def distance(self, scan: Traits) -> float:
        """From the familiar scans' appearance, in their standard deviations."""
        return _distance(scan.appearance, np.array(self.appearance), np.array(self.whitening))

    def coarse_distance(self, scan: Traits) -> float:
        """`distance` without the finest texture, which a scan of lower resolution has lost at any scale."""
        whitening, kept = np.array(self.whitening), np.delete(np.arange(len(self.appearance)), _FINEST)
        covariance = np.linalg.inv(whitening.T @ whitening)[np.ix_(kept, kept)]
        offset = (scan.appearance - self.appearance)[kept]
        return float(np.sqrt(offset @ np.linalg.solve(covariance, offset)))


def _with_neighbours(plane: np.ndarray, zoom: float) -> np.ndarray:
    """(1 + neighbours, points, C): a lattice of pixels, and those at each distance below them and beside them."""
    height, width = plane.shape[:2]
    rows, columns = (np.linspace(0, side - 1, _POINTS).astype(int) for side in (height, width))
    steps = [max(round(distance / zoom), 1) for distance in _DISTANCES]
    shifts = [(0, 0), *((step, 0) for step in steps), *((0, step) for step in steps)]
    boxes = (
        np.ix_((rows + down).clip(max=height - 1), (columns + right).clip(max=width - 1)) for down, right in shifts
    )
    return np.array([plane[box] for box in boxes]).reshape(len(shifts), _POINTS**2, -1)


def _spread(looks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    covariance = np.cov(looks, rowvar=False, bias=True) if len(looks) > 1 else 0
    return looks.mean(0), np.linalg.inv(np.linalg.cholesky(covariance + _LEAST_SPREAD**2 * np.eye(looks.shape[1])))


def _distance(look: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> float:
    return float(np.linalg.norm(whitening @ (look - mean)))
