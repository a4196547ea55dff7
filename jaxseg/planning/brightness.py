"""Whether to scale each scan by its own brightness, which evens out scanners but moves a little with the field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxseg.data.intensity import BODY, Scaling

_CROP = 0.2  # half the side of the crop that is tried, as a share of the scan's
_GLANCE = 128  # about how many pixels of each side are looked at
_WORTH_SCALING = 0.7  # the most that a crop may move the brightness, as a share of how much scans differ
_LEAST_GAIN, _MOST_GAIN = 0.15, 0.45
_FAR_FROM_ZERO = 0.8  # of the tissue's level, for the darkest pixels


@dataclass(frozen=True)
class Brightness:
    """Of one scan. The first two are logarithms, averaged over its channels."""

    level: float
    drift: float  # of the level, in a crop around the labels
    offset: bool  # whether even its darkest pixels are far above zero


def measure_brightness(pixels: np.ndarray, centre: np.ndarray) -> Brightness:
    """`centre` is (down, right), as shares of the sides of (D, H, W, C)."""
    step = -(-max(pixels.shape[1:3]) // _GLANCE)
    whole = pixels[:, ::step, ::step]
    ends = (np.add.outer(centre, [-_CROP, _CROP]).clip(0, 1) * np.array(whole.shape[1:3])[:, None]).astype(int)
    crop = whole[:, *(slice(start, stop + 1) for start, stop in ends)]
    levels, cropped = (
        np.array([_level(part[..., channel]) for channel in range(pixels.shape[-1])]) for part in (whole, crop)
    )
    offset = pixels.dtype != np.uint8 and bool((whole.min((0, 1, 2)) > _FAR_FROM_ZERO * levels).any())
    return Brightness(float(np.log(levels).mean()), float(abs(np.log(cropped / levels)).mean()), offset)


def worth_scaling(scans: Sequence[Brightness]) -> bool:
    return bool(scans) and _drift(scans) < _WORTH_SCALING * float(np.std([scan.level for scan in scans]))


def own_scaling(scans: Sequence[Brightness]) -> Scaling:
    return Scaling("offset" if 2 * sum(scan.offset for scan in scans) > len(scans) else "tissue")


def gain(scans: Sequence[Brightness]) -> float:
    """The range of augmentation's gain that covers what a crop does to the brightness."""
    return round(float(np.clip(2 * _drift(scans), _LEAST_GAIN, _MOST_GAIN)), 2)


def _drift(scans: Sequence[Brightness]) -> float:
    return float(np.sqrt(np.mean([scan.drift**2 for scan in scans] or [0])))


def _level(channel: np.ndarray) -> float:
    rule = Scaling("tissue").for_values(channel)
    return BODY * (rule.high - rule.low)
