"""The one typed description of a case, whatever format it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxseg.data.structures import Legend
from jaxseg.errors import JaxsegError, refuse


@dataclass(frozen=True)
class MaskFile:
    """One file, or one folder of slices, that annotates a case."""

    path: Path
    label: str | None = None  # the structure that the whole file shows. Files with the same label, or none, are united
    item: str | None = None  # which image, in a file that annotates many


@dataclass(frozen=True)
class Record:
    """Where a case lives."""

    name: str  # a unique relative posix path, with its extension
    images: tuple[Path, ...]  # one file or DICOM folder per group of channels
    masks: tuple[MaskFile, ...] = ()
    patient: str | None = None
    split: str | None = None
    label: str | None = None  # the class of the whole image
    series: str | None = None  # which DICOM series of a folder, as `list_scans` numbers them
    pixel_size: float | None = None  # in millimetres, if the user gave one
    held: tuple[Any, int] | None = None  # the `Arrays` that hold it in place of files, and its index there

    @property
    def mask_name(self) -> str:
        """What a message calls the case's annotation."""
        return str(self.masks[0].path) if len(self.masks) == 1 else f"The mask of {self.name}"


@dataclass(frozen=True)
class Lattice:
    """A lattice of voxels in patient space (LPS millimetres), with axes in a file's own x, y, z order."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]  # a row-major 3x3 matrix whose columns are the axes


@dataclass(frozen=True)
class Geometry:
    """How a case's pixels lie in space."""

    shape: tuple[int, ...]  # (D, H, W)
    spacing: tuple[float, ...] | None = None  # (z, y, x) in millimetres, where known
    grid: Lattice | None = None  # as stored, before reorientation; pictures have none
    pixel_size: float | None = None  # in millimetres, as the user gave it in place of a header's

    @property
    def is_volume(self) -> bool:
        return self.shape[0] > 1

    def with_pixel_size(self, millimetres: float | None) -> "Geometry":
        """In place of a spacing that is missing or 1 x 1 x 1. The slices of a volume stay of unknown thickness."""
        if not millimetres or self.spacing not in (None, (1, 1, 1)):
            return self
        return replace(self, spacing=None if self.is_volume else (millimetres,) * 3, pixel_size=millimetres)


@dataclass(frozen=True, eq=False)
class Stack:
    """What the slices of one scan share, where each is a case of its own."""

    pixels: np.ndarray  # (D, h, w, C): every slice, thinned out


@dataclass(frozen=True, eq=False)
class Case:
    """An image or volume at full depth in canonical orientation. A 2D image has D = 1."""

    record: Record
    pixels: np.ndarray  # (D, H, W, C)
    geometry: Geometry
    mask: np.ndarray | None = None  # (D, H, W), the user's own integer values, or those of `legend`
    modality: str | None = None  # "CT", "MR", ..., where the file says
    stack: Stack | None = None
    legend: Legend | None = None  # where the mask's files name their structures
    palette: dict[int, int] | None = None  # the colour of each value in the mask, where those are a palette's indices
    undrawn: np.ndarray | None = None  # (D, H, W), true in the slices that the annotator left out
    notes: tuple[str, ...] = ()  # on how the mask was read

    @property
    def source(self) -> Path:
        """The first image file, or the name of an array."""
        return self.record.images[0] if self.record.images else Path(self.record.name)

    @classmethod
    def from_array(cls, array: np.ndarray, name: str = "array") -> "Case":
        """Wrap an array of shape (H, W), (H, W, C) or (D, H, W, C).

        >>> Case.from_array(np.zeros((4, 6))).pixels.shape
        (1, 4, 6, 1)
        """
        pixels = np.asarray(array)
        if pixels.ndim not in (2, 3, 4) or not pixels.size:
            raise JaxsegError(f"{name} has shape {pixels.shape}. Give (H, W), (H, W, C) or (D, H, W, C).")
        pixels = pixels if pixels.ndim == 4 else np.atleast_3d(pixels)[None]
        require_finite(pixels, name)
        return cls(Record(name, ()), pixels, Geometry(pixels.shape[:3]))


def class_indices(records: Sequence[Record], class_names: Sequence[str]) -> np.ndarray:
    """Of each whole image."""
    known = {name: index for index, name in enumerate(class_names)}
    refuse(
        f"{record.name} is of class {record.label!r}, but the classes are {', '.join(known)}. Relabel or remove it."
        for record in records
        if record.label not in known
    )
    return np.array([known[record.label or ""] for record in records])


def require_finite(pixels: np.ndarray, name: object) -> None:
    # NaN and infinity both show in the extremes, which need no array of flags.
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise JaxsegError(f"{name} holds NaN or infinite pixels. Replace them with real values.")


def is_grey(pixels: np.ndarray) -> bool:
    """Whether (D, H, W, C) is grey saved as RGB."""
    planes = (pixels[0, ::16, ::16], *pixels)  # a glance settles most colour pictures
    return pixels.shape[-1] == 3 and all(
        np.array_equal(plane[..., 0], plane[..., channel]) for plane in planes for channel in (1, 2)
    )
