"""NRRD and MetaImage, through SimpleITK."""

import re
from dataclasses import replace
from math import prod
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from jaxseg.data.case import Lattice
from jaxseg.data.formats.raster import Raster, as_channels
from jaxseg.data.lattice import from_affine
from jaxseg.data.limits import require_within_limits

_SPACING_FIELDS = (b"\nspace directions:", b"\nspacings:", b"\nElementSpacing", b"\nElementSize")
_HEADER_BYTES = 65_536
_UNITS = re.compile(rb'^(?:space )?units: *(".*")', re.MULTILINE)  # NRRD's, which ITK does not apply
_MILLIMETRES = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(
        ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer", "micrometre"), 1e-3
    ),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
}


def read(path: Path) -> Raster:
    reader = _header(path)
    width, height, depth = (*reader.GetSize(), 1)[:3]
    volumes = prod(reader.GetSize()[3:])
    require_within_limits(path, depth, height, width, volumes * reader.GetNumberOfComponents())
    stored = _without_copy(reader.Execute()).reshape(volumes, depth, height, width, -1)

    matrix, rank = np.eye(4), reader.GetDimension()
    axes = np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing()
    spatial = min(rank, 3)
    matrix[:spatial, :spatial], matrix[:spatial, 3] = axes[:3, :3], reader.GetOrigin()[:3]
    matrix[:3] *= _unit(path)
    header = _header_text(path)  # ITK reports a spacing of 1 where the header has none
    return Raster(
        as_channels(stored),
        from_affine((width, height, depth), matrix),
        calibrated=any(field in header for field in _SPACING_FIELDS),
    )


def metadata(path: Path) -> dict[str, str]:
    reader = _header(path)
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def _header_text(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES).split(b"\n\n")[0]


def _unit(path: Path) -> float:
    """The millimetres in the unit that a header states."""
    stated = _UNITS.search(_header_text(path))
    names = re.findall(r'"([^"]*)"', stated[1].decode(errors="replace").lower()) if stated else []
    return next((_MILLIMETRES[name] for name in (name.removesuffix("s") for name in names) if name in _MILLIMETRES), 1)


def _without_copy(image: sitk.Image) -> np.ndarray:
    """An array on the image's own memory, which it keeps alive."""
    view = sitk.GetArrayViewFromImage(image)
    return np.asarray(SimpleNamespace(__array_interface__=view.__array_interface__, image=image))


def _header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def write(path: Path, pixels: np.ndarray, grid: Lattice, like: Path | None = None) -> None:
    """Write (z, y, x, channels), in the units of `like`, and in two dimensions if it has only two."""
    unit = _unit(like) if like and path.suffix.lower() == ".nrrd" else 1
    grid = replace(grid, spacing=tuple(np.divide(grid.spacing, unit)), origin=tuple(np.divide(grid.origin, unit)))
    rank = 2 if like and _header(like).GetDimension() == 2 else 3
    array = pixels[0] if rank == 2 else pixels
    vector = array.shape[-1] > 1
    image = sitk.GetImageFromArray(array if vector else array[..., 0], isVector=vector)
    image.SetSpacing(grid.spacing[:rank])
    image.SetOrigin(grid.origin[:rank])
    image.SetDirection(np.reshape(grid.direction, (3, 3))[:rank, :rank].ravel().tolist())
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(str(error).splitlines()[-1]) from error
    if unit != 1:  # ITK writes no units
        name = next(name for name, size in _MILLIMETRES.items() if size == unit)
        field = "\nspace units:" + f' "{name}"' * rank + "\n\n"
        path.write_bytes(path.read_bytes().replace(b"\n\n", field.encode(), 1))
