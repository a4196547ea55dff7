"""Two-component PCA of features too large for memory, and its density per class."""

import mmap
from collections.abc import Iterator, Sequence

import numpy as np

from jaxseg.errors import JaxsegError
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Section

_BLOCK_VALUES = 1 << 22
_DIRECTIONS_PER_PASS = 16
_PASSES = 7
_BINS = 160


def project(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two principal components of `features` (n, d): points (n, 2) and shares of variance (2,).

    A block Krylov method: one pass finds the mean, and each further pass adds directions to a small basis in
    which PCA is then exact. Give `np.load(path, mmap_mode="r")` and only one block is resident at a time.

    >>> points, explained = project(np.array([[0.0, 0, 1], [3, 4, 1], [6, 8, 1]]))
    >>> abs(points[:, 0]).round(3).tolist(), explained.round(3).tolist()
    ([5.0, 0.0, 5.0], [1.0, 0.0])
    """
    count, width = features.shape
    if min(count, width) < 2:
        raise JaxsegError(f"PCA needs at least 2 images and 2 features, not {count} and {width}.")
    centre = (sum(block.sum(0, np.float64) for block in _blocks(features)) / count).astype(np.float32)
    if not np.isfinite(centre).all():
        raise JaxsegError("The features hold NaN or infinite values. Train again at a lower rate.")

    basis = np.empty((width, 0), np.float32)
    proposed = np.random.default_rng(0).standard_normal((width, _DIRECTIONS_PER_PASS), np.float32)
    coordinates, variance = [], 0.0
    for step in range(_PASSES):
        directions = np.linalg.qr(np.hstack([basis, proposed]))[0][:, basis.shape[1] :].copy()
        basis, proposed, along = np.hstack([basis, directions]), np.zeros_like(directions), []
        for block in _blocks(features):
            block -= centre
            along.append(block @ directions)
            proposed += block.T @ along[-1]
            if step == 0:
                variance += np.einsum("nd,nd->n", block, block).sum(dtype=np.float64)
        coordinates.append(np.vstack(along))

    left, lengths, _ = np.linalg.svd(np.hstack(coordinates), full_matrices=False)
    points = left[:, :2] * lengths[:2]
    signs = np.sign(points[abs(points).argmax(0), [0, 1]])  # a component's sign is otherwise arbitrary
    return points * signs, lengths[:2].astype(float) ** 2 / (variance or 1.0)


def densities(
    points: np.ndarray, classes: Sequence[str]
) -> tuple[dict[str, np.ndarray], tuple[float, float, float, float]]:
    """Each class's kernel density [x, y], peaking at 1, and their common (left, right, bottom, top)."""
    from scipy.ndimage import gaussian_filter

    low, high = points.min(0).astype(float), points.max(0).astype(float)
    margin = np.where(high > low, 0.15 * (high - low), 1.0)
    limits = np.stack([low - margin, high + margin], axis=1)
    maps, labels = {}, np.asarray(classes)
    for name in sorted(set(classes)):
        own = points[labels == name]
        counts = np.histogram2d(own[:, 0], own[:, 1], bins=_BINS, range=limits)[0]
        bandwidth = own.std(0) * len(own) ** (-1 / 6)  # Scott's rule
        sigma = np.maximum(bandwidth * _BINS / np.ptp(limits, axis=1), 1.5)
        density = gaussian_filter(counts, sigma, mode="constant")
        maps[name] = density / density.max()
    return maps, tuple(limits.ravel().tolist())


def density_section(
    points: np.ndarray, classes: Sequence[str], explained: Sequence[float] | np.ndarray | None = None
) -> Section:
    """A heat map per class of `points` (n, 2), given each point's class name."""
    maps, extent = densities(points, classes)
    titled = {f"{name} (n = {list(classes).count(name):,})": density for name, density in maps.items()}
    shares = ["", ""] if explained is None else [f" ({share:.1%} of variance)" for share in explained]
    axes = [f"Component {index}{share}" for index, share in enumerate(shares, start=1)]
    caption = "Gaussian kernel density of each class, on common axes."
    figure = Figure("density", caption, charts.heat_maps(titled, extent, axes))
    return Section("Feature density", "The features' first two principal components.", figures=[figure])


def _blocks(features: np.ndarray) -> Iterator[np.ndarray]:
    """Fresh float32 copies of consecutive rows."""
    count, width = features.shape
    rows = max(1, _BLOCK_VALUES // width)
    for start in range(0, count, rows):
        yield _remapped(features)[start : start + rows].astype(np.float32, subok=False)


def _remapped(features: np.ndarray) -> np.ndarray:
    """A short-lived twin of a whole mapped file, since pages stay resident for as long as their map lives."""
    whole = isinstance(features.base, mmap.mmap) and features.flags.c_contiguous
    if whole and isinstance(features, np.memmap) and features.filename and features.mode != "c":
        return np.memmap(features.filename, features.dtype, "r", features.offset, features.shape)
    return features
