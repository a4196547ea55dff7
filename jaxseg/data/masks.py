"""A case's annotation, from whichever files hold it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxseg.data.annotations import coco, documents, labelme, slices, yolo
from jaxseg.data.annotations.label_lists import legend_for
from jaxseg.data.annotations.sparse import undrawn_slices
from jaxseg.data.case import Case, MaskFile, is_grey
from jaxseg.data.formats.raster import Raster, reading
from jaxseg.data.label_values import as_label_values, colours_of, foreground_of
from jaxseg.data.rasters import aligned, as_stored, is_unplaced, read_raster, require_file
from jaxseg.data.scans import format_of, suffix
from jaxseg.data.structures import CHANNEL, Structures, is_reserved
from jaxseg.errors import JaxsegError


def with_mask(like: Case, files: Sequence[MaskFile]) -> Case:
    """The case with these files as its mask."""
    like = replace(
        like,
        record=replace(like.record, masks=tuple(files)),
        mask=None,
        legend=None,
        palette=None,
        undrawn=None,
        notes=(),
    )
    case = _read(files[0], like) if len(files) == 1 and not files[0].label else _united(files, like)
    assert case.mask is not None
    if (undrawn := undrawn_slices(case.mask, case.pixels)) is None:
        return case
    note = "Only every few slices are drawn, so those between them neither train nor score"
    return replace(case, undrawn=undrawn, notes=(*(old for old in case.notes if "without a picture" not in old), note))


def _read(file: MaskFile, like: Case) -> Case:
    path = file.path
    require_file(path)
    with reading(path):
        if found := _structures(file, like):
            return replace(like, mask=found.mask, legend=found.legend, notes=found.notes)
        pictures = slices.pictures_in(path) if path.is_dir() else []
        case = slices.read(path, pictures, like) if pictures else _from_raster(path, read_raster(path), like)
    return case if case.legend or file.label else replace(case, legend=legend_for(path, case.palette))


def _structures(file: MaskFile, like: Case) -> Structures | None:
    """From the formats that name what they show."""
    path = file.path
    if path.is_dir():
        return None
    if path.suffix.lower() == ".txt":
        return _upright(yolo.read(path, like), path, like)
    if path.suffix.lower() == ".json":
        document = documents.load(path)
        if document is None:
            raise JaxsegError(f"{path} is neither COCO nor LabelMe JSON. Export one of those, or mask pictures.")
        if isinstance(document, documents.Coco):
            return _upright(coco.read(path, document, file.item, like), path, like)
        return _upright(labelme.read(path, document, like), path, like)
    if suffix(path) in (".nrrd", ".nhdr"):
        from jaxseg.data.annotations import slicer

        listed = slicer.segments(path)
        return slicer.read(path, listed, like) if listed else None
    if format_of(path) == "dicom":
        from jaxseg.data.formats import dicom_annotations

        return dicom_annotations.read(path, like)
    return None


def _upright(found: Structures, path: Path, like: Case) -> Structures:
    """Shapes are drawn on the pixels as stored, which a DICOM image may not be shown as."""
    found.mask = as_stored(path, found.mask, like)
    return found


def _from_raster(path: Path, raster: Raster, like: Case) -> Case:
    if is_unplaced(raster, like):
        raster = replace(raster, grid=None)
        like = replace(like, notes=("A mask whose header places it nowhere is paired with its image by index",))
    if not _has_label_channels(path, raster):
        values = as_label_values(path, raster)
        mask = aligned(path, replace(raster, pixels=values), like, mask=True)
        return replace(like, mask=mask, palette=colours_of(raster, values))
    found = Structures(like.geometry.shape, exhaustive=True)
    for channel, pixels in enumerate(np.moveaxis(raster.pixels, -1, 0)):
        values = as_label_values(path, replace(raster, pixels=pixels[..., None]))
        if ((values != 0) & (values != 1) & (values != 255)).any():
            raise JaxsegError(
                f"{path} is a mask with {raster.pixels.shape[-1]} channels, not all of them binary. "
                "Give each label a channel of 0 and 1, or merge them to one label a pixel."
            )
        found.add(f"{CHANNEL} {channel}", aligned(path, replace(raster, pixels=values != 0), like, mask=True))
    return replace(like, mask=found.mask, legend=found.legend)


def _has_label_channels(path: Path, raster: Raster) -> bool:
    """As against one channel, or the red, green and blue of a colour-coded mask."""
    pixels = raster.pixels
    if pixels.shape[-1] != 3:
        return pixels.shape[-1] > 1
    if is_grey(pixels):
        return False
    if format_of(path) == "nifti":
        import nibabel

        return len(getattr(nibabel.load(path), "shape", ())) > 3  # colours are a pixel type there, and no axis
    return pixels.dtype != np.uint8 or pixels.max() == 1


def _united(files: Sequence[MaskFile], like: Case) -> Case:
    """One file at a time, so that a hundred take no more memory than two."""
    found = Structures(like.geometry.shape, exhaustive=True)
    plain: np.ndarray | None = None
    notes: dict[str, None] = {}
    undrawn = None
    for file in files:
        one = _read(file, like)
        assert one.mask is not None
        notes |= dict.fromkeys(one.notes)
        if one.undrawn is not None:
            undrawn = one.undrawn if undrawn is None else undrawn | one.undrawn
        if file.label or one.legend:
            _add(found, one, file)
        else:
            values = (
                np.array([one.palette.get(i, 0) for i in range(256)], np.int32)[one.mask] if one.palette else one.mask
            )
            plain = values if plain is None else _either(plain, values)
    legend = found.legend
    if plain is not None and legend.drawn:
        raise JaxsegError(f"Only some mask files of {like.record.name} name their structures. Name all, or none.")
    like = replace(like, undrawn=undrawn, notes=tuple(notes))
    return replace(like, mask=found.mask, legend=legend) if plain is None else replace(like, mask=plain)


def _add(found: Structures, one: Case, file: MaskFile) -> None:
    assert one.mask is not None
    found.exhaustive &= bool(one.legend and one.legend.exhaustive and not file.label)
    if not one.legend:
        found.add(file.label or "", foreground_of(one.mask, one.palette))
        return
    meanings = one.legend.meanings
    if one.legend.source and (strange := set(np.unique(one.mask).tolist()) - set(meanings)):
        raise JaxsegError(f"{file.path} has label {min(strange)}, which {one.legend.source} does not declare. Add it.")
    for name in one.legend.drawn:
        if not (file.label and is_reserved(name)):
            found.add(file.label or name, np.isin(one.mask, [value for value in meanings if name in meanings[value]]))


def _either(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The higher value counts. A 1-bit mask beside an 8-bit one marks the same class."""
    if {one.max(), other.max()} == {1, 255}:
        one, other = (values * np.uint8(255) if values.max() == 1 else values for values in (one, other))
    return np.maximum(one, other)
