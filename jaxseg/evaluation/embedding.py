"""Two-component PCA of features too large for memory, and its density per class."""

import mmap
from collections.abc import Iterator, Sequence

import numpy as np

from jaxseg.errors import JaxsegError
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Section

_BLOCK_VALUES = 1 << 22
_TOLERANCE = 3e-3  # of the singular values, whose squares SciPy solves for to the square of this
_BINS = 160


def project(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two principal components of `features` (n, d): points (n, 2) and shares of variance (2,).

    Give `np.load(path, mmap_mode="r")` and only one block of rows is resident at a time.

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

    variance = sum(np.square(block - centre).sum(dtype=np.float64) for block in _blocks(features))
    if not variance:
        return np.zeros((count, 2), np.float32), np.zeros(2)
    left, lengths = _two_largest(features, centre)
    points = left * lengths
    signs = np.sign(points[abs(points).argmax(0), [0, 1]])  # a component's sign is otherwise arbitrary
    return points * signs, lengths.astype(float) ** 2 / variance


def _two_largest(features: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors (n, 2) and singular values (2,) of `features - centre`, largest first."""
    from scipy.sparse.linalg import LinearOperator, svds

    if min(features.shape) == 2:  # too few for svds
        left, values, _ = np.linalg.svd(features - centre, full_matrices=False)
        return left, values

    def times(direction: np.ndarray) -> np.ndarray:
        return np.concatenate([(block - centre) @ direction for block in _blocks(features)])

    def transposed_times(weights: np.ndarray) -> np.ndarray:
        total, start = np.zeros_like(centre), 0
        for block in _blocks(features):
            total += (block - centre).T @ weights[start : start + len(block)].ravel()
            start += len(block)
        return total

    centred = LinearOperator(features.shape, times, transposed_times, dtype=np.float32)
    left, lengths, _ = svds(centred, 2, tol=_TOLERANCE, v0=np.random.default_rng(0).random(min(features.shape)))
    return left[:, ::-1], lengths[::-1]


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
    """Consecutive rows, in float32."""
    count, width = features.shape
    rows = max(1, _BLOCK_VALUES // width)
    for start in range(0, count, rows):
        yield _remapped(features)[start : start + rows].astype(np.float32, subok=False, copy=False)


def _remapped(features: np.ndarray) -> np.ndarray:
    """A short-lived twin of a whole mapped file, since pages stay resident for as long as their map lives."""
    whole = isinstance(features.base, mmap.mmap) and features.flags.c_contiguous
    if whole and isinstance(features, np.memmap) and features.filename and features.mode != "c":
        return np.memmap(features.filename, features.dtype, "r", features.offset, features.shape)
    return features
