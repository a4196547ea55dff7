"""TIFF at any depth, through tifffile. Several pages are a volume, unless the file calls them channels."""

import json
import re
from math import prod
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from jaxseg.data.case import is_grey
from jaxseg.data.formats.pictures import upright
from jaxseg.data.formats.raster import Raster
from jaxseg.data.limits import require_within_limits
from jaxseg.errors import JaxsegError

_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_SPACING_BYTES = 1_000_000  # a longer JSON file is about something else


def read(path: Path) -> Raster:
    with tifffile.TiffFile(path) as file:
        _require_whole(file)
        parts = _parts(file)
        page, groups = parts[0].keyframe, _grouped(parts[0].axes)
        depth, *plane = (prod(parts[0].shape[axis] for axis in group) for group in groups)
        require_within_limits(path, depth * len(parts), *plane)
        order = [axis for group in groups for axis in group]
        arrays = [part.asarray().transpose(order).reshape(depth, *plane) for part in parts]
        from_array = page.software == "tifffile.py"
        orientation = page.tags.valueof("Orientation", 1)
        palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    pixels = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    if page.extrasamples and page.extrasamples[-1] in _ALPHA and not (from_array and _fourth_is_data(pixels)):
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
        spacing=_spacing_beside(path) if len(pixels) > 1 else None,
    )


def _fourth_is_data(pixels: np.ndarray) -> bool:
    """tifffile tags any array of four channels as RGBA, so only the values can tell."""
    if pixels.shape[-1] != 4:
        return False
    colours, last = pixels[..., :3], pixels[..., 3]
    if is_grey(colours) and (colours.any() or not last.any()):
        return False
    if pixels.dtype.kind != "u":
        return not ((last == 1).all() or (last == 255).all())
    opaque = last == np.iinfo(last.dtype).max
    return not (opaque.any() and (opaque | (last == 0)).all())


def _spacing_beside(path: Path) -> tuple[float, ...] | None:
    """nnU-Net keeps the spacing of NAME.tif, or of its channels NAME_0000.tif, in NAME.json."""
    for name in (path.stem, re.sub(r"_[0-9]{4}$", "", path.stem)):
        file = path.with_name(f"{name}.json")
        if not file.is_file() or file.stat().st_size > _SPACING_BYTES:
            continue
        try:
            stated = json.loads(file.read_bytes())
            if isinstance(stated, dict) and "spacing" in stated:
                spacing = np.array(stated["spacing"], float).reshape(3)
                if not (np.isfinite(spacing) & (spacing > 0)).all():
                    raise ValueError
                return tuple(spacing.tolist())
        except (ValueError, TypeError, RecursionError) as error:
            raise JaxsegError(
                f'{file} gives no spacing for {path.name}. Write it as {{"spacing": [3.0, 0.8, 0.8]}}: '
                "millimetres between slices, rows and columns."
            ) from error
    return None


def is_stack(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        first, *others = _parts(file)
        return bool(others) or any(first.shape[axis] > 1 for axis in _grouped(first.axes)[0])


def _parts(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """The stack, or its pages if they were appended one by one. Thumbnails are left out."""
    parts = [series for series in file.series if not series.keyframe.is_reduced] or list(file.series)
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
