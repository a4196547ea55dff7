"""The one way in: any supported file becomes a `Case`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxseg.data.case import Case, Geometry, Record, is_grey
from jaxseg.data.formats.raster import Raster
from jaxseg.data.lattice import canonical, reorient
from jaxseg.data.masks import with_mask
from jaxseg.data.rasters import aligned, read_raster
from jaxseg.data.scans import Scan, list_scans, natural_key, stem

__all__ = ["Scan", "list_scans", "natural_key", "read_case", "stem"]


def read_case(record: Record) -> Case:
    """Read a case's channels and mask onto one grid, or refuse it by name."""
    if record.held:
        return record.held[0].read(record)
    first, *others = (_read_image(path, record.series) for path in record.images)
    pixels, spacing = first.pixels, first.spacing
    if first.grid:
        grid = canonical(first.grid)
        pixels, spacing = reorient(pixels, first.grid, grid), grid.spacing[::-1] if first.calibrated else None
    case = Case(
        record,
        pixels,
        Geometry(pixels.shape[:3], spacing, first.grid).with_pixel_size(record.pixel_size),
        modality=first.modality,
    )
    if others:
        channels = [aligned(*other, case) for other in zip(record.images[1:], others, strict=True)]
        case = replace(case, pixels=np.concatenate([pixels, *channels], axis=-1), modality=None)
    return with_mask(case, record.masks) if record.masks else case


def _read_image(path: Path, series: str | None) -> Raster:
    raster = read_raster(path, series)
    pixels = raster.pixels
    if raster.palette is not None:
        pixels = raster.palette.take(pixels[..., 0], axis=0, mode="clip")
    if raster.inverted:
        pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    grey_as_rgb = (raster.grid is None or pixels.dtype == np.uint8) and is_grey(pixels)
    return replace(raster, pixels=pixels[..., :1] if grey_as_rgb else pixels)
