"""NIfTI, through nibabel. ITK's reader would turn NaN into 0 and fill a truncated file up with zeros."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from jaxseg.data.case import Lattice
from jaxseg.data.formats.raster import Raster, as_channels, rescaled, stack
from jaxseg.data.lattice import affine, from_affine, unsheared
from jaxseg.data.limits import require_within_limits

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by NIfTI's unit code
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


def read(path: Path) -> Raster:
    image: Any = nibabel.load(path)
    header, stored = image.header, image.dataobj
    width, height, depth = (*image.shape, 1, 1)[:3]
    volumes, samples = prod(image.shape[3:]), len(stored.dtype.names or "1")
    require_within_limits(path, depth, height, width, volumes * samples)
    planes = stack(_planes(path, stored, (height, width, samples)), volumes * depth)
    pixels = as_channels(planes.reshape(volumes, depth, height, width, -1))

    oriented = header["sform_code"] or header["qform_code"]
    matrix = _RAS_TO_LPS @ image.affine if oriented else np.diag([*header["pixdim"][1:4], 1.0])
    matrix[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    # A converter that knows no geometry writes unit spacing and no orientation.
    calibrated = bool(oriented or (header["pixdim"][1:4] != 1).any())
    return Raster(pixels, from_affine((width, height, depth), matrix), calibrated)


def _planes(path: Path, stored: ArrayProxy, shape: tuple[int, int, int]) -> Iterator[np.ndarray]:
    """One slice at a time, so that a scale factor never makes a float copy of the whole volume."""
    dtype = np.dtype(np.uint8) if stored.dtype.names else stored.dtype
    size = prod(shape) * dtype.itemsize
    with ImageOpener(str(path)) as file:
        file.seek(stored.offset)
        for _ in range(prod(stored.shape[2:])):
            if len(chunk := file.read(size)) < size:
                raise EOFError("it ends before its last slice")
            yield rescaled(np.frombuffer(chunk, dtype).reshape(shape)[..., :3], stored.slope, stored.inter)
        file.read(1)  # gzip checks its checksum only at the very end


def write(path: Path, pixels: np.ndarray, grid: Lattice, like: Path | None = None) -> None:
    """Write (z, y, x, channels). From `like`, a NIfTI file on the same grid, only the geometry is copied."""
    if pixels.shape[-1] == 3 and pixels.dtype == np.uint8:
        pixels = np.ascontiguousarray(pixels).view([(band, np.uint8) for band in "RGB"])
    array = np.moveaxis(pixels.T, 0, -1) if pixels.shape[-1] > 1 else pixels[..., 0].T
    if like:
        # Viewers disagree on which of the two transforms counts, so both are kept as they were.
        source: Any = nibabel.load(like)
        image = type(source)(array.squeeze(2) if source.ndim == 2 and array.ndim == 3 else array, None)
        for field in _GEOMETRY_FIELDS:
            image.header[field] = source.header[field]
    else:
        image = nibabel.Nifti1Image(array, None)
        image.set_qform(_RAS_TO_LPS @ affine(unsheared(grid)), "scanner")  # a qform holds no shear
        image.set_sform(_RAS_TO_LPS @ affine(grid), "scanner")
        image.header.set_xyzt_units("mm")
    image.to_filename(path)
