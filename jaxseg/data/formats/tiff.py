"""TIFF at any depth, through tifffile. Several pages are a volume, unless the file calls them channels."""

from math import prod
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from jaxseg.data.formats.pictures import upright
from jaxseg.data.formats.raster import Raster
from jaxseg.data.limits import require_within_limits

_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read(path: Path) -> Raster:
    with tifffile.TiffFile(path) as file:
        _require_whole(file)
        parts = _parts(file)
        page, groups = parts[0].keyframe, _grouped(parts[0].axes)
        depth, *plane = (prod(parts[0].shape[axis] for axis in group) for group in groups)
        require_within_limits(path, depth * len(parts), *plane)
        order = [axis for group in groups for axis in group]
        arrays = [part.asarray().transpose(order).reshape(depth, *plane) for part in parts]
        orientation = page.tags.valueof("Orientation", 1)
        palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    pixels = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    if page.extrasamples and page.extrasamples[-1] in _ALPHA:
        pixels = pixels[..., :-1]
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.shape[-1] == 4 and pixels.dtype.kind == "u":
        light = ~pixels  # CMYK holds inks
        pixels = np.rint(light[..., :3] * (light[..., 3:] / np.float32(np.iinfo(light.dtype).max))).astype(light.dtype)
    if palette is not None:
        palette = (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8)
    return Raster(
        upright(pixels, orientation),
        palette=palette,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        lossy=page.compression == COMPRESSION.JPEG,
    )


def is_stack(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        first, *others = _parts(file)
        return bool(others) or any(first.shape[axis] > 1 for axis in _grouped(first.axes)[0])


def _parts(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """The stack, or its pages if they were appended one by one. Thumbnails are left out."""
    parts = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    if len({series.shape for series in parts}) > 1:
        raise ValueError("its pages differ in size")
    return parts


def _grouped(axes: str) -> list[list[int]]:
    """Which of tifffile's axes make up slices, rows, columns and channels."""
    kinds = [{"Y": 1, "X": 2, "C": 3, "S": 3}.get(axis, 0) for axis in axes]
    return [[axis for axis, kind in enumerate(kinds) if kind == group] for group in range(4)]


def _require_whole(file: tifffile.TiffFile) -> None:
    """tifffile only logs a chain of pages that breaks off, and returns those before the break."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise EOFError("it ends before its last page")


def write(path: Path, pixels: np.ndarray) -> None:
    """Write (z, y, x, channels), a page for each slice."""
    colour = pixels.shape[-1] == 3 and pixels.dtype == np.uint8
    single = pixels.shape[-1] == 1
    tifffile.imwrite(
        path,
        pixels[..., 0] if single else pixels,
        photometric="rgb" if colour else "minisblack",
        planarconfig=None if single else "contig",
        compression="zlib",
        metadata=None,
    )
