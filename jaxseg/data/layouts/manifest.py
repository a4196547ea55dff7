"""A CSV table of cases."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.label_values import COLOUR
from jaxseg.data.layouts.patients import patients_by_folder
from jaxseg.data.layouts.table import FURTHER, OPTIONAL, Table, read_table
from jaxseg.data.layouts.unread import unreadable
from jaxseg.data.layouts.visits import name_by_visit
from jaxseg.data.listing import PART_SPELLINGS, PARTS, Listing, by_cause, series_suffix, some
from jaxseg.errors import JaxsegError

UNLABELLED = "unlabelled"  # in place of a mask
SEVERAL = "|"  # between the files of one cell
_NAMED_VALUE = re.compile(r"(-?[0-9]+|#[0-9a-fA-F]{6})\s*=\s*(.+?)[\s,;|]*(?=(?<=[\s,;|])(?:-?[0-9]+|#\w{6})\s*=|$)")


def manifest_of(path: Path) -> Path | None:
    """The path itself, or the manifest.csv in a folder."""
    if path.is_dir():
        return next((path / name for name in os.listdir(path) if name.lower() == "manifest.csv"), None)  # noqa: PTH208
    return path if path.suffix.lower() in (".csv", ".tsv", ".txt") else None


def read_manifest(path: Path, *, masks: bool | None) -> Listing:
    """List a manifest's cases. `masks` requires masks (True), ignores them (False) or takes any there are."""
    table = read_table(path)
    header = table.header
    if not table.rows:
        raise JaxsegError(f"{path} lists no images. Add a row for each case.")
    if masks and "mask" not in header and not table.structures:
        raise JaxsegError(f"{path} has no mask column, only {', '.join(header)}. Add one to segment.")
    labels: dict[str, str | None] = {"mask": None} if "mask" in header else {**table.structures}
    labels = {} if masks is False else labels

    records, faults, rows = [], [], []
    spellings: dict[str, str] = {}  # P1 and p1 are one patient
    for line, cells in table.rows:
        row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        if patient := row.get("patient"):
            row["patient"] = spellings.setdefault(patient.casefold(), patient)
        fault = "has more cells than the header. Quote names with commas." if any(cells[len(header) :]) else None
        if fault := fault or _fault(row, table, masks):
            faults.append((fault.partition("'")[0], f"line {line}", f"{path}, line {line} {fault}"))
            continue
        record = _record(path.parent, row, table.channels, labels)
        if absent := list(_file_faults(record, f"{path}, line {line}")):
            faults += [(cause, f"line {line} ({file.name})", message) for cause, file, message in absent]
        else:
            records.append(record)
            rows.append(row)

    records = _named(records, path.parent)
    repeated = [name for name, count in Counter(record.name for record in records).items() if count > 1]
    faults += [("twice", name, f"{path} lists {name} more than once. Keep one row.") for name in repeated]
    known = (*table.channels, *table.structures, *OPTIONAL, *FURTHER)
    unused = [column for column in header if column and column not in known]
    notes = [f"Columns of {path.name} that are not used: {some(unused, 8)}."] if unused else []
    unlabelled = [record for record in records if labels and not record.masks]
    if unlabelled:
        records = [record for record in records if record.masks]
        notes.append(f"Left aside for having no mask: {some([record.name for record in unlabelled])}.")
    if "patient" not in header:
        records, by_folder = patients_by_folder(records)
        records, by_visit = name_by_visit(records)
        notes += by_folder + by_visit
    if not records and not faults:
        raise JaxsegError(f"{path} gives no case a mask. Fill in the mask of at least one.")
    description = next((_locate(path.parent, row["dataset_json"]) for row in rows if row.get("dataset_json")), None)
    names = _label_names(path, [row.get("label_names", "") for row in rows])
    return Listing(records, by_cause(faults), notes, label_names=names, unlabelled=unlabelled, description=description)


def _fault(row: dict[str, str], table: Table, masks: bool | None) -> str | None:
    if table.structures:
        unlabelled = not any(row[column] for column in table.structures)
    else:
        unlabelled = row.get("mask", "").lower() == UNLABELLED
    needed = [] if unlabelled else ["patient", "split"] if masks is False else ["mask", "patient", "split"]
    if blank := [column for column in (*table.channels, *needed) if column in row and not row[column]]:
        other = f", write {UNLABELLED} there," if blank == ["mask"] else ""
        return f"has no {' or '.join(blank)}. Fill it in{other} or remove the row."
    if row.get("split") and row["split"].lower() not in PART_SPELLINGS:
        return f"has split {row['split']!r}. Use {', '.join(PARTS)}."
    name = PureWindowsPath(row.get("case_name", ""))  # it becomes a path below --out
    if row.get("case_name") and (name.anchor or ".." in name.parts or not name.name):
        return f"has case_name {row['case_name']!r}, which is no path within a folder. Give one such as p1/scan.nii.gz."
    return None


def _locate(folder: Path, cell: str) -> Path:
    return folder / cell.strip().replace("\\", "/")


def _record(folder: Path, row: dict[str, str], channels: list[str], labels: dict) -> Record:
    masks = []
    for column, label in labels.items():
        cell = "" if row[column].lower() == UNLABELLED else row[column]
        several = SEVERAL in cell and not os.path.exists(_locate(folder, cell))  # noqa: PTH110, which fails on long names
        files = cell.split(SEVERAL) if several else [cell]
        masks += [MaskFile(_locate(folder, file), label) for file in files if file.strip()]
    images = tuple(_locate(folder, row[column]) for column in channels)
    return Record(
        name=PurePosixPath(row["case_name"].replace("\\", "/")).as_posix() if row.get("case_name") else "",
        images=images,
        masks=tuple(masks),
        patient=row.get("patient") or None,
        split=PART_SPELLINGS.get(row.get("split", "").lower()),
        label=row.get("label") or None,
        series=row["series"] if row.get("series") and images[0].is_dir() else None,
    )


def _file_faults(record: Record, where: str) -> Iterator[tuple[str, Path, str]]:
    for file in (*record.images, *(mask.path for mask in record.masks)):
        if not file.exists():
            yield "absent", file, f"{where}: {file} does not exist. Correct the path."
        elif message := unreadable(file):
            yield file.suffix, file, f"{where}: {message}"


def _named(records: list[Record], folder: Path) -> list[Record]:
    """Name cases from a folder that holds them all, so that no name leads out of an output folder."""
    # Links are not followed: a linked file keeps the name that the manifest gives it.
    home, *firsts = (os.path.abspath(path) for path in (folder, *(record.images[0] for record in records)))  # noqa: PTH100
    root = os.path.commonpath([home, *{first.rpartition(os.sep)[0] or os.sep for first in firsts}])
    names = (first.removeprefix(root).lstrip(os.sep).replace(os.sep, "/") or "." for first in firsts)
    return [
        replace(record, name=record.name or name + series_suffix(record.series))
        for record, name in zip(records, names, strict=True)
    ]


def _label_names(path: Path, cells: list[str]) -> dict[int, str]:
    """
    >>> _label_names(Path(), ["1=liver 2=left kidney", "", "1 = liver; 3=spleen"])
    {1: 'liver', 2: 'left kidney', 3: 'spleen'}
    """
    names: dict[int, str] = {}
    for cell in dict.fromkeys(filter(None, cells)):
        if not _NAMED_VALUE.match(cell):
            raise JaxsegError(f"{path} has label_names {cell!r}. Write them as 1=liver 2=tumour.")
        for text, name in _NAMED_VALUE.findall(cell):
            value = COLOUR | int(text[1:], 16) if text.startswith("#") else int(text)
            if names.setdefault(value, name) != name:
                raise JaxsegError(f"{path} calls label {text} both {names[value]} and {name}. Keep one name.")
    return names
