"""Bringing a channel's values to about [0, 1] without losing depth."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

import numpy as np

_SAMPLE = 200_000  # voxels from which statistics are taken
_TAIL = 0.5  # per cent left outside [0, 1] at either end
BODY = 0.4  # where a scan's own scaling puts its tissue
TISSUE_CUT = 0.4  # of the tissue's level. What is darker is background
TISSUE_ROUNDS = 10


@dataclass(frozen=True)
class Scaling:
    """The rule for one channel.

    8-bit:    divided by 255
    ct:       Hounsfield units from `low` to `high`; denser matter may pass 1
    window:   from `low` to `high`, clipped
    relative: by each case's own percentiles, for values with no unit, as in MRI
    tissue:   from zero, by each scan's own `tissue_level`, which neither padding nor the amount of background moves
    offset:   the same from the scan's own floor, for values whose zero lies far below them all
    body:     by the mean of each scan's above-average values, in models of format 2
    """

    kind: Literal["8-bit", "ct", "window", "relative", "tissue", "offset", "body"]
    low: float = 0.0
    high: float = 255.0

    def for_values(self, volume: np.ndarray) -> "Scaling":
        """The rule with the bounds for one case's channel (D, H, W)."""
        if self.kind == "8-bit" and volume.dtype != np.uint8:
            low, high = float(volume.min()), float(volume.max())
            if low >= 0 and high <= 255:  # 8-bit values held in another type, perhaps divided by 255 already
                return Scaling("8-bit", high=1.0 if high <= 1 and volume.dtype.kind in "bf" else 255.0)
        elif self.kind in ("8-bit", "ct", "window"):
            return self
        by_tissue = self.kind in ("tissue", "offset")
        sample = _sample(_without_margins(volume) if by_tissue else volume)
        low = high = float(np.percentile(sample, _TAIL, method="lower"))
        if self.kind == "tissue":  # a crop may hold no background, and so its darkest pixels say nothing
            low = high = min(low, 0.0)
        body = sample[sample > low]  # so that the amount of empty background changes nothing
        if not body.size:
            high = float(volume.max())
        elif by_tissue:
            high += tissue_level(body - low) / BODY
        elif self.kind == "body":
            high += (float(sample[sample > sample.mean()].mean()) - low) / BODY
        else:
            high = float(np.percentile(body, 100 - _TAIL))
        return Scaling("relative", low, high if high > low else low + max(1.0, abs(low)))

    def __call__(self, plane: np.ndarray) -> np.ndarray:
        """
        >>> Scaling("window", -160, 240)(np.array([-1000, 40, 3000]))
        array([0. , 0.5, 1. ], dtype=float32)
        """
        shifted = np.subtract(plane, self.low, dtype=np.result_type(plane, np.float32))
        scaled = (shifted / (self.high - self.low)).astype(np.float32, copy=False)
        # A small lesion may lie far above the percentiles, so only outliers like hot pixels are cut.
        return scaled.clip(*{"ct": (0, 2), "relative": (-1, 4)}.get(self.kind, (0, 1)), out=scaled)


def tissue_level(values: np.ndarray) -> float:
    """The mean of the positive values that are not much darker than that very mean.

    >>> [tissue_level(np.array([1.0] * background + [90, 110] * 5)) for background in (0, 500)]
    [100.0, 100.0]
    """
    level = values.mean()
    for _ in range(TISSUE_ROUNDS):
        level = values[values > TISSUE_CUT * level].mean()
    return float(level)


def looks_like_ct(volume: np.ndarray) -> bool:
    """Whether values are Hounsfield units, which only DICOM states: air, tissue, and little out of range."""
    if volume.dtype.kind not in "if":
        return False
    sample = _sample(volume)
    scanned = sample[sample > min(sample.min(), -1200)]  # without the padding around the field of view
    below, air, _, tissue, _, above = np.histogram(scanned, [-np.inf, -1200, -850, -200, 200, 3100, np.inf])[0]
    return bool(min(air, tissue) > 0.03 * scanned.size and below + above < 0.02 * scanned.size)


def _without_margins(volume: np.ndarray) -> np.ndarray:
    """The box of (D, H, W) outside which every value is that of the first corner, as padding leaves it."""
    differs = volume != volume.flat[0]
    across = differs.any(0)
    used = [np.flatnonzero(line) for line in (differs.any((1, 2)), across.any(1), across.any(0))]
    return volume[tuple(slice(places[0], places[-1] + 1) for places in used)] if used[0].size else volume


def _sample(volume: np.ndarray) -> np.ndarray:
    depth_step = ceil(len(volume) / 32)
    step = ceil((volume[::depth_step].size / _SAMPLE) ** 0.5)
    return volume[::depth_step, ::step, ::step].ravel().astype(np.float64)
