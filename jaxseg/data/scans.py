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
OTHER_PICTURES = (".avif", ".heic", ".jp2", ".pgm", ".ppm")
_NOT_DICOM = (*(suffix for suffix, kind in FORMATS.items() if kind != "dicom"), *OTHER_PICTURES)
_NO_SCANS = (".txt", ".json", ".xml", ".csv", ".npy", ".npz", ".mat", ".h5", ".raw", ".zraw")  # so not opened
_DICOM_PREAMBLE = 128
_SUFFIXES = tuple(FORMATS)
_NUMBER = re.compile(r"([0-9]+)")


@dataclass(frozen=True)
class Scan:
    """One image or volume: a file, or a folder that holds a DICOM series."""

    path: Path
    series: str | None = None  # "1", "2", ... where the folder holds several
    slices: int = field(default=0, compare=False)  # how many files a series has
    annotation: str | None = field(default=None, compare=False)  # "SEG" or "RTSTRUCT", where found in a folder
    uids: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # its series, or those it annotates


def suffix(path: Path) -> str:
    """The extension in lower case if it is a known one, else nothing."""
    return path.name[len(stem(path)) :].lower()


def stem(path: Path) -> str:
    """The name without a known extension.

    >>> stem(Path("a/brain.NII.gz")), stem(Path("1.2.840"))
    ('brain', '1.2.840')
    """
    return without_suffix(path.name)


def without_suffix(name: str) -> str:
    lower = name.lower()
    if not lower.endswith(_SUFFIXES):
        return name
    return name.rsplit(".", 2 if lower.endswith(".gz") else 1)[0]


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
    parts: list = _NUMBER.split(str(name).casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, str(name)


def list_scans(source: Path) -> list[Scan]:
    """Every image, volume and DICOM series in a folder and below it, or a file alone, in natural order."""
    return list_files(source)[0]


def list_files(source: Path) -> tuple[list[Scan], list[Path]]:
    """The scans, and all other files."""
    if not source.is_dir():
        return ([Scan(source)], []) if format_of(source) else ([], [source])
    others: list[Path] = []
    scans = sorted(_scans_below(source, frozenset(), others), key=lambda scan: natural_key(scan.path))
    return scans, sorted(others, key=natural_key)


def dicom_files(folder: Path) -> list[Path]:
    """With those named like them that are too short for a signature, as a broken copy leaves them."""
    kinds = {
        path: format_of(path) for path in (folder / entry.name for entry in _entries(folder) if not entry.is_dir())
    }
    files = [path for path, kind in kinds.items() if kind == "dicom"]
    names = {_without_numbers(path) for path in files}
    alike = (path for path, kind in kinds.items() if not kind and _without_numbers(path) in names and path.is_file())
    return sorted([*files, *(path for path in alike if path.stat().st_size < _DICOM_PREAMBLE + 4)], key=natural_key)


def _without_numbers(path: Path) -> str:
    return re.sub(r"[0-9]+", "0", path.name)


def _scans_below(folder: Path, above: frozenset[tuple[int, int]], others: list[Path]) -> Iterator[Scan]:
    status = folder.stat()
    if (identity := (status.st_dev, status.st_ino)) in above:  # a link back up the tree
        return
    has_dicom = False
    for entry in _entries(folder):
        path, name = folder / entry.name, entry.name.lower()
        if entry.is_dir():
            yield from _scans_below(path, above | {identity}, others)
        elif name.endswith(_NOT_DICOM):
            yield Scan(path)
        elif name.endswith(_NO_SCANS) or not format_of(path):
            others.append(path)
        else:
            has_dicom = True
    if has_dicom:
        yield from _dicom_scans(folder)


def _dicom_scans(folder: Path) -> Iterator[Scan]:
    from jaxseg.data.formats.dicom_headers import sort_out

    found = sort_out(dicom_files(folder))
    uids = {path: frozenset([uid]) for path, uid in found.uids.items() if uid}
    yield from (Scan(path, uids=uids.get(path, frozenset())) for path in found.alone + found.damaged)
    yield from (Scan(path, annotation=drawn.modality, uids=drawn.series) for path, drawn in found.annotations.items())
    for number, files in enumerate(found.series, 1):
        series = str(number) if len(found.series) > 1 else None
        yield Scan(folder, series, len(files), uids=uids.get(files[0], frozenset()))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Without what operating systems leave behind: .DS_Store, ._NAME, __MACOSX."""
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    except OSError as error:
        raise JaxsegError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from error
