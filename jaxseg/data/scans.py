"""Telling from names which files are scans, in which format, and in what order."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jaxseg.errors import JaxsegError

# Each suffix, and the module of jaxseg.data.formats that reads it.
FORMATS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp"), "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
}
# Listed although they cannot be read, so that they are refused by name and not passed over.
_OTHER_PICTURES = (".avif", ".heic", ".jp2", ".pgm", ".ppm")
_DICOM_PREAMBLE = 128


@dataclass(frozen=True)
class Scan:
    """One image or volume: a file, or a folder that holds a DICOM series."""

    path: Path
    series: str | None = None  # "1", "2", ... where the folder holds several
    is_seg: bool = field(default=False, compare=False)  # a DICOM SEG or RTSTRUCT found in a folder
    uids: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # its series, or those it annotates


def suffix(path: Path) -> str:
    """The extension in lower case if it is a known one, else nothing."""
    name = path.name.lower()
    return next((known for known in FORMATS if name.endswith(known)), "")


def stem(path: Path) -> str:
    """The name without a known extension.

    >>> stem(Path("a/brain.NII.gz")), stem(Path("1.2.840"))
    ('brain', '1.2.840')
    """
    return path.name[: len(path.name) - len(suffix(path))]


def format_of(path: Path) -> str | None:
    """DICOM files often have no extension, so they are known by their signature too."""
    if known := suffix(path):
        return FORMATS[known]
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        return "dicom" if file.read(_DICOM_PREAMBLE + 4)[_DICOM_PREAMBLE:] == b"DICM" else None


def natural_key(name: str | Path) -> tuple[list[str | int], str]:
    """
    >>> sorted(["s10", "s2", "s1"], key=natural_key)
    ['s1', 's2', 's10']
    """
    parts = re.split(r"([0-9]+)", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def list_scans(source: Path) -> list[Scan]:
    """Every image, volume and DICOM series in a folder and below it, or a file alone, in natural order."""
    if not source.is_dir():
        return [Scan(source)] if format_of(source) else []
    return sorted(_scans_below(source, frozenset()), key=lambda scan: natural_key(scan.path))


def dicom_files(folder: Path) -> list[Path]:
    """With those named like them that are too short for a signature, as a broken copy leaves them."""
    kinds = {path: format_of(path) for path in _entries(folder) if not path.is_dir()}
    files = [path for path, kind in kinds.items() if kind == "dicom"]
    names = {_without_numbers(path) for path in files}
    alike = (path for path, kind in kinds.items() if not kind and _without_numbers(path) in names and path.is_file())
    return sorted([*files, *(path for path in alike if path.stat().st_size < _DICOM_PREAMBLE + 4)], key=natural_key)


def _without_numbers(path: Path) -> str:
    return re.sub(r"[0-9]+", "0", path.name)


def _scans_below(folder: Path, above: frozenset[Path]) -> Iterator[Scan]:
    if (real := folder.resolve()) in above:  # a link back up the tree
        return
    has_dicom = False
    for path in _entries(folder):
        if path.is_dir():
            yield from _scans_below(path, above | {real})
        elif (kind := format_of(path)) == "dicom":
            has_dicom = True
        elif kind or path.suffix.lower() in _OTHER_PICTURES:
            yield Scan(path)
    if has_dicom:
        from jaxseg.data.formats.dicom_headers import sort_out

        found = sort_out(dicom_files(folder))
        uids = {path: frozenset([uid]) for path, uid in found.uids.items() if uid}
        yield from (Scan(path, uids=uids.get(path, frozenset())) for path in found.alone + found.damaged)
        yield from (Scan(path, is_seg=True, uids=drawn.series) for path, drawn in found.annotations.items())
        for number, files in enumerate(found.series, 1):
            yield Scan(folder, str(number) if len(found.series) > 1 else None, uids=uids.get(files[0], frozenset()))


def _entries(folder: Path) -> list[Path]:
    """Without what operating systems leave behind: .DS_Store, ._NAME, __MACOSX."""
    try:
        return [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    except OSError as error:
        raise JaxsegError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from error
