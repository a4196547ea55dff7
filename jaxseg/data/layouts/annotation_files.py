"""Finding the annotations that are text among a folder's other files: COCO, LabelMe and YOLO."""

import re
from collections import defaultdict
from pathlib import Path

from jaxseg.data.annotations import documents, yolo
from jaxseg.data.layouts.places import Place, place
from jaxseg.data.scans import Scan, list_files
from jaxseg.errors import JaxsegError

_DIGITS = re.compile(r"[0-9]+")


def list_places(source: Path) -> tuple[list[Place], list[Path]]:
    """The scans and annotations in a folder, or a file alone, and the files that are neither."""
    scans, others = list_files(source)
    places = [place(scan, source) for scan in scans]
    texts = [file for file in others if file.name.lower().endswith((".json", ".txt"))]
    if not places or not texts:
        return places, others
    stems = {one.bare.rpartition("/")[2] for one in places}
    kinds = defaultdict(list)
    for file in texts:
        folder, _, name = file.as_posix().rpartition("/")
        stem, _, suffix = name.rpartition(".")
        kinds[_DIGITS.sub("0", folder), None if stem in stems else _DIGITS.sub("0", stem), suffix].append(file)
    formats = {kind: _format(files, beside_images=kind[1] is None) for kind, files in kinds.items()}
    if "YOLO" in formats.values():  # a part of the split may have no objects at all
        formats |= {kind: "YOLO" for kind, files in kinds.items() if kind[1:] == (None, "txt") and _all_empty(files)}
    found = {file: format for kind, format in formats.items() if format for file in kinds[kind]}
    places += [place(Scan(file), source, format) for file, format in found.items()]
    return places, [file for file in others if file not in found]


def described_images(path: Path) -> list[str]:
    """The images of a COCO file, as it names them."""
    document = documents.load(path)
    return list(document.by_file_name) if isinstance(document, documents.Coco) else []


def _format(files: list[Path], *, beside_images: bool) -> str | None:
    """By the first of these like-named files that has any content."""
    sample = next((file for file in files if file.is_file() and file.stat().st_size > 2), None)
    try:
        if sample and sample.suffix.lower() == ".txt":
            return "YOLO" if yolo.is_labels(sample) else None
        document = documents.load(sample) if sample else None
    except JaxsegError:
        return "LabelMe" if beside_images else None  # reading its case says what is wrong with it
    return "COCO" if isinstance(document, documents.Coco) else "LabelMe" if document else None


def _all_empty(files: list[Path]) -> bool:
    return all(file.is_file() and file.stat().st_size <= 2 for file in files)
