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
        page, axes, shape = _contents(file)
        groups = _grouped(axes)
        sizes = [prod(shape[axis] for axis in group) for group in groups]
        require_within_limits(path, *sizes)
        _require_whole(file)
        stored = np.stack([series.asarray() for series in file.series]) if axes[0] == "*" else file.asarray()
        orientation = page.tags.valueof("Orientation", 1)
        palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    pixels = stored.reshape(shape).transpose([axis for group in groups for axis in group]).reshape(sizes)
    if page.extrasamples and page.extrasamples[-1] in _ALPHA:
        pixels = pixels[..., :-1]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = ~pixels if pixels.dtype == bool else (2**page.bitspersample - 1) - pixels
    if palette is not None:
        palette = (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8)
    return Raster(upright(pixels, orientation), palette=palette, lossy=page.compression == COMPRESSION.JPEG)


def is_stack(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        _, axes, shape = _contents(file)
    return any(shape[axis] > 1 for axis in _grouped(axes)[0])


def _contents(file: tifffile.TiffFile) -> tuple[tifffile.TiffPage, str, tuple[int, ...]]:
    """The first page, and the axes and shape of all. Pages appended one by one are stacked along '*'."""
    first, *others = file.series
    if any(series.shape != first.shape for series in others):
        raise ValueError("its pages differ in size")
    if others:
        return first.keyframe, f"*{first.axes}", (len(file.series), *first.shape)
    return first.keyframe, first.axes, first.shape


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
