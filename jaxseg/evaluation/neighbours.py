"""The closest training image, by pixels or by features."""

from collections.abc import Iterable
from itertools import batched

import numpy as np
from PIL import Image

THUMBNAIL = 32
_QUERIES_AT_ONCE = 256


def thumbnail(slices: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of a case's slices (H, W, C), as a row of 32 x 32 grey pixels.

    >>> thumbnail(np.ones((2, 100, 100, 3))).shape
    (1024,)
    """
    greys = (Image.fromarray(np.asarray(image, np.float32).mean(-1)) for image in slices)
    small = [np.asarray(grey.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)) for grey in greys]
    return np.mean(small, axis=0).ravel()


def nearest(known: Iterable[np.ndarray], queries: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each query (d,), the index of the closest known row, and its Euclidean distance. Few are held at once.

    >>> [found.tolist() for found in nearest(np.array([[0.0], [1.0]]), np.array([[0.75], [-2.0]]))]
    [[1, 0], [0.25, 2.0]]
    """
    rows = np.array(list(known), np.float64)  # near-identical slices differ by less than float32 resolves
    squares = np.einsum("md,md->m", rows, rows)
    indices, distances = [], []
    for block in map(np.array, batched(queries, _QUERIES_AT_ONCE)):
        indices.append((squares - 2 * block @ rows.T).argmin(1))
        distances.append(np.linalg.norm(block - rows[indices[-1]], axis=1))
    return np.concatenate(indices), np.concatenate(distances)
