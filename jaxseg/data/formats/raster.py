"""What every format's reader returns, and the steps they share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxseg.data.case import Grid
from jaxseg.errors import JaxsegError

_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True, eq=False)
class Raster:
    """One file's pixels in its own order. Pictures are upright and have lost their alpha channel."""

    pixels: np.ndarray  # (z, y, x, channels)
    grid: Grid | None = None
    calibrated: bool = False  # whether the grid's spacing is stated, not assumed
    modality: str | None = None
    palette: np.ndarray | None = None  # (entries, 3) colours, when the pixels are indices
    lossy: bool = False


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever a decoder raises, and each has its own exceptions, as a refusal of this file."""
    try:
        yield
    except (JaxsegError, ImportError):
        raise
    except MemoryError as error:
        raise JaxsegError(f"{path} does not fit in the memory that is free. Crop or split it.") from error
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".")
        raise JaxsegError(f"{path} cannot be read ({cause}). Copy or export it again.") from error


def stack(planes: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Stack slices as they are decoded. Whole numbers that fit take two bytes each, so a CT is never float."""
    volume = np.empty(0)
    index = -1
    for index, plane in enumerate(map(_narrowed, planes)):
        if index == 0 or not np.can_cast(plane.dtype, volume.dtype):
            filled = volume[:index]
            volume = np.empty((count, *plane.shape), np.result_type(plane, filled if index else plane))
            volume[:index] = filled if index else 0
        volume[index] = plane
    if index + 1 != count:
        raise EOFError(f"it ends after {index + 1} of {count} slices")
    return volume


def rescaled(plane: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Stored values in their real units."""
    return plane if (slope, intercept) == (1, 0) else plane * np.float32(slope) + np.float32(intercept)


def _narrowed(plane: np.ndarray) -> np.ndarray:
    if plane.itemsize > 2 and _INT16.min <= plane.min() and plane.max() <= _INT16.max:
        narrow = plane.astype(np.int16)
        if np.array_equal(narrow, plane):
            return narrow
    return plane
