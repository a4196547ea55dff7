"""Bringing a channel's values to about [0, 1] without losing depth."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

import numpy as np

_SAMPLE = 200_000  # voxels from which statistics are taken
_TAIL = 0.5  # per cent left outside [0, 1] at either end
BODY = 0.4  # where "body" scaling puts the mean inside the body


@dataclass(frozen=True)
class Scaling:
    """The rule for one channel.

    8-bit:    divided by 255
    ct:       Hounsfield units from `low` to `high`; denser matter may pass 1
    window:   from `low` to `high`, clipped
    relative: by each case's own percentiles, for values with no unit, as in MRI
    body:     by each scan's own mean inside the body, which neither a bright lesion nor fat moves much
    """

    kind: Literal["8-bit", "ct", "window", "relative", "body"]
    low: float = 0.0
    high: float = 255.0

    def for_values(self, volume: np.ndarray) -> "Scaling":
        """The rule with the bounds for one case's channel (D, H, W)."""
        if self.kind == "8-bit" and volume.dtype != np.uint8:
            low, high = float(volume.min()), float(volume.max())
            if low >= 0 and high <= 255:  # 8-bit values held in another type, perhaps divided by 255 already
                return Scaling("8-bit", high=1.0 if high <= 1 and volume.dtype.kind in "bf" else 255.0)
        elif self.kind not in ("relative", "body"):
            return self
        sample = _sample(volume)
        low = high = float(np.percentile(sample, _TAIL, method="lower"))
        body = sample[sample > low]  # so that the amount of empty background changes nothing
        if not body.size:
            high = float(volume.max())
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


def looks_like_ct(volume: np.ndarray) -> bool:
    """Whether values are Hounsfield units, which only DICOM states: air, tissue, and little out of range."""
    if volume.dtype.kind not in "if":
        return False
    sample = _sample(volume)
    scanned = sample[sample > min(sample.min(), -1200)]  # without the padding around the field of view
    below, air, _, tissue, _, above = np.histogram(scanned, [-np.inf, -1200, -850, -200, 200, 3100, np.inf])[0]
    return bool(min(air, tissue) > 0.03 * scanned.size and below + above < 0.02 * scanned.size)


def _sample(volume: np.ndarray) -> np.ndarray:
    depth_step = ceil(len(volume) / 32)
    step = ceil((volume[::depth_step].size / _SAMPLE) ** 0.5)
    return volume[::depth_step, ::step, ::step].ravel().astype(np.float64)
