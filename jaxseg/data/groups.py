"""Grouping images by content, to stand in for patients where no ids are given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

SIDE, CHANNELS = 16, 3
# Images this alike always share a group. The bar rises only if it would chain most of a set together.
NEAR_IDENTICAL = (0.92, 0.96, 0.98, 0.99)
_ALIKE, _SLICES_OF_A_SCAN = 0.85, 40
_RELATED, _SHARE_OF_A_CLASS = 0.5, 0.05
_NEIGHBOURS, _DIMENSIONS, _BLOCK_VALUES = 3, 128, 2**22

_BLUR = np.exp(-0.5 * (np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) / 2) ** 2)
_BLUR /= _BLUR.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Grouping:
    groups: np.ndarray  # (n,) numbered from 0 in order of appearance
    near_identical: np.ndarray  # (n,) the tighter groups within them
    threshold: float  # the similarity that counted as near-identical


def signature(image: np.ndarray) -> np.ndarray:
    """A unit vector for an (H, W, C) image; the dot product of two is their similarity.

    Ranks instead of intensities ignore windowing and weigh the faint background, which neighbouring slices
    share even where the anatomy changes fast. Taking off the blur removes what all scans have in common.

    >>> image = np.random.default_rng(0).random((40, 30, 1))
    >>> round(float(signature(image) @ signature(1000 * image - 5)), 2)
    1.0
    """
    planes = [_detail(image[..., channel]) for channel in range(min(image.shape[-1], CHANNELS))]
    vector = np.resize(planes, CHANNELS * SIDE * SIDE)
    return _unit(vector).astype(np.float16)


def group_by_content(signatures: Sequence[np.ndarray], labels: Sequence[str | None]) -> Grouping:
    """Join near-identical images, then each image to its likest neighbours while the groups stay small."""
    points = _reduce(signatures)
    for threshold in NEAR_IDENTICAL:
        cores, neighbours, similarity = _compare(points, threshold)
        if np.bincount(cores).max() <= max(1, len(points) / 2):
            break
    return Grouping(_grow(cores, neighbours, similarity, labels), cores, threshold)


def _detail(plane: np.ndarray) -> np.ndarray:
    small = np.asarray(Image.fromarray(plane.astype(np.float32)).resize((SIDE, SIDE), Image.Resampling.BOX))
    ordered = np.sort(small, axis=None)
    ranks = np.searchsorted(ordered, small, "left") + np.searchsorted(ordered, small, "right") - small.size
    return ranks - _BLUR @ ranks @ _BLUR.T


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def _reduce(signatures: Sequence[np.ndarray]) -> np.ndarray:
    """Keep the leading directions, which makes comparing all pairs six times cheaper."""
    points = np.array(signatures, np.float32)
    if len(points) <= _DIMENSIONS:
        return points
    return _unit(points @ np.linalg.eigh(points.T @ points).eigenvectors[:, -_DIMENSIONS:])


def _compare(points: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Components of all pairs above the threshold (n,), and nearest neighbours with similarity (n, k)."""
    from scipy.sparse import coo_array, csgraph

    count = len(points)
    cores = np.arange(count)
    neighbours, similarity = np.empty((count, _NEIGHBOURS), int), np.empty((count, _NEIGHBOURS))
    for rows in np.array_split(np.arange(count), 1 + count * count // _BLOCK_VALUES):
        block, within = points[rows] @ points.T, np.arange(len(rows))
        block[within, rows] = -1
        first, second = np.divmod(np.flatnonzero(block >= threshold), count)
        links = coo_array((np.ones(len(first), bool), (cores[rows[first]], cores[second])), (count, count))
        cores = csgraph.connected_components(links, directed=False)[1][cores]
        for rank in range(_NEIGHBOURS):
            neighbours[rows, rank] = best = block.argmax(axis=1)
            similarity[rows, rank], block[within, best] = block[within, best], -1
    return cores, neighbours, similarity


def _grow(
    cores: np.ndarray, neighbours: np.ndarray, similarity: np.ndarray, labels: Sequence[str | None]
) -> np.ndarray:
    """Follow the links within a class, strongest first. The size limit stops chains across patients."""
    from scipy.cluster.hierarchy import DisjointSet

    groups, class_sizes = DisjointSet(range(len(cores))), Counter(labels)
    firsts: dict[int, int] = {}
    for index, core in enumerate(cores.tolist()):
        groups.merge(index, firsts.setdefault(core, index))
    for link in np.argsort(-similarity, axis=None, kind="stable")[: (similarity >= _RELATED).sum()].tolist():
        first, second = link // _NEIGHBOURS, int(neighbours.flat[link])
        limit = _SHARE_OF_A_CLASS * class_sizes[labels[first]]
        if similarity.flat[link] >= _ALIKE:
            limit = max(limit, min(_SLICES_OF_A_SCAN, class_sizes[labels[first]] / 4))
        if labels[first] == labels[second] and groups.subset_size(first) + groups.subset_size(second) <= limit:
            groups.merge(first, second)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(groups[index], len(numbers)) for index in range(len(cores))])
