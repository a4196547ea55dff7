"""What every format's reader returns, and the steps they share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxseg.data.case import Lattice
from jaxseg.errors import JaxsegError

_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True, eq=False)
class Raster:
    """One file's pixels in its own order. Pictures are upright and have lost their alpha channel."""

    pixels: np.ndarray  # (z, y, x, channels)
    grid: Lattice | None = None
    calibrated: bool = False  # whether the grid's spacing is stated, not assumed
    modality: str | None = None
    palette: np.ndarray | None = None  # (entries, 3) colours, when the pixels are indices
    inverted: bool = False  # whether the lowest value is shown as white
    lossy: bool = False
    spacing: tuple[float, ...] | None = None  # (z, y, x), where it is stated for pixels that have no grid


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
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip(" .")
        raise JaxsegError(f"{path} cannot be read ({cause}). Copy or export it again.") from error


def stack(planes: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Stack slices as they are decoded. Whole numbers that fit become int16, so a CT is never float."""
    volume = np.empty(0)
    for index, plane in enumerate(map(_narrowed, planes)):
        if index == 0:
            volume = np.empty((count, *plane.shape), plane.dtype.newbyteorder("="))
        elif not np.can_cast(plane.dtype, volume.dtype):
            filled, volume = volume[:index], np.empty(volume.shape, np.result_type(plane, volume))
            volume[:index] = filled
        volume[index] = plane
    return volume


def as_channels(volumes: np.ndarray) -> np.ndarray:
    """A fourth dimension counts as channels: (t, z, y, x, samples) to (z, y, x, channels)."""
    return np.moveaxis(volumes, 0, 3).reshape(*volumes.shape[1:4], -1)


def rescaled(plane: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Stored values in their real units."""
    return plane if (slope, intercept) == (1, 0) else plane * np.float32(slope) + np.float32(intercept)


def _narrowed(plane: np.ndarray) -> np.ndarray:
    if plane.itemsize > 2 and _INT16.min <= plane.min() and plane.max() <= _INT16.max:
        narrow = plane.astype(np.int16)
        if np.array_equal(narrow, plane):
            return narrow
    return plane
