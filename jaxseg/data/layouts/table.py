"""The header and rows of a manifest, as a script or a spreadsheet saves it."""

import csv
import difflib
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jaxseg.errors import JaxsegError, refuse

OPTIONAL = ("mask", "patient", "split", "label", "series")
FURTHER = ("case_name", "label_names", "dataset_json")
_ALIASES = {
    **dict.fromkeys(("patient_id", "patientid", "subject", "subject_id"), "patient"),
    "mask_path": "mask",
    "class": "label",
}
_ESCAPE = re.compile(r"^'(?=[-=+@'])")  # what keeps a spreadsheet from running a cell


@dataclass(frozen=True)
class Table:
    header: list[str]  # in lower case, with aliases resolved
    structures: dict[str, str]  # each mask_NAME column, and its NAME as it is spelt
    rows: list[tuple[int, list[str]]]  # the filled ones, by line

    @property
    def channels(self) -> list[str]:
        return [column for column in self.header if _is_image(column)]


def read_table(path: Path) -> Table:
    """The header is the first row with an image column."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t"]
    except (OSError, UnicodeError, csv.Error) as error:
        raise JaxsegError(f"{path} cannot be read ({error}). Save it as CSV UTF-8.") from error
    for index, rows in enumerate(zip(*tables, strict=False)):
        cells, table = max(zip(rows, tables, strict=True), key=lambda pair: len(pair[0]))
        header = [_column(cell) for cell in cells]
        if any(map(_is_image, header)):
            spelt = {column: cell.strip()[5:].strip() for column, cell in zip(header, cells, strict=True)}
            structures = {} if "mask" in header else {c: name for c, name in spelt.items() if _is_structure(c)}
            _check_header(path, header, structures)
            below = enumerate(
                ([_ESCAPE.sub("", cell.strip()) for cell in row] for row in table[index + 1 :]), index + 2
            )
            return Table(header, structures, [(line, row) for line, row in below if any(row)])
    raise JaxsegError(f"{path} has no image column. Start it with a header such as image,mask,patient.")


def _column(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().lower())
    return _ALIASES.get(name, name)


def _is_image(column: str) -> bool:
    return column != "image_id" and bool(re.fullmatch(r"image(_\w+)?", column))


def _is_structure(column: str) -> bool:
    return column.startswith("mask_") and column not in ("mask_", "mask_id")


def _check_header(path: Path, header: list[str], structures: dict[str, str]) -> None:
    # A misspelt patient or split column would otherwise be dropped, and the split would leak.
    absent = [name for name in OPTIONAL if name not in header]
    refuse(
        f"{path} has a column {column!r}. Did you mean {nearest!r}? Rename it."
        for column in header
        if column not in structures
        for nearest in difflib.get_close_matches(column, absent, n=1, cutoff=0.8)
    )
    refuse(
        f"{path} has {count} {column} columns. Keep one."
        for column, count in Counter(header).items()
        if count > 1 and (_is_image(column) or column in (*OPTIONAL, *FURTHER, *structures))
    )
