"""What DICOM headers say: which files form a series, what was drawn on it, and where each frame lies."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from jaxseg.data.case import Lattice
from jaxseg.data.lattice import from_affine

_GROUPS = {  # where a multi-frame file keeps what a single frame has at the top level
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "SourceImageSequence": "DerivationImageSequence",
}
ANNOTATIONS = ("SEG", "RTSTRUCT")
_PIXELS = frozenset(map(Tag, ("PixelData", "FloatPixelData", "DoubleFloatPixelData")))
_DRAWINGS = frozenset(map(Tag, ("StructureSetROISequence", "SegmentSequence")))  # they follow the references
_CENTIMETRES = 3  # the code of that unit in an ultrasound region
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file begins that was saved without its preamble


@dataclass(frozen=True)
class Reference:
    """What a SEG or RTSTRUCT says it was drawn on. UIDs identify a study, so they are never printed."""

    modality: str
    series: frozenset[str] = field(repr=False)  # empty where the file names none
    frames_of_reference: frozenset[str] = field(repr=False)


@dataclass(frozen=True)
class Contents:
    """The DICOM files of one folder."""

    series: list[list[Path]]  # stacks of single-frame files
    alone: list[Path]  # multi-frame files, lone slices and radiographs
    damaged: list[Path]
    annotations: dict[Path, Reference]
    uids: dict[Path, str | None] = field(repr=False)  # the series UID of each file in `series` and `alone`


def read_header(path: Path, until: frozenset[int] = _PIXELS) -> pydicom.Dataset:
    """The attributes before the first of these tags."""
    with path.open("rb") as file:
        bare = file.read(2) in _FIRST_GROUPS
        file.seek(0)
        return read_partial(file, lambda tag, vr, length: tag in until, force=bare)


def read_summary(path: Path) -> pydicom.Dataset:
    """The header without an annotation's segments, frames or contours, which take long to parse."""
    return read_header(path, _PIXELS | _DRAWINGS)


def uid_of(holder: pydicom.Dataset, keyword: str) -> str | None:
    """Taken from the bytes: parsing a malformed UID would print it in a warning."""
    value = getattr(holder.get_item(keyword), "value", None)
    return (value.decode("latin-1").strip("\0 ") if isinstance(value, bytes) else value) or None


def drawn_on(path: Path) -> Reference | None:
    """What a file annotates, or None if it is no SEG or RTSTRUCT."""
    return reference(read_summary(path))


def reference(header: pydicom.Dataset) -> Reference | None:
    if header.get("Modality") not in ANNOTATIONS:
        return None
    frames = header.get("ReferencedFrameOfReferenceSequence", [])
    studies = [study for frame in frames for study in frame.get("RTReferencedStudySequence", [])]
    series = [one for study in studies for one in study.get("RTReferencedSeriesSequence", [])]
    series += header.get("ReferencedSeriesSequence", [])
    return Reference(
        header.Modality,
        frozenset(filter(None, (uid_of(one, "SeriesInstanceUID") for one in series))),
        frozenset(filter(None, (uid_of(one, "FrameOfReferenceUID") for one in (header, *frames)))),
    )


def frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def frame_value(header: pydicom.Dataset, frame: int, keyword: str, default: Any = None) -> Any:
    """An attribute of one frame, wherever the file keeps it."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = [*own, *header.get("SharedFunctionalGroupsSequence", [])]
    holders = [*(item for group in groups for item in group.get(_GROUPS[keyword], [])), header]
    if header.get("Modality") == "NM" and header.get("SpacingBetweenSlices"):  # slices, and not projections
        holders += header.get("DetectorInformationSequence", [])
    return next((value for holder in holders if (value := holder.get(keyword)) is not None), default)


def frame_grid(header: pydicom.Dataset, frame: int) -> Lattice | None:
    """Where one frame lies in the patient, if the file says."""
    keywords = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    position, orientation, spacing = values = [frame_value(header, frame, keyword) for keyword in keywords]
    if not all(values):
        return None
    across, down = np.reshape(np.array(orientation, float), (2, 3))
    thickness = abs(float(frame_value(header, frame, "SliceThickness") or 1))
    matrix = np.eye(4)
    matrix[:3, :3] = np.transpose([across, down, np.cross(across, down)]) * [
        spacing[1],
        spacing[0],
        thickness,
    ]
    matrix[:3, 3] = position
    if frame and "PerFrameFunctionalGroupsSequence" not in header:  # only the first frame's position is stated
        matrix[:3, 3] += frame * float(header.get("SpacingBetweenSlices") or 0) * np.cross(across, down)
    return from_affine((header.Columns, header.Rows, 1), matrix)


def pixel_size(header: pydicom.Dataset) -> tuple[float, float] | None:
    """Millimetres between the rows and between the columns of an image that has no position."""
    enlarged = float(header.get("EstimatedRadiographicMagnificationFactor") or 1)
    stated = (
        (frame_value(header, 0, "PixelSpacing"), 1.0),
        (header.get("ImagerPixelSpacing"), enlarged),  # on the detector
        (header.get("NominalScannedPixelSpacing"), enlarged),  # on film
    )
    for spacing, factor in stated:
        if np.size(spacing) == 2 and min(spacing) > 0:
            return spacing[0] / factor, spacing[1] / factor
    regions = [
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions", [])
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]
    return regions[0] if len(set(regions)) == 1 and min(regions[0]) > 0 else None


def sort_out(files: Iterable[Path]) -> Contents:
    """Group files into series, in the order of their first files. Doses, plans, reports and indexes are left out."""
    stacks: dict[Any, list[tuple[Lattice, list[Path]]]] = defaultdict(list)
    series, alone, damaged, annotations, uids = [], [], [], {}, {}
    for path in files:
        try:
            header = read_summary(path)
            if drawn := reference(header):
                annotations[path] = drawn
            if drawn or not _is_scan(header):
                continue
            grid = frame_grid(header, 0)
            stackable = grid and frame_count(header) == 1
            uids[path] = uid_of(header, "SeriesInstanceUID")
            key = (uids[path], header.Rows, header.Columns)
        except Exception:  # pydicom fails in many ways, and reading the file reports which
            damaged.append(path)
            continue
        if not (grid and stackable):
            alone.append(path)
        elif match := next((paths for first, paths in stacks[key] if parallel(first, grid)), None):
            match.append(path)
        else:  # a localiser often shares its series with the slices
            series.append([path])
            stacks[key].append((grid, series[-1]))
    lone = [paths[0] for paths in series if len(paths) == 1]
    return Contents([paths for paths in series if len(paths) > 1], alone + lone, damaged, annotations, uids)


def _is_scan(header: pydicom.Dataset) -> bool:
    """A header that breaks off counts as one, so that a truncated slice is reported and not lost."""
    if "Modality" not in header:
        return "DirectoryRecordSequence" not in header
    kind = header.file_meta.get("MediaStorageSOPClassUID") or header.SOPClassUID
    return header.Modality != "RTDOSE" and ("Rows" in header or "Image Storage" in kind.name)


def parallel(first: Lattice, second: Lattice) -> bool:
    """Whether two frames have the same orientation and pixel size."""
    numbers = [(*grid.direction, *grid.spacing[:2]) for grid in (first, second)]
    return all(abs(one - other) < 1e-3 for one, other in zip(*numbers, strict=True))
