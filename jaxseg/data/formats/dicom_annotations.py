"""Reading a SEG or RTSTRUCT onto the scan that it was drawn on."""

from pathlib import Path

from jaxseg.data.case import Case
from jaxseg.data.formats import dicom_seg, rtstruct
from jaxseg.data.formats.dicom_headers import ANNOTATIONS, Reference, drawn_on, read_summary, uid_of
from jaxseg.data.formats.raster import reading
from jaxseg.data.scans import dicom_files, format_of
from jaxseg.data.structures import Structures
from jaxseg.errors import JaxsegError


def read(path: Path, like: Case) -> Structures | None:
    """The structures on the pixels of `like`, or None if this DICOM file is an image."""
    with reading(path):
        reference = drawn_on(path)
        if reference is None:
            return None
        image = like.source
        if like.geometry.grid is None:
            raise JaxsegError(f"{path} is placed in the patient, but {image} is not. Give the series it was drawn on.")
        if like.record.images and all(_is_other_scan(source, reference) for source in like.record.images):
            raise JaxsegError(f"{path} was drawn on another scan than {image}. Give the series it was drawn on.")
        reader = dicom_seg if reference.modality == "SEG" else rtstruct
        return reader.read(path, image, like.geometry.grid)


def _is_other_scan(source: Path, reference: Reference) -> bool:
    """Another patient's contours would land somewhere too. Either UID may match, as anonymisers miss some."""
    differs = False
    for file in dicom_files(source) if source.is_dir() else [source] * (format_of(source) == "dicom"):
        header = read_summary(file)
        if header.get("Modality") in ANNOTATIONS or "Rows" not in header:
            continue
        series, frame = uid_of(header, "SeriesInstanceUID"), uid_of(header, "FrameOfReferenceUID")
        if series in reference.series or frame in reference.frames_of_reference:
            return False
        differs |= bool(frame and reference.frames_of_reference)
    return differs
