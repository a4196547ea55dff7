"""Volumes that were annotated on every few slices only."""

from itertools import pairwise

import numpy as np

from jaxseg.data.label_values import occupied

_LEAST_SLICES = 3
_LONGEST_STEP = 20
_CONTINUING = 0.5  # of the smaller drawing lies over the next one, where both show one structure
_VISIBLE = 0.5  # a contrast, in standard deviations of the surroundings


def undrawn_slices(mask: np.ndarray, pixels: np.ndarray) -> np.ndarray | None:
    """Booleans of the mask's shape that mark the slices left out, in whichever plane it was drawn, or None."""
    if min(mask.shape) < 2:
        return None
    for axis, marked in enumerate(occupied(mask)):
        drawn = np.flatnonzero(marked)
        if _is_sparse(drawn, np.moveaxis(mask, axis, 0), np.moveaxis(pixels, axis, 0)):
            # The structure ended somewhere in the step before the first drawing, and in that after the last.
            step, slices = np.median(np.diff(drawn)), np.arange(len(marked))
            skipped = ~marked & (slices > drawn[0] - step) & (slices < drawn[-1] + step)
            return np.broadcast_to(np.expand_dims(skipped, [other for other in range(3) if other != axis]), mask.shape)
    return None


def _is_sparse(drawn: np.ndarray, mask: np.ndarray, pixels: np.ndarray) -> bool:
    """Lone slices that continue each other. Separate lesions span several slices, lie apart, or visibly end."""
    steps = np.diff(drawn)
    if len(drawn) < _LEAST_SLICES or steps.min() < 2 or steps.max() > _LONGEST_STEP:
        return False
    remaining = []
    for first, last in pairwise(drawn.tolist()):
        one, other = mask[first] != 0, mask[last] != 0
        if (one & other).sum() >= _CONTINUING * min(one.sum(), other.sum()):
            remaining.append(_contrast_between(pixels[[first, (first + last) // 2, last]], one, other))
    if len(remaining) < 0.75 * len(steps):
        return False
    seen = [share for share in remaining if share is not None]
    if not seen:  # the image says nothing, so only an even step does
        return bool(steps.min() == steps.max())
    return bool(np.median(seen) > 0.5)


def _contrast_between(planes: np.ndarray, one: np.ndarray, other: np.ndarray) -> float | None:
    """How much of a structure's contrast in the outer two of three planes the middle one has. None if it has none."""
    from scipy.ndimage import binary_dilation

    either = one | other
    around = binary_dilation(either, iterations=4) & ~either
    if not around.any():
        return None
    surroundings = planes[:, around].astype(np.float32)
    first, middle, last = planes[:, one & other].mean(axis=1) - surroundings.mean(axis=1)
    outer = (first + last) / 2
    visible = np.abs(outer) > _VISIBLE * surroundings[::2].std(axis=1).mean(axis=0)
    return float(np.mean(middle[visible] / outer[visible])) if visible.any() else None
