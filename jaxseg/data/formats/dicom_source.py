"""What a SEG and an RTSTRUCT both take from the series they describe, and what they say of themselves."""

import colorsys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import generate_uid
from pydicom.valuerep import DA, TM

import jaxseg
from jaxseg.data.case import Case, Lattice, Record
from jaxseg.data.formats import by_content
from jaxseg.data.formats.dicom import arrange, series_files
from jaxseg.data.formats.dicom_headers import frame_count, frame_grid, read_header, uid_of
from jaxseg.data.formats.raster import reading
from jaxseg.data.lattice import canonical, reorient
from jaxseg.data.scans import dicom_files, format_of
from jaxseg.errors import JaxsegError

_MAY_BE_EMPTY = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_LABEL_BYTES = 64
_SERIES_NUMBER = 1000  # after the scanner's own, in a viewer's list


@dataclass(frozen=True, eq=False)
class Source:
    """The header and the frame of each slice of `grid`."""

    slices: list[tuple[pydicom.Dataset, int]]
    grid: Lattice

    @property
    def first(self) -> pydicom.Dataset:
        return self.slices[0][0]

    def stored(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the case's pixels, in the order of the series' own."""
        return reorient(mask, canonical(self.grid), self.grid)


def require_source(record: Record, kind: str) -> None:
    """Refuse, from one header, a scan that a "seg" or an "rtstruct" cannot describe."""
    path = record.images[0]
    if not (dicom_files(path) if path.is_dir() else by_content(path, format_of(path)) == "dicom"):
        raise JaxsegError(f"{path} is not DICOM, so --format {kind} has no series to refer to. Use --format same.")
    if path.is_file():
        with reading(path):
            _require_describable(path, read_header(path), kind)


def _require_describable(path: Path, header: pydicom.Dataset, kind: str) -> None:
    if not (uid_of(header, "SOPInstanceUID") and uid_of(header, "SeriesInstanceUID")):
        raise JaxsegError(f"{path} has lost the UIDs by which --format {kind} refers to it. Use --format same.")
    if frame_grid(header, 0) is None and (kind == "rtstruct" or frame_count(header) > 1):
        raise JaxsegError(f"{path} has no position in the patient, which --format {kind} needs. Use --format same.")


@contextmanager
def describing(case: Case, kind: str) -> Iterator[Source]:
    """The case's series. Warnings about its headers are silenced, because they quote the patient's details."""
    require_source(case.record, kind)
    path = case.record.images[0]
    with warnings.catch_warnings(action="ignore"):
        with reading(path):
            headers = {file: read_header(file) for file in series_files(path, case.record.series)}
            frames, grid, _ = arrange(path, headers)
            for header in headers.values():
                _require_describable(path, header, kind)
            source = Source([(headers[file], frame) for file, frame in frames], grid)
            _complete(source)
        if grid != case.geometry.grid:
            raise JaxsegError(f"{path} has changed since it was read. Predict it again.")
        try:
            yield source
        except (ValueError, AttributeError, KeyError) as error:  # their text, too, may quote the header
            raise JaxsegError(f"{path} has a header that --format {kind} cannot copy. Use --format same.") from error


def _complete(source: Source) -> None:
    """Put back, empty, what anonymisers remove or leave invalid."""
    first = source.first
    first.decode()  # its text is written in another character set
    for keyword in _MAY_BE_EMPTY:
        first.setdefault(keyword, "")
    first.PatientSex = first.get("PatientSex") if first.get("PatientSex") in ("M", "F", "O") else ""
    for keyword, parse in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            parse(first[keyword].value)
        except (KeyError, ValueError):
            setattr(first, keyword, "")
    for keyword in ("StudyInstanceUID", *(["FrameOfReferenceUID"] if frame_grid(first, 0) else [])):
        uid = first.get(keyword) or generate_uid(None)
        for header, _ in source.slices:
            setattr(header, keyword, uid)
    for header, _ in source.slices:
        _clip_cosines(header)


def _clip_cosines(header: pydicom.Dataset) -> None:
    """Scanners round some to just over 1, which highdicom refuses."""
    cosines = header.get("ImageOrientationPatient") or []
    if any(abs(cosine) > 1 for cosine in cosines):
        header.ImageOrientationPatient = [max(-1, min(cosine, 1)) for cosine in cosines]


def new_object(source: Source, names: list[str]) -> dict[str, Any]:
    """The arguments for highdicom that make an object the only one of a new series, by this program."""
    texts = [str(element.value) for element in source.first.iterall() if element.VR in ("PN", "LO", "SH", "ST", "LT")]
    # Older planning systems know only Latin-1.
    is_latin = all(letter <= "\xff" for text in (*names, *texts) for letter in text)
    return {
        "series_instance_uid": generate_uid(None),
        "sop_instance_uid": generate_uid(None),
        "series_number": _SERIES_NUMBER,
        "instance_number": 1,
        "series_description": "Automatic segmentation (jaxseg)",
        "manufacturer": "jaxseg",
        "manufacturer_model_name": "jaxseg",
        "software_versions": jaxseg.__version__,
        "device_serial_number": "1",
        "specific_character_set": "ISO_IR 100" if is_latin else "ISO_IR 192",
    }


def naming(name: str, number: int) -> tuple[str, str]:
    """A label and a description. A name too long for the label is cut there, and keeps its number to stay distinct.

    >>> naming("left\\\\right", 1)[0], naming(70 * "a", 2)[0][-12:]
    ('left/right', 'aaaaaaa... 2')
    """
    text = "".join(letter if letter.isprintable() else " " for letter in name).replace("\\", "/").strip() or str(number)
    if len(text.encode()) <= _LABEL_BYTES:
        return text, text
    ending = f"... {number}"
    label = text.encode()[: _LABEL_BYTES - len(ending)].decode(errors="ignore") + ending
    return label, text.encode()[:1024].decode(errors="ignore")


def colour(number: int) -> list[int]:
    """RGB that differs well from that of the neighbouring numbers."""
    return [round(255 * part) for part in colorsys.hsv_to_rgb(0.618 * (number - 1) % 1, 0.8, 1)]


def item(**attributes: Any) -> pydicom.Dataset:
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset
