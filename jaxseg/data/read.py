"""The one way in: any supported file becomes a `Case`."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from jaxseg.data.case import Case, Geometry, Record, is_grey, require_finite
from jaxseg.data.formats import by_content
from jaxseg.data.formats.raster import Raster, reading
from jaxseg.data.label_values import as_label_values
from jaxseg.data.lattice import canonical, describe, locate, locate_as_shown, reorient
from jaxseg.data.scans import FORMATS, Scan, format_of, list_scans, natural_key, stem
from jaxseg.errors import JaxsegError

__all__ = ["Scan", "list_scans", "natural_key", "read_case", "read_mask", "stem"]


def read_case(record: Record) -> Case:
    """Read a case's channels and mask onto one grid, or refuse it by name."""
    first, *others = (_read_image(path, record.series) for path in record.images)
    pixels, spacing = first.pixels, first.spacing
    if first.grid:
        grid = canonical(first.grid)
        pixels, spacing = reorient(pixels, first.grid, grid), grid.spacing[::-1] if first.calibrated else None
    case = Case(record, pixels, Geometry(pixels.shape[:3], spacing, first.grid), modality=first.modality)
    if others:
        channels = [_aligned(*other, case) for other in zip(record.images[1:], others, strict=True)]
        case = replace(case, pixels=np.concatenate([pixels, *channels], axis=-1), modality=None)
    return replace(case, mask=read_mask(record.masks[0].path, case)) if record.masks else case


def read_mask(path: Path, like: Case) -> np.ndarray:
    """A mask's own integer values (D, H, W), aligned with the pixels of `like`."""
    if format_of(path) == "dicom" and like.geometry.grid and not path.is_dir():
        from jaxseg.data.formats import dicom

        with reading(path):
            if dicom.is_segmentation(path):
                return dicom.read_segmentation(path, _source(like), canonical(like.geometry.grid))
    raster = _read(path)
    return _aligned(path, replace(raster, pixels=as_label_values(path, raster)), like, cropped=True)


def _read_image(path: Path, series: str | None) -> Raster:
    raster = _read(path, series)
    pixels = raster.pixels
    if raster.palette is not None:
        pixels = raster.palette.take(pixels[..., 0], axis=0, mode="clip")
    if raster.inverted:
        pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    grey_as_rgb = (raster.grid is None or pixels.dtype == np.uint8) and is_grey(pixels)
    return replace(raster, pixels=pixels[..., :1] if grey_as_rgb else pixels)


def _read(path: Path, series: str | None = None) -> Raster:
    if not path.exists():
        raise JaxsegError(f"{path} does not exist. Check the path.")
    with reading(path):
        kind = "dicom" if path.is_dir() else by_content(path, format_of(path))
        if kind is None:
            raise JaxsegError(f"{path} is in no known format. Convert it to one of {', '.join(FORMATS)}.")
        if path.is_file() and not path.stat().st_size:
            raise EOFError("it is empty")
        module = import_module(f"jaxseg.data.formats.{kind}")  # each brings its own heavy library
        raster = module.read(path, module.series_files(path, series)) if kind == "dicom" else module.read(path)
    if raster.pixels.dtype.kind not in "biuf":
        raise JaxsegError(f"{path} holds {raster.pixels.dtype} pixels. Convert them to real numbers.")
    require_finite(raster.pixels, path)
    return raster


def _aligned(path: Path, raster: Raster, like: Case, *, cropped: bool = False) -> np.ndarray:
    """Another file's pixels in the order of `like`: by geometry where both have one, else as stored."""
    grid, shape, pixels = like.geometry.grid, like.geometry.shape, raster.pixels
    if grid is None or raster.grid is None:
        size = grid.size if grid else shape[::-1]
        if pixels.shape[2::-1] != size:
            own, other = (" x ".join(map(str, s if s[2] > 1 else s[:2])) for s in (pixels.shape[2::-1], size))
            raise JaxsegError(
                f"{path} is {own} pixels, but {_source(like)} is {other}. Save both at one size and the same way up."
            )
        return reorient(pixels, grid, canonical(grid)) if grid else pixels
    located = locate(pixels, raster.grid, canonical(grid)) or locate_as_shown(pixels, raster.grid, grid)
    # A true crop moves the origin. A resized mask saved with the image's header, or with none, does not.
    cropped = cropped and not np.allclose(raster.grid.origin, grid.origin, atol=1e-3)
    if located is None or not (cropped or located[0].shape[:3] == shape):
        raise JaxsegError(
            f"{path} is {describe(raster.grid)}, but {_source(like)} is {describe(grid)}. Resample it onto that grid."
        )
    pixels, region = located
    if pixels.shape[:3] == shape:
        return pixels
    whole = np.zeros(shape, pixels.dtype)
    whole[region] = pixels
    return whole


def _source(case: Case) -> Path | str:
    return case.record.images[0] if case.record.images else case.record.name
