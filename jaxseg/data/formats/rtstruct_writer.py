"""Named masks as an RTSTRUCT."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom import uid

from jaxseg.data.case import Case
from jaxseg.data.formats.contours import trace
from jaxseg.data.formats.dicom_headers import frame_count, frame_grid
from jaxseg.data.formats.dicom_source import Source, colour, describing, item, naming, new_object
from jaxseg.data.lattice import affine
from jaxseg.files import replacing

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # by which a structure set refers to a study


def write(path: Path, case: Case, masks: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write a region for each name and boolean mask (D, H, W). They may overlap, or be empty."""
    with describing(case, "rtstruct") as source:
        regions = [(name, list(_contours(source, source.stored(mask)))) for name, mask in masks]
        dataset = _structure_set(source, [name for name, _ in regions])
        for number, (name, contours) in enumerate(regions, 1):
            label, description = naming(name, number)
            dataset.StructureSetROISequence.append(
                item(
                    ROINumber=number,
                    ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
                    ROIName=label,
                    ROIDescription=description,
                    ROIGenerationAlgorithm="AUTOMATIC",
                )
            )
            drawn = {"ContourSequence": contours} if contours else {}
            dataset.ROIContourSequence.append(item(ReferencedROINumber=number, ROIDisplayColor=colour(number), **drawn))
            dataset.RTROIObservationsSequence.append(
                item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
            )
        with replacing(path) as scratch:
            dataset.save_as(scratch, enforce_file_format=True)


def _structure_set(source: Source, names: list[str]) -> pydicom.Dataset:
    """Everything but the regions."""
    first, now = source.first, datetime.now()
    dataset = highdicom.SOPClass(
        study_instance_uid=first.StudyInstanceUID,
        sop_class_uid=uid.RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=uid.ImplicitVRLittleEndian,  # an explicit one has no room for a long contour
        **new_object(source, names),
    )
    dataset.copy_patient_and_study_information(first)
    series = item(
        SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=[_image(*place) for place in source.slices]
    )
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    attributes = item(
        OperatorsName="",
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        PositionReferenceIndicator=first.get("PositionReferenceIndicator"),
        StructureSetLabel="jaxseg",
        StructureSetName=dataset.SeriesDescription,
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
        ApprovalStatus="UNAPPROVED",
    )
    dataset.update(attributes)
    return dataset


def _image(header: pydicom.Dataset, frame: int) -> pydicom.Dataset:
    which = {"ReferencedFrameNumber": frame + 1} if frame_count(header) > 1 else {}
    return item(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID, **which)


def _contours(source: Source, mask: np.ndarray) -> Iterator[pydicom.Dataset]:
    """Each lies in the plane that its own slice states, which planning systems compare exactly."""
    for plane, place in zip(mask, source.slices, strict=True):
        outlines = trace(plane)
        if not outlines or not (grid := frame_grid(*place)):
            continue
        matrix, image = affine(grid), _image(*place)
        for outline in outlines:
            points = outline[:, ::-1] @ matrix[:3, :2].T + matrix[:3, 3]
            contour = item(
                ContourImageSequence=[image], ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(points)
            )
            # As bytes: pydicom would make an object of each of millions of numbers.
            text = "\\".join(map(str, points.round(6).ravel().tolist()))
            contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
            yield contour
