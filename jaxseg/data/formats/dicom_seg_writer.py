"""Named masks as a binary DICOM SEG, through highdicom."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

import jaxseg
from jaxseg.data.case import Case
from jaxseg.data.formats.dicom_headers import frame_count, frame_grid, frame_value
from jaxseg.data.formats.dicom_source import Source, colour, describing, item, naming, new_object
from jaxseg.data.lattice import affine, unsheared
from jaxseg.files import replacing

_TISSUE = Code("85756007", "SCT", "Tissue")  # a label's name says nothing of its code
_NEURAL_NETWORK = Code("123110", "DCM", "Artificial Intelligence")
_THUMBNAIL = (1, 8)  # the smallest frame that fills a byte

Planes = dict[int, np.ndarray]  # the packed bits of each slice that shows a segment


def write(path: Path, case: Case, masks: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write a segment for each name and boolean mask (D, H, W). They may overlap, or be empty."""
    with describing(case, "seg") as source:
        names, segments = [], []
        for name, mask in masks:
            names.append(name)
            segments.append({z: np.packbits(plane) for z, plane in enumerate(source.stored(mask)) if plane.any()})
        dataset = _with_blank_frames(source, names, segments)
        dataset.Columns, dataset.Rows = source.grid.size[:2]
        dataset.PixelData = b"".join(_pixel_data(dataset, source, segments))
        dataset.SegmentsOverlap = "YES" if _overlap(segments) else "NO"
        with replacing(path) as scratch:
            dataset.save_as(scratch, enforce_file_format=True)


def _with_blank_frames(source: Source, names: list[str], segments: list[Planes]) -> Dataset:
    """highdicom takes a byte for every voxel and segment, gigabytes for a CT, so it lays out thumbnails instead."""
    shown = sorted(set().union(*segments)) or [0]  # it must have a frame
    present = np.array([[z in planes for planes in segments] for z in shown])
    placement = _placement(source, shown) if frame_grid(source.first, 0) else {}
    headers = list({id(header): header for header, _ in source.slices}.values())
    for header in headers:
        header.Rows, header.Columns = _THUMBNAIL
    dataset = highdicom.seg.Segmentation(
        source_images=headers,
        pixel_array=np.tile(present[:, None, None], (1, *_THUMBNAIL, 1)),
        segmentation_type="BINARY",
        segment_descriptions=[_description(name, number) for number, name in enumerate(names, 1)],
        omit_empty_frames=any(segments),
        content_label="JAXSEG",
        **placement,
        **new_object(source, names),
    )
    if placement:  # highdicom prefers the source's, whose distance between slices may be absent or wrong
        dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence = placement["pixel_measures"]
    else:
        dataset.PatientOrientation = source.first.get("PatientOrientation")
    return dataset


def _pixel_data(dataset: Dataset, source: Source, segments: list[Planes]) -> Iterator[bytes]:
    """The frames that `dataset` lists. Their bits follow each other unpadded, so eight frames end on a byte."""
    size, to_voxels = dataset.Rows * dataset.Columns, np.linalg.inv(affine(source.grid))
    planes = []
    for frame in range(frame_count(dataset)):
        z = round(to_voxels[2] @ [*frame_value(dataset, frame, "ImagePositionPatient", source.grid.origin), 1])
        planes.append(segments[frame_value(dataset, frame, "ReferencedSegmentNumber") - 1].get(z))
    for start in range(0, len(planes), 8):
        group = planes[start : start + 8]
        bits = [np.zeros(size, np.uint8) if plane is None else np.unpackbits(plane, count=size) for plane in group]
        yield np.packbits(bits, bitorder="little").tobytes()


def _overlap(segments: list[Planes]) -> bool:
    covered: Planes = {}
    for planes in segments:
        for z, bits in planes.items():
            if (bits & covered.get(z, 0)).any():
                return True
            covered[z] = bits | covered.get(z, 0)
    return False


def _placement(source: Source, shown: list[int]) -> dict[str, Any]:
    """Where the frames lie. highdicom wants one exact orientation, in one place, so the headers are made to agree."""
    first, frame = source.slices[0]
    orientation, spacing = (frame_value(first, frame, key) for key in ("ImageOrientationPatient", "PixelSpacing"))
    gap = float(affine(source.grid)[:3, 2] @ affine(unsheared(source.grid))[:3, 2]) / source.grid.spacing[2]
    measures = highdicom.PixelMeasuresSequence(spacing, gap, gap)
    positions = [_position(*place) for place in source.slices]
    for header, _ in source.slices:
        header.ImageOrientationPatient = orientation
        header.setdefault("SliceThickness", None)
    if "NumberOfFrames" in first or "PerFrameFunctionalGroupsSequence" in first:
        by_frame = sorted(zip((frame for _, frame in source.slices), positions, strict=True), key=lambda pair: pair[0])
        first.PerFrameFunctionalGroupsSequence = [item(PlanePositionSequence=position) for _, position in by_frame]
        first.SharedFunctionalGroupsSequence = [
            item(PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)], PixelMeasuresSequence=measures)
        ]
    return {"plane_positions": [positions[index] for index in shown], "pixel_measures": measures}


def _position(header: Dataset, frame: int) -> highdicom.PlanePositionSequence:
    grid = frame_grid(header, frame)
    assert grid is not None
    return highdicom.PlanePositionSequence("PATIENT", [float(format_number_as_ds(value)) for value in grid.origin])


def _description(name: str, number: int) -> highdicom.seg.SegmentDescription:
    label, description = naming(name, number)
    segment = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=label,
        segmented_property_category=_TISSUE,
        segmented_property_type=_TISSUE,
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "jaxseg", _NEURAL_NETWORK, jaxseg.__version__
        ),
        display_color=CIELabColor.from_rgb(*colour(number)),
    )
    segment.SegmentDescription = description
    return segment
