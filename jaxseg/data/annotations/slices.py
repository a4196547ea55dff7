"""A folder with a mask picture for each slice of a DICOM series or a volume."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.label_values import as_label_values, colours_of
from jaxseg.data.rasters import as_stored, read_raster
from jaxseg.data.scans import FORMATS, dicom_files, natural_key, stem, suffix
from jaxseg.errors import JaxsegError


def pictures_in(folder: Path) -> list[Path]:
    """In natural order. None if it is a DICOM series."""
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    pictures = [path for path in files if FORMATS.get(suffix(path)) in ("pictures", "tiff")]
    return [] if dicom_files(folder) else sorted(pictures, key=natural_key)


def read(folder: Path, pictures: list[Path], like: Case) -> Case:
    grid = like.geometry.grid
    width, height, depth = grid.size if grid else like.geometry.shape[::-1]
    places, notes = _places(folder, pictures, like, depth)
    mask: np.ndarray = np.zeros((depth, height, width), np.uint8)
    palettes = []
    for path, place in zip(pictures, places, strict=True):
        raster = read_raster(path)
        if raster.pixels.shape[:3] != (1, height, width):
            raise JaxsegError(
                f"{path} is {raster.pixels.shape[2]} x {raster.pixels.shape[1]} pixels, but a slice of {like.source} "
                f"is {width} x {height}. Save both at one size and the same way up."
            )
        values = as_label_values(path, raster)
        mask = mask.astype(np.promote_types(mask.dtype, values.dtype), copy=False)
        mask[place] = values[0]
        palettes.append(colours_of(raster, values))
    shown = {pair for palette in palettes for pair in (palette or {}).items()}
    if len(shown) > len(dict(shown)):  # where palettes differ, an index means nothing
        mask = mask.astype(np.int32)
        for place, palette in zip(places, palettes, strict=True):
            mask[place] = np.array([palette.get(i, 0) for i in range(256)])[mask[place]] if palette else mask[place]
        shown = set()

    undrawn = None
    if len(places) < depth:
        notes.append("A slice without a picture is background, unless it lies between two that have one")
        gaps = np.isin(np.arange(depth), np.setdiff1d(np.arange(min(places), max(places)), places))
        undrawn = as_stored(folder, np.broadcast_to(gaps[:, None, None], mask.shape), like) if gaps.any() else None
    mask = as_stored(folder, mask, like)
    return replace(like, mask=mask, palette=dict(shown) or None, undrawn=undrawn, notes=tuple(notes))


def _places(folder: Path, pictures: list[Path], like: Case, depth: int) -> tuple[list[int], list[str]]:
    """The stored slice of each picture, and a note where only their order says so."""
    files, instances = _series(like)
    if files and (named := _by_name(pictures, files)):
        return named, []
    if len(pictures) != depth:
        raise JaxsegError(
            f"{folder} has {len(pictures)} masks, but {like.source} has {depth} slices. "
            "Give one for each slice, or name each like its DICOM file."
        )
    forwards = list(range(depth))
    by_name = sorted(forwards, key=lambda place: natural_key(files[place].name)) if files else forwards
    by_number = sorted(forwards, key=instances.__getitem__) if len(set(instances)) == depth else None
    orders = [order for order in (by_name, by_number) if order in (forwards, forwards[::-1])]
    if not orders or orders[0] != orders[-1]:
        raise JaxsegError(
            f"The masks in {folder} could follow the slices of {like.source} in either direction, which the series' "
            "file names and instance numbers do not settle. Name each mask like its DICOM file."
        )
    return orders[0] or [], ["Mask pictures are paired with slices in the order of their names"]


def _series(like: Case) -> tuple[list[Path], list[int]]:
    """The file and instance number of each stored slice, where each has a file of its own."""
    if not like.source.is_dir():
        return [], []
    from jaxseg.data.formats.dicom import arrange, series_files
    from jaxseg.data.formats.dicom_headers import read_header

    headers = {path: read_header(path) for path in series_files(like.source, like.record.series)}
    files = [path for path, _ in arrange(like.source, headers)[0]]
    if len(files) > len(headers):
        return [], []
    return files, [int(headers[path].get("InstanceNumber") or 0) for path in files]


def _by_name(pictures: Sequence[Path], files: Sequence[Path]) -> list[int] | None:
    """Where every picture has a file's name, or its numbers: IM7_mask.png and mask_007.png both fit IM7.dcm."""

    def numbers(path: Path) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"[0-9]+", stem(path))))

    for key in (stem, numbers):
        slices = {key(file): place for place, file in enumerate(files)}
        places = {key(picture): slices[key(picture)] for picture in pictures if key(picture) in slices}
        if len(slices) == len(files) and len(places) == len(pictures):
            return list(places.values())
    return None
