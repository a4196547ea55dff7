"""A mask's pixels as one integer each, and back. A colour is a number too; a grey is just its level."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxseg.data.case import is_grey
from jaxseg.data.formats.raster import Raster
from jaxseg.errors import JaxsegError

COLOUR = 1 << 24  # added to 0xRRGGBB, so that no colour equals a label number
HALF = 128  # where a grey fringe is cut
_ROUNDING = 0.1  # a NIfTI scale factor leaves whole numbers this far off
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
        if np.abs(plane - rounded).max() > (_ROUNDING if low < high else 1e-3):
            raise JaxsegError(f"{path} is a mask with fractions in it. Threshold it to whole numbers.")
    return whole


def colour_value(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOUR | red << 16 | green << 8 | blue


def colours_of(raster: Raster, values: np.ndarray) -> dict[int, int] | None:
    """The colour of each palette index in use."""
    if raster.palette is None:
        return None
    used = np.union1d(values[values != 0], values.min()).tolist()
    return {index: colour_value(*raster.palette.take(index, axis=0, mode="clip").tolist()) for index in used}


def foreground_of(values: np.ndarray, palette: Mapping[int, int] | None) -> np.ndarray:
    """What a file marks that shows one structure: all but black, or the brighter half of a grey fringe."""
    if palette:
        return values != next((index for index, colour in palette.items() if colour == 0), 0)
    high = values.max()
    if high >= COLOUR:
        channels = [values >> shift & 255 for shift in (0, 8, 16)]
        return np.maximum.reduce(channels) >= _JPEG_NOISE * 2
    return values >= HALF if 250 < high < 256 else values != 0


def occupied(mask: np.ndarray) -> list[np.ndarray]:
    """For each axis of (D, H, W), whether each slice across it holds anything but 0."""
    from_above = np.asarray(mask.any(axis=0))
    return list(map(np.asarray, (mask.any(axis=(1, 2)), from_above.any(axis=1), from_above.any(axis=0))))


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


def some_values(values: Sequence[int], limit: int = 8) -> str:
    return ", ".join(map(value_name, values[:limit])) + (", ..." if len(values) > limit else "")


def parse_value(text: str) -> int | None:
    """The reverse of `value_name`, or None for any other text.

    >>> [parse_value(text) for text in ("7", "#808080", "liver")]
    [7, 128, None]
    """
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return colour_value(*bytes.fromhex(text[1:]))
    return int(text) if re.fullmatch(r"-?[0-9]{1,8}", text) else None


def _smallest_type(low: int, high: int) -> type[np.integer]:
    types = (np.uint8, np.uint16, np.int16, np.int32)
    return next(dtype for dtype in types if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
