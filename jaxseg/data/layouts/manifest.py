"""A CSV table of cases, as a script or a spreadsheet saves it."""

import csv
import difflib
import io
import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.layouts.patients import patients_by_folder
from jaxseg.data.listing import PART_SPELLINGS, PARTS, Listing, series_suffix, some
from jaxseg.errors import JaxsegError, refuse

_OPTIONAL = ("mask", "patient", "split", "label", "series")
_MAY_BE_BLANK = ("label", "series")
_ALIASES = {
    **dict.fromkeys(("patient_id", "patientid", "subject", "subject_id"), "patient"),
    "mask_path": "mask",
    "class": "label",
}


def read_manifest(path: Path, *, masks: bool | None) -> Listing:
    """List a manifest's cases. `masks` requires masks (True), ignores them (False) or takes any there are."""
    header, rows = _table(path)
    if not rows:
        raise JaxsegError(f"{path} lists no images. Add a row for each case.")
    channels = [column for column in header if _is_image(column)]
    if masks and "mask" not in header:
        raise JaxsegError(f"{path} has no mask column, only {', '.join(header)}. Add one to segment.")
    used = channels + [name for name in _OPTIONAL if name in header and (name, masks) != ("mask", False)]

    records, problems = [], []
    spellings: dict[str, str] = {}  # P1 and p1 are one patient
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        if patient := row.get("patient"):
            row["patient"] = spellings.setdefault(patient.casefold(), patient)
        if any(cells[len(header) :]):
            problems.append(f"{path}, line {line} has more cells than the header. Quote names with commas.")
        elif blank := [column for column in used if not row.get(column) and column not in _MAY_BE_BLANK]:
            problems.append(f"{path}, line {line} has no {' or '.join(blank)}. Fill it in or remove the row.")
        elif "split" in row and row["split"].lower() not in PART_SPELLINGS:
            problems.append(f"{path}, line {line} has split {row['split']!r}. Use {', '.join(PARTS)}.")
        else:
            record = _record(path.parent, {column: row.get(column, "") for column in used}, channels)
            missing = [file for file in (*record.images, *(mask.path for mask in record.masks)) if not file.exists()]
            problems += [f"{path}, line {line}: {file} does not exist. Correct the path." for file in missing]
            records += [] if missing else [record]

    records = _named(records, path.parent)
    repeated = [name for name, count in Counter(record.name for record in records).items() if count > 1]
    problems += [f"{path} lists {name} more than once. Keep one row." for name in repeated]
    unused = [column for column in header if column and column not in (*channels, *_OPTIONAL)]
    notes = [f"Columns of {path.name} that are not used: {some(unused, 8)}."] if unused else []
    if "patient" not in header:
        records, naming = patients_by_folder(records)
        notes += naming
    return Listing(records, problems, notes)


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, which is the first row with an image column, and the filled rows below it by line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t"]
    except (OSError, UnicodeError, csv.Error) as error:
        raise JaxsegError(f"{path} cannot be read ({error}). Save it as CSV UTF-8.") from error
    for index, rows in enumerate(zip(*tables, strict=False)):
        cells, table = max(zip(rows, tables, strict=True), key=lambda pair: len(pair[0]))
        header = [_column(cell) for cell in cells]
        if any(map(_is_image, header)):
            _check_header(path, header)
            below = enumerate(([cell.strip() for cell in row] for row in table[index + 1 :]), index + 2)
            return header, [(line, row) for line, row in below if any(row)]
    raise JaxsegError(f"{path} has no image column. Start it with a header such as image,mask,patient.")


def _column(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().lower())
    return _ALIASES.get(name, name)


def _is_image(column: str) -> bool:
    return column != "image_id" and bool(re.fullmatch(r"image(_\w+)?", column))


def _check_header(path: Path, header: list[str]) -> None:
    # A misspelt patient or split column would otherwise be dropped, and the split would leak.
    absent = [name for name in _OPTIONAL if name not in header]
    refuse(
        f"{path} has a column {column!r}. Did you mean {nearest!r}? Rename it."
        for column in header
        for nearest in difflib.get_close_matches(column, absent, n=1, cutoff=0.8)
    )
    refuse(
        f"{path} has {count} {column} columns. Keep one."
        for column, count in Counter(header).items()
        if count > 1 and (_is_image(column) or column in _OPTIONAL)
    )


def _record(folder: Path, row: dict[str, str], channels: list[str]) -> Record:
    def locate(column: str) -> Path:
        return folder / row[column].replace("\\", "/")

    return Record(
        name="",
        images=tuple(map(locate, channels)),
        masks=(MaskFile(locate("mask")),) if "mask" in row else (),
        patient=row.get("patient"),
        split=PART_SPELLINGS.get(row.get("split", "").lower()),
        label=row.get("label") or None,
        series=(row.get("series") or None) if locate(channels[0]).is_dir() else None,
    )


def _named(records: list[Record], folder: Path) -> list[Record]:
    """Name cases from a folder that holds them all, so that no name leads out of an output folder."""
    # Links are not followed: a linked file keeps the name that the manifest gives it.
    paths = [folder, *(record.images[0] for record in records)]
    home, *firsts = (Path(os.path.normpath(path.absolute())) for path in paths)
    root = os.path.commonpath([home, *(first.parent for first in firsts)])
    return [
        replace(record, name=first.relative_to(root).as_posix() + series_suffix(record.series))
        for record, first in zip(records, firsts, strict=True)
    ]
