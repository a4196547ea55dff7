"""Named masks as a binary DICOM SEG, through highdicom."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

import jaxseg
from jaxseg.data.case import Case
from jaxseg.data.formats.dicom_headers import frame_grid, frame_value
from jaxseg.data.formats.dicom_source import Source, colour, describing, item, naming, new_object
from jaxseg.data.lattice import affine, unsheared
from jaxseg.files import replacing

_TISSUE = Code("85756007", "SCT", "Tissue")  # a label's name says nothing of its code
_NEURAL_NETWORK = Code("123110", "DCM", "Artificial Intelligence")

Planes = dict[int, np.ndarray]  # the packed bits of each slice that shows a segment


def write(path: Path, case: Case, masks: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write a segment for each name and boolean mask (D, H, W). They may overlap, or be empty."""
    with describing(case, "seg") as source:
        segments = [(name, _packed(source.stored(mask))) for name, mask in masks]
        names = [name for name, _ in segments]
        shown = sorted({index for _, planes in segments for index in planes}) or [0]  # it must have a frame
        placement = _placement(source, shown) if frame_grid(source.first, 0) else {}
        segmentation = highdicom.seg.Segmentation(
            source_images=list({id(header): header for header, _ in source.slices}.values()),
            pixel_array=_pixels([planes for _, planes in segments], shown, source.grid.size[1::-1]),
            segmentation_type="BINARY",
            segment_descriptions=[_description(name, number) for number, name in enumerate(names, 1)],
            content_label="JAXSEG",
            **placement,
            **new_object(source, names),
        )
        with replacing(path) as scratch:
            segmentation.save_as(scratch, enforce_file_format=True)


def _packed(mask: np.ndarray) -> Planes:
    return {index: np.packbits(plane, axis=-1) for index, plane in enumerate(mask) if plane.any()}


def _pixels(segments: list[Planes], shown: list[int], shape: tuple[int, ...]) -> np.ndarray:
    """Segment numbers (frames, rows, columns), or a last axis of segments, which is larger, if they overlap."""
    pieces = [
        (segment, frame, planes[index])
        for segment, planes in enumerate(segments)
        for frame, index in enumerate(shown)
        if index in planes
    ]
    numbers = np.zeros((len(shown), *shape), np.min_scalar_type(len(segments)))
    for segment, frame, bits in pieces:
        inside = np.unpackbits(bits, axis=-1, count=shape[1]).view(bool)
        if numbers[frame][inside].any():
            break
        numbers[frame][inside] = segment + 1
    else:
        return numbers
    layers = np.zeros((len(segments), len(shown), *shape), np.uint8)
    for segment, frame, bits in pieces:
        layers[segment, frame] = np.unpackbits(bits, axis=-1, count=shape[1])
    return np.moveaxis(layers, 0, -1)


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


def _position(header: Any, frame: int) -> highdicom.PlanePositionSequence:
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
