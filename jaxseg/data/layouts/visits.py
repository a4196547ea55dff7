"""Cases that belong to one person although their names or folders differ: visits, frames, sides and copies."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jaxseg.data.case import Record
from jaxseg.data.layouts.places import plain_folders
from jaxseg.data.listing import series_suffix, some
from jaxseg.data.scans import FORMATS, suffix, without_suffix

_VISIT = "frame|slice|visit|ses|session|time|timepoint|tp|phase|week|day|month|study|series|tile|patch"
_SIDE = "ed|es|l|r|left|right|od|os|[lr]?cc|[lr]?mlo|ap|pa|lat|pre|post|baseline|followup"
# The first group of each is the person.
_OWNERS = [
    re.compile(r"(.*?(?<![a-z0-9])(?:patient|subject|case|sub|pat|pt|p)[\W_]?[0-9]+)", re.IGNORECASE),
    re.compile(rf"(.*?[0-9].*?)[\W_]*(?<![a-z])(?:{_VISIT})[\W_]?[0-9]", re.IGNORECASE),
    re.compile(rf"(.*[0-9])[\W_]*(?:{_SIDE})(?:[\W_](?:{_SIDE}))?$", re.IGNORECASE),
]
_TWO_NUMBERS = re.compile(r"(.*[0-9])[\W_]+([a-z]{0,2}[0-9]+)[^0-9]*$", re.IGNORECASE)
_ONE_NUMBER = re.compile(r"([^0-9]*[0-9]+)[\W_][^0-9]*$")
_VISIT_FOLDER = re.compile(
    rf"(?:{_VISIT})[\W_]?[0-9]+|{_SIDE}|follow.up|[12][0-9]{{3}}-?[01][0-9]-?[0-3][0-9]", re.IGNORECASE
)
_LEAST_PATIENTS = 3
MOST_CLASSES = 10  # more names than this are taken for patients
_CHANGE = (
    r"(?:aug|augmented|[hv]?flip|flip(?:ped|[hv]|lr|ud)|rot|rotated?|mirror(?:ed)?|copy"
    r"|bright(?:ness)?|blur(?:red)?|nois[ey]|gamma|elastic|zoom(?:ed)?|shift(?:ed)?|shear(?:ed)?)"
)
_COPY_FOLDER = re.compile(rf"{_CHANGE}|augmentations?|orig(?:inal)?s?", re.IGNORECASE)
_COPY_MARKS = re.compile(
    rf"(?:_[a-z]{{3,4}})?\.rf\.[0-9a-z]{{16,}}|[\W_]+{_CHANGE}(?:[\W_]?[0-9]+)?(?![a-z0-9])|^{_CHANGE}[0-9]*[\W_]",
    re.IGNORECASE,
)


def name_by_visit(records: list[Record]) -> tuple[list[Record], list[str]]:
    """Join the cases, or the patients' folders, whose names differ only after the person."""
    names = [record.patient or _file_stem(record) for record in records]
    distinct = list(dict.fromkeys(names))
    readings = [_owners(distinct, pattern) for pattern in _OWNERS]
    if all(record.patient or _is_volume(record) for record in records):
        readings += [_by_last_number(distinct), _owners(distinct, _ONE_NUMBER)]
    elif (slices := _owners(distinct, _TWO_NUMBERS)) and len(people := set(slices.values())) > MOST_CLASSES:
        parts = {(slices[name], record.split) for record, name in zip(records, names, strict=True)}
        readings += [slices] if len(parts) == len(people) else []  # else each part may be numbered anew
    for owners in readings:
        if _LEAST_PATIENTS <= len(set(owners.values())) < len(owners):
            counts = Counter(owners.values())
            example = counts.most_common(1)[0][0]
            visits = some([name for name, owner in owners.items() if owner == example])
            note = f"Names give {len(counts)} patients: {example} has {visits}. --patient-pattern overrules this."
            return [replace(record, patient=owners[name]) for record, name in zip(records, names, strict=True)], [note]
    return records, []


def are_visits(folders: list[str]) -> bool:
    """Such as visit1 and visit2, baseline and followup, or dates."""
    return bool(folders) and all(map(_VISIT_FOLDER.fullmatch, folders))


def _owners(names: list[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """Nothing unless every name fits."""
    owners = {}
    for name in names:
        if not (match := pattern.match(name)):
            return {}
        owners[name] = match[1]
    return owners


def _by_last_number(names: list[str]) -> dict[str, str]:
    """A last number with fewer values than the one before it is a time point, as in 00005-001."""
    owners = _owners(names, _TWO_NUMBERS)
    last = {name.removeprefix(owner) for name, owner in owners.items()}
    return owners if len(last) < len(set(owners.values())) else {}


def _file_stem(record: Record) -> str:
    return without_suffix(record.name.removesuffix(series_suffix(record.series))).rpartition("/")[2]


def _is_volume(record: Record) -> bool:
    return FORMATS.get(suffix(record.images[0]), "itk") in ("nifti", "itk")


def with_copies_joined(records: list[Record]) -> tuple[list[Record], list[str]]:
    """Make one patient, or one group, of those who have copies of an image."""
    sources = copied_from(records)
    owners: dict[str, str | None] = {}
    links = [
        (record.patient, owners[source])
        for record, source in zip(records, sources, strict=True)
        if source and owners.setdefault(source, record.patient) != record.patient
    ]
    if not links:
        return records, []
    from scipy.cluster.hierarchy import DisjointSet

    patients = DisjointSet(record.patient for record in records)
    for link in links:
        patients.merge(*link)
    note = f"Augmented copies stay in one part with the others of their source: {some(list(owners))}."
    return [replace(record, patient=patients[record.patient]) for record in records], [note]


def copied_from(records: Sequence[Record]) -> list[str | None]:
    """The source's name, for each augmented copy and for the original. None for a case that is neither.

    >>> copied_from([Record(name, ()) for name in ("train/a_aug1.png", "test/a.png", "test/b.png")])
    ['a', 'a', None]
    """
    sources, marked = [], []
    for record in records:
        source, marks = _COPY_MARKS.subn("", _file_stem(record))
        folders = plain_folders(record.name)
        sources.append("/".join((*(folder for folder in folders if not _COPY_FOLDER.fullmatch(folder)), source)))
        marked.append(marks > 0 or any(re.fullmatch(_CHANGE, folder.lower()) for folder in folders))
    originals = Counter(source for source, copy in zip(sources, marked, strict=True) if not copy)
    # Several originals of one name are numbered anew in each part, and are not one image.
    copied = {source for source, copy in zip(sources, marked, strict=True) if copy and originals[source] < 2}
    return [source if source in copied else None for source in sources]
