"""What the pixels of a sample file say: image or mask, its size, and where it marks something."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jaxseg.data.case import Record
from jaxseg.data.read import read_case
from jaxseg.data.scans import Scan
from jaxseg.errors import JaxsegError

_PLANES, _SIDE = 12, 1024  # how much of a file is judged
_FEW_VALUES = 24
_MOST_MARKS = 2**21


@dataclass(frozen=True, eq=False)
class Look:
    shape: tuple[int, ...]  # (D, H, W)
    channels: int
    placed: bool  # whether a header places it in the patient
    blank: bool
    flat: bool = False  # whether it consists of areas of one value, as a mask does
    calm: bool = False  # whether most of its pixels equal their neighbour
    binary: bool = True
    marks: np.ndarray | None = None  # packed bits, set where an even sample of its pixels is not background


@lru_cache(maxsize=512)
def look_at(scan: Scan) -> Look | None:
    """None for a file that cannot be read, which is reported when its case is."""
    try:
        case = read_case(Record(scan.path.name, (scan.path,), series=scan.series))
    except JaxsegError:
        return None
    pixels, placed = case.pixels, case.geometry.grid is not None
    filled = [plane for plane in pixels if (plane != plane[0, 0]).any()]
    if not filled:
        return Look(pixels.shape[:3], pixels.shape[3], placed, blank=True)
    step = -(-max(pixels.shape[1:3]) // _SIDE)
    planes = _numbers(np.stack([plane[::step, ::step] for plane in filled[:: -(-len(filled) // _PLANES)]]))
    values, inverse, counts = np.unique(planes, return_inverse=True, return_counts=True)
    blurred = pixels.dtype == np.uint8 and _is_blurred_binary(np.stack(filled[:_PLANES]).max(axis=-1))
    calm = planes.shape[2] < 2 or bool((planes[:, :, 1:] == planes[:, :, :-1]).mean() > 0.6)
    few = len(values) <= (_FEW_VALUES if calm else 2)  # vessels are too thin to fill an area
    flat = few or blurred or _fill_areas(inverse.reshape(planes.shape), counts)
    binary = len(values) <= 2 or (blurred and len(values) > _FEW_VALUES)
    marks = _marks(pixels) if binary else None
    return Look(pixels.shape[:3], pixels.shape[3], placed, False, flat, calm, binary, marks)


def same_outline(first: Look | None, second: Look | None) -> bool:
    """Whether two binary masks seem to show one structure, and not two, or a smaller one within a larger."""
    if not first or not second or first.marks is None or second.marks is None or first.shape != second.shape:
        return False
    one, other, both = (
        np.bitwise_count(bits).sum() for bits in (first.marks, second.marks, first.marks & second.marks)
    )
    nested = both > 0.98 * min(one, other)
    return bool(2 * both > (0.75 if nested else 0.5) * (one + other))


def _numbers(planes: np.ndarray) -> np.ndarray:
    """One number for each pixel's channels. Labels stored as floats may be a little off."""
    if planes.dtype.kind == "f" and np.abs(planes - np.rint(planes)).max() < 0.05 < np.ptp(planes) / 10:
        planes = np.rint(planes)
    return (planes * np.pi ** np.arange(planes.shape[-1])).sum(axis=-1)


def _fill_areas(planes: np.ndarray, counts: np.ndarray) -> bool:
    """Whether most values, such as the numbers of cells, each fill an area."""
    corner = planes[:, 1:, 1:]
    inside = (corner == planes[:, :-1, 1:]) & (corner == planes[:, 1:, :-1])
    solid = np.bincount(corner[inside], minlength=len(counts)) > 0.4 * counts
    return bool(solid.mean() > 0.6)


def _is_blurred_binary(grey: np.ndarray) -> bool:
    """Black and white with the grey edges that JPEG or smooth resizing leaves."""
    lit = grey > 40
    return bool(lit.any() and (grey[lit] > 235).mean() > 0.6 and (lit.all() or (grey[~lit] < 4).mean() > 0.7))


def _marks(pixels: np.ndarray) -> np.ndarray:
    sample = pixels.reshape(-1, pixels.shape[-1])[:: pixels[..., 0].size // _MOST_MARKS | 1].max(axis=-1)
    return np.packbits(sample > sample.min() / 2 + sample.max() / 2)
