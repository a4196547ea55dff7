"""The connected pieces of a mask, in 2D or 3D. Pixels that touch at a corner are connected."""

import numpy as np

RIVAL = 0.5  # a piece this near the largest in size may well be the lesion, and losing that costs the whole patient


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


def strays(mask: np.ndarray) -> np.ndarray:
    """The pixels of `mask` in pieces smaller than `RIVAL` times its largest.

    >>> strays(np.array([[1, 1, 1, 0, 1, 0, 1, 1]], bool)).nonzero()[1].tolist()
    [4]
    """
    found = np.zeros_like(mask)
    numbers, sizes = pieces(mask)
    if len(sizes) > 1:
        found[mask] = sizes[numbers] < RIVAL * sizes.max()
    return found
