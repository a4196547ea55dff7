"""Patients and classes, from the names of folders and files."""

import re
from collections import Counter
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePosixPath

from jaxseg.data.case import Record
from jaxseg.data.layouts.names import Name, parse
from jaxseg.data.layouts.places import plain_folders
from jaxseg.data.layouts.visits import MOST_CLASSES, are_visits
from jaxseg.data.listing import Listing, some
from jaxseg.errors import JaxsegError

_SAYS_PATIENT = re.compile(r"(patient|subject|case)(?![a-z]{2})|(p|pt|pat|sub)[\W_]?\d|sub-", re.IGNORECASE)
_SAYS_BATCH = re.compile(r"(.*[\W_])?(fold|subset|set|batch|part|data)[\W_]?\d{1,2}", re.IGNORECASE)
_CODE = re.compile(r"\d|^..?$")


def name_by_folder(
    records: list[Record], folders: list[tuple[str, ...]], *, masked: bool, one_each: bool = False
) -> tuple[list[Record], list[str]]:
    """Fill in classes and patients from the folders above each record, outermost first, with notes.

    With `one_each`, folders that hold a single case each are patients whatever their names.
    """
    notes: list[str] = []
    levels = list(zip_longest(*folders))
    choices = [[name for name in dict.fromkeys(names) if name] for names in levels]
    for depth, (names, distinct) in enumerate(zip(levels, choices, strict=True)):
        if len(distinct) == 1 and any(len(path) > depth + 1 for path in folders):
            continue  # a wrapper, such as an unpacked archive
        holds_patients = any(_hold_patients(distinct, inner) for inner in choices[depth + 1 :])
        own_folders = one_each and len(distinct) == len(records) > 2
        hold_visits = len(distinct) > 2 and any(map(are_visits, choices[depth + 1 : depth + 2]))
        if (
            own_folders
            or hold_visits
            or (not holds_patients and _are_patients(distinct, expect_classes=not masked and not notes))
        ):
            notes.append(f"Folders read as patients: {some(distinct)}.")
            return [replace(r, patient=name) for r, name in zip(records, names, strict=True)], notes
        if not notes:
            notes.append(f"Folders read as classes, not patients: {some(distinct, MOST_CLASSES)}.")
            records = [replace(r, label=name) for r, name in zip(records, names, strict=True)]
    return records, notes


def patients_by_folder(records: list[Record]) -> tuple[list[Record], list[str]]:
    """Fill in patients alone, where the folders clearly name them."""
    named, notes = name_by_folder(records, [plain_folders(record.name) for record in records], masked=False)
    records = [replace(record, patient=one.patient) for record, one in zip(records, named, strict=True)]
    return records, notes[-1:] if any(record.patient for record in records) else []


def telling_folders(folders: list[tuple[str, ...]], masks: list[Name | None]) -> list[tuple[str, ...]]:
    """Without those that only say where the images lie, such as CXR_png or volume_pt2, as the masks' paths show."""
    counts = Counter(folder for path in folders for folder in set(path))
    idle = {folder for folder, count in counts.items() if count == len(folders)}
    if len(counts) <= MOST_CLASSES and len(counts) < len(folders) / 2:
        numbers = {folder: set(parse(folder).ids) for folder in counts}
        for path, mask in zip(folders, masks, strict=True):
            idle.update(folder for folder in path if mask and not numbers[folder].issubset(mask.ids))
    idle |= {folder for folder in counts if _SAYS_BATCH.fullmatch(folder)}
    idle = {folder for folder in idle if not _SAYS_PATIENT.match(folder)}
    return [tuple(folder for folder in path if folder not in idle) for path in folders]


def _are_patients(names: list[str], *, expect_classes: bool) -> bool:
    """Classes are a few words, patients are many or coded. Without masks, grade1 and grade2 are classes."""
    many, coded = len(names) > MOST_CLASSES, all(map(_CODE.search, names))
    return all(map(_SAYS_PATIENT.match, names)) or (many and coded if expect_classes else many or coded)


def _hold_patients(outer: list[str], inner: list[str]) -> bool:
    """Whether a few folders, such as visit1 and visit2, only sort a larger number of patients."""
    says_outer, says_inner = (all(map(_SAYS_PATIENT.match, names)) for names in (outer, inner))
    few = len(outer) <= MOST_CLASSES or all(name.startswith("sub-") for name in inner)  # which BIDS reserves
    return says_inner and not says_outer and len(outer) < len(inner) and few


def name_by_pattern(listing: Listing, pattern: str) -> Listing:
    """Take each patient from the first group of a regular expression, or its whole match.

    It searches the file name, or the whole relative path if it holds a slash.
    """
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise JaxsegError(f"--patient-pattern {pattern!r} is not a regular expression: {error}.") from error
    records, problems = [], []
    for record in listing.records:
        match = search(record.name if "/" in pattern else PurePosixPath(record.name).name)
        if match and (patient := match[min(1, match.re.groups)]):
            records.append(replace(record, patient=patient))
        else:
            problems.append(f"{record.name} does not match --patient-pattern '{pattern}'. Change either.")
    note = f"Patients are named by --patient-pattern alone: {some(sorted({str(r.patient) for r in records}))}."
    return replace(listing, records=records, problems=listing.problems + problems, notes=[*listing.notes, note])
