"""RTSTRUCT contours as named structures."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement

from jaxseg.data.case import Lattice
from jaxseg.data.formats.contours import fill
from jaxseg.data.lattice import affine, canonical, describe
from jaxseg.data.limits import (
    MAX_ANNOTATED_PIXELS,
    MAX_CONTOUR_LENGTH,
    MAX_CONTOURS_LENGTH,
    MAX_RTSTRUCT_BYTES,
    require_at_most,
)
from jaxseg.data.structures import Structures
from jaxseg.errors import JaxsegError

_OFF_SLICE = 0.25  # how far from a slice a contour may lie and still have been drawn on it, in slice gaps


@dataclass(frozen=True, eq=False)
class _Contour:
    name: str
    points: np.ndarray  # (n, 3) as z, y, x in voxels
    xor: bool


def read(path: Path, image: Path | str, grid: Lattice) -> Structures:
    """The regions on the canonical form of `grid`. One with no closed contour there counts as not drawn."""
    require_at_most(path, path.stat().st_size, MAX_RTSTRUCT_BYTES, "bytes")
    target = canonical(grid)
    found = Structures(shape := target.size[::-1])
    contours = list(_contours(path, target))
    if not contours:
        return found
    _require_bounded(path, [contour.points.clip(0, shape) for contour in contours])
    spreads = np.max([np.ptp(contour.points, axis=0) for contour in contours], axis=0)
    axis = int(np.argmin(spreads.round(1)))  # the one that the contours' planes cut
    levels = [round(float(contour.points[:, axis].mean()), 2) for contour in contours]
    if spreads[axis] > 2 * _OFF_SLICE or _between_slices(np.unique(levels)):
        raise JaxsegError(
            f"{path} has contours that do not lie on the slices of {image}, which is {describe(grid)}. "
            "Give the series it was drawn on."
        )
    planes: dict[tuple[str, int], list[tuple[float, _Contour]]] = defaultdict(list)
    for level, contour in zip(levels, contours, strict=True):
        if 0 <= round(level) < shape[axis]:
            planes[contour.name, round(level)].append((level, contour))
    for (name, index), near in planes.items():
        nearest = min((level for level, _ in near), key=lambda level: abs(level - index))
        own = [contour for level, contour in near if abs(level - nearest) < 0.1]
        outlines = [np.delete(contour.points, axis, axis=1) for contour in own]
        inside, box = fill(outlines, np.delete(shape, axis), xor=own[0].xor)
        if inside.any():
            found.add(name, inside, (*box[:axis], index, *box[axis:]))
    if not found.legend.drawn:
        raise JaxsegError(f"{path} has no contour within {image}. Give the series it was drawn on.")
    return found


def _require_bounded(path: Path, outlines: list[np.ndarray]) -> None:
    """Filling a contour takes memory for its length, and time for the box around it."""
    lengths = [np.abs(np.diff(points, axis=0)).sum() for points in outlines]
    require_at_most(path, max(lengths), MAX_CONTOUR_LENGTH, "pixels along one contour")
    require_at_most(path, sum(lengths), MAX_CONTOURS_LENGTH, "pixels along its contours")
    boxes = sum((np.ptp(points, axis=0) + 1).prod() for points in outlines)
    require_at_most(path, boxes, MAX_ANNOTATED_PIXELS, "pixels in the boxes around its contours")


def _between_slices(levels: np.ndarray) -> bool:
    """Whether the planes miss the slices. Planes that lie closer together than the slices must, and may."""
    gaps = np.diff(levels)
    finer = ((gaps > 0.1) & (gaps < 1 - _OFF_SLICE / 2)).any()
    return not finer and np.abs(levels - levels.round()).max() > _OFF_SLICE


def _contours(path: Path, grid: Lattice) -> Iterator[_Contour]:
    """Points and open lines enclose nothing, and are left out."""
    dataset = pydicom.dcmread(path, force=True)
    if not _is_whole(dataset):
        raise EOFError("it ends before its last contour")
    names = {roi.ROINumber: (roi.get("ROIName") or "").strip() for roi in dataset.StructureSetROISequence}
    to_voxels = np.linalg.inv(affine(grid))[2::-1]
    for roi in dataset.ROIContourSequence:
        for contour in roi.get("ContourSequence") or []:
            kind = contour.ContourGeometricType
            if kind not in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR") or not (text := contour.get_item("ContourData").value):
                continue
            if not names.get(roi.ReferencedROINumber):
                raise JaxsegError(f"{path} gives region {roi.ReferencedROINumber} no name. Name it, and export again.")
            # From the bytes: pydicom would make an object of each of millions of numbers.
            points = np.array(text.strip(b"\0 ").split(b"\\"), float).reshape(-1, 3)
            if not (np.abs(points) < 1e6).all():
                raise ValueError("a contour has a point that is no position")
            voxels = points @ to_voxels[:, :3].T + to_voxels[:, 3]
            yield _Contour(names[roi.ReferencedROINumber], voxels, kind == "CLOSEDPLANAR_XOR")


def _is_whole(dataset: pydicom.Dataset) -> bool:
    """pydicom returns what there is of a sequence that breaks off."""
    element = dataset.get_item("ROIContourSequence")
    return len(element.value or b"") == element.length if isinstance(element, RawDataElement) else element is not None
