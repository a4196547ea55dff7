"""A mask's pixels as one integer each, and back. A colour is a number too; a grey is just its level."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxseg.data.case import is_grey
from jaxseg.data.formats.raster import Raster
from jaxseg.errors import JaxsegError

COLOUR = 1 << 24  # added to 0xRRGGBB, so that no colour equals a label number
_ROUNDING = 1e-3  # a NIfTI scale factor leaves whole numbers this far off
_JPEG_NOISE = 32


def as_label_values(path: Path, raster: Raster) -> np.ndarray:
    """Integers (z, y, x) from a mask file's pixels. Palette indices are labels."""
    pixels = raster.pixels
    if pixels.shape[-1] == 3 and pixels.dtype == np.uint8 and not is_grey(pixels):
        red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.int32)
        return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)
    if pixels.shape[-1] > 1 and not is_grey(pixels):
        raise JaxsegError(f"{path} is a mask with {pixels.shape[-1]} channels. Merge them to one label a pixel.")
    values = pixels[..., 0]
    low, high = round(float(values.min())), round(float(values.max()))
    if raster.lossy and low < high < _JPEG_NOISE:
        raise JaxsegError(f"{path} is a JPEG, which blurs labels as small as {high}. Export the mask as PNG.")
    if max(-low, high) >= COLOUR:
        raise JaxsegError(f"{path} has labels from {low} to {high}. Renumber them from 0.")
    dtype = _smallest_type(low, high)
    if values.dtype.kind != "f":
        return values.astype(dtype, copy=False)
    whole = np.empty(values.shape, dtype)
    for plane, rounded in zip(values, whole, strict=True):
        rounded[:] = np.rint(plane)
        if np.abs(plane - rounded).max() > _ROUNDING:
            raise JaxsegError(f"{path} is a mask with fractions in it. Threshold it to whole numbers.")
    return whole


def as_pixels(values: Sequence[int]) -> np.ndarray:
    """How each value is written in a file: (values, 1), or (values, 3) if any is a colour.

    >>> as_pixels([0, COLOUR | 0xFF8000]).tolist()
    [[0, 0, 0], [255, 128, 0]]
    """
    if max(values) < COLOUR:
        return np.array(values, _smallest_type(min(values), max(values)))[:, None]
    return np.array([list((v - COLOUR).to_bytes(3)) if v >= COLOUR else [v] * 3 for v in values], np.uint8)


def value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def _smallest_type(low: int, high: int) -> type[np.integer]:
    types = (np.uint8, np.uint16, np.int16, np.int32)
    return next(dtype for dtype in types if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
