"""Reading a file's pixels in any format, and laying them on a case's grid."""

from importlib import import_module
from pathlib import Path

import numpy as np

from jaxseg.data.case import Case, require_finite
from jaxseg.data.formats import by_content
from jaxseg.data.formats.raster import Raster, reading
from jaxseg.data.lattice import affine, canonical, describe, locate, locate_as_shown, reorient
from jaxseg.data.scans import FORMATS, format_of
from jaxseg.errors import JaxsegError

_NOWHERE = (np.eye(4), np.diag([-1, -1, 1, 1]))  # the header that ITK and nibabel give a bare array


def read_raster(path: Path, series: str | None = None) -> Raster:
    require_file(path)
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


def require_file(path: Path) -> None:
    if not path.exists():
        raise JaxsegError(f"{path} does not exist. Check the path.")


def aligned(path: Path, raster: Raster, like: Case, *, mask: bool = False) -> np.ndarray:
    """Another file's pixels in the order of `like`. Only a mask may be cropped, and is then filled up with 0."""
    grid, shape = like.geometry.grid, like.geometry.shape
    # A true crop moves the origin. A resized mask saved with the image's header, or with none, does not.
    moved = bool(grid and raster.grid and not np.allclose(raster.grid.origin, grid.origin, atol=1e-3))
    pixels, region = placed(path, raster, like, cropped=mask and moved)
    if pixels.shape[:3] == shape:
        return pixels
    whole = np.zeros(shape, pixels.dtype)
    whole[region] = pixels
    return whole


def placed(path: Path, raster: Raster, like: Case, *, cropped: bool) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The pixels in the order of `like` and the region they fill: by geometry where both have one, else as stored."""
    grid, shape, pixels = like.geometry.grid, like.geometry.shape, raster.pixels
    if grid is None or raster.grid is None:
        return as_stored(path, pixels, like), tuple(slice(0, size) for size in shape)
    located = locate(pixels, raster.grid, canonical(grid)) or locate_as_shown(pixels, raster.grid, grid)
    if located is None or not (cropped or located[0].shape[:3] == shape):
        raise JaxsegError(
            f"{path} is {describe(raster.grid)}, but {like.source} is {describe(grid)}. Resample it onto that grid."
        )
    return located


def as_stored(path: Path, pixels: np.ndarray, like: Case) -> np.ndarray:
    """Pixels that lie in the order of the image's file, turned as the image was."""
    grid = like.geometry.grid
    size = grid.size if grid else like.geometry.shape[::-1]
    if pixels.shape[2::-1] != size:
        own, other = (" x ".join(map(str, s if s[2] > 1 else s[:2])) for s in (pixels.shape[2::-1], size))
        raise JaxsegError(
            f"{path} is {own} pixels, but {like.source} is {other}. Save both at one size and the same way up."
        )
    return reorient(pixels, grid, canonical(grid)) if grid else pixels


def is_unplaced(raster: Raster, like: Case) -> bool:
    """Whether a file of the image's stored size has a default header, by which it does not lie on the image."""
    own, grid = raster.grid, like.geometry.grid
    if own is None or grid is None or own.size != grid.size:
        return False
    is_default = any(np.allclose(affine(own), matrix) for matrix in _NOWHERE)
    return is_default and locate(raster.pixels, own, grid) is None
