"""The connected pieces of a mask, in 2D or 3D. Pixels that touch at a corner are connected."""

import numpy as np

RIVAL = 0.5  # a piece this near the heaviest may well be the lesion, and losing that costs the whole patient
POWER = 4


def pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The piece, counted from 0, of each set pixel in `mask[mask]` order, and each piece's size.

    >>> [part.tolist() for part in pieces(np.array([[1, 0, 0, 1], [0, 1, 0, 0]], bool))]
    [[0, 1, 0], [2, 1]]
    """
    from scipy import ndimage

    boxes = ndimage.find_objects(mask.view(np.uint8))
    inside = mask[boxes[0]] if boxes else mask
    numbers = ndimage.label(inside, np.ones((3,) * mask.ndim))[0][inside] - 1
    return numbers, np.bincount(numbers)


def certainty(probabilities: np.ndarray) -> np.ndarray:
    """The log-odds of the likeliest foreground class of (..., K), from 0 to 12, as uint8 in twentieths.

    >>> certainty(np.array([[0.2], [0.9], [1.0]])).tolist()
    [0, 44, 240]
    """
    top = probabilities[..., 1:].max(-1) if probabilities.shape[-1] > 1 else probabilities[..., 0]
    found, likely = np.zeros(top.shape, np.uint8), top > 0.5
    found[likely] = np.rint(20 * np.log(top[likely] / (1 - top[likely]).clip(min=1e-9)).clip(max=12))
    return found


def strays(mask: np.ndarray, certainties: np.ndarray) -> np.ndarray:
    """The pixels of `mask` in pieces that weigh less than `RIVAL` times the heaviest.

    A pixel weighs its certainty to the `POWER`, since a false alarm may be larger than the lesion, but is less sure.

    >>> mask = np.array([[1, 1, 1, 0, 1, 0, 1, 1]], bool)
    >>> [strays(mask, np.array([sure])).nonzero()[1].tolist() for sure in ([9] * 8, [3] * 4 + [9] * 4)]
    [[4], [0, 1, 2]]
    """
    found = np.zeros_like(mask)
    numbers, sizes = pieces(mask)
    if len(sizes) > 1:
        weights = np.bincount(numbers, certainties[mask].astype(float) ** POWER)
        found[mask] = weights[numbers] < RIVAL * weights.max()
    return found
