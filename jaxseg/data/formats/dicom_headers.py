"""What DICOM headers say: which files form a series, and where each frame lies. No identifier leaves here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from jaxseg.data.case import Grid
from jaxseg.data.lattice import from_affine

_GROUPS = {  # where a multi-frame file keeps what a single frame has at the top level
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}


@dataclass(frozen=True)
class Contents:
    """The DICOM files of one folder."""

    series: list[list[Path]]  # stacks of single-frame files
    alone: list[Path]  # multi-frame files, lone slices, radiographs and segmentations
    damaged: list[Path]
    segmentations: set[Path]


def read_header(path: Path) -> pydicom.Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True)


def frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def frame_value(header: pydicom.Dataset, frame: int, keyword: str, default: Any = None) -> Any:
    """An attribute of one frame, wherever the file keeps it."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = [*own, *header.get("SharedFunctionalGroupsSequence", [])]
    holders = [*(item for group in groups for item in group.get(_GROUPS[keyword], [])), header]
    return next((value for holder in holders if (value := holder.get(keyword)) is not None), default)


def frame_grid(header: pydicom.Dataset, frame: int) -> Grid | None:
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
    return from_affine((header.Columns, header.Rows, 1), matrix)


def sort_out(files: Iterable[Path]) -> Contents:
    """Group files into series, in the order of their first files. Reports and indexes are left out."""
    stacks: dict[Any, list[tuple[Grid, list[Path]]]] = defaultdict(list)
    series, alone, damaged, segmentations = [], [], [], set()
    for path in files:
        try:
            header = read_header(path)
            kind = header.file_meta.MediaStorageSOPClassUID.name
            is_whole = "Modality" in header or "DirectoryRecordSequence" in header
            if is_whole and "Rows" not in header and "Image Storage" not in kind:
                continue
            grid = frame_grid(header, 0)
            if header.get("Modality") == "SEG":
                segmentations.add(path)
            stackable = grid and frame_count(header) == 1 and path not in segmentations
            # Left as bytes: parsing a malformed UID would print it in a warning.
            key = (getattr(header.get_item("SeriesInstanceUID"), "value", None), header.Rows, header.Columns)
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
    return Contents([paths for paths in series if len(paths) > 1], alone + lone, damaged, segmentations)


def parallel(first: Grid, second: Grid) -> bool:
    """Whether two frames have the same orientation and pixel size."""
    numbers = [(*grid.direction, *grid.spacing[:2]) for grid in (first, second)]
    return all(abs(one - other) < 1e-3 for one, other in zip(*numbers, strict=True))
