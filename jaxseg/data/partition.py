"""Putting every case in train, val or test, so that no patient and no image is in two of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from jaxseg.data.case import Record
from jaxseg.data.layouts.visits import copied_from
from jaxseg.data.listing import PARTS, LeakNote, by_cause, counted, some
from jaxseg.data.split import draw_split
from jaxseg.errors import JaxsegError

GROUP_PREFIX = "content group "
FEW_PATIENTS = 5  # the default model trains on all of so few: each adds much, and one held out would say little
_ALLOW = "or pass --allow-leaks"
_MOVE = f"Move them to one part, {_ALLOW}."


def partition(
    records: Sequence[Record], digests: Sequence[str | None], *, seed: int, allow_leaks: bool, few: int = 0
) -> tuple[list[Record], list[str]]:
    """Keep the split that the records carry and draw what it lacks. Every record needs its patient.

    Of `few` patients or fewer, none is held out.
    """
    supplied = {record.split for record in records} - {None}
    if supplied and "train" not in supplied:
        raise JaxsegError(f"The split has only {some(sorted(map(str, supplied)))} cases. Add some to train.")
    notes = ["The split is the one supplied."] if supplied else []
    if "val" in supplied:
        return list(records), notes

    held_out = ("val",) if supplied else ("val", "test")
    free = [index for index, record in enumerate(records) if record.split != "test"]
    groups = linked([records[index].patient for index in free], [digests[index] for index in free])
    unit = "group" if all(map(is_grouped, records)) else "patient"
    if len(set(groups)) <= few and not (allow_leaks and len(free) > len(held_out)):
        notes.append(f"With only {counted(len(set(groups)), unit)} to learn from, none is held out for validation.")
        return [replace(record, split=record.split or "train") for record in records], notes
    if leaky := len(set(groups)) <= len(held_out):
        if not allow_leaks or len(free) <= len(held_out):
            raise _too_few([records[index] for index in free], len(set(groups)), len(held_out) + 1)
        groups, unit = list(free), "image, so scores are optimistic: there are too few patients"
    labels = [records[index].label for index in free]
    parts = dict(zip(free, draw_split(groups, labels, seed=seed, held_out=held_out), strict=True))
    how = "Validation is taken from training" if supplied else "The split is drawn 80:10:10"
    note = f"{how} with seed {seed}, {'within each class and ' if any(labels) else ''}by {unit}."
    notes.append(LeakNote(note) if leaky else note)
    return [replace(record, split=parts.get(index, "test")) for index, record in enumerate(records)], notes


def unplaced(records: Sequence[Record]) -> list[str]:
    """The cases left out of a supplied split, which must cover every case or none."""
    supplied = any(record.split is not None for record in records)
    fault = f"is in no part of the split. Put it in one of {', '.join(PARTS)}, or remove it."
    outside = [record.name for record in records if supplied and record.split not in PARTS]
    return by_cause((fault, name, f"{name} {fault}") for name in outside)


def leaks(records: Sequence[Record], digests: Sequence[str | None]) -> list[str]:
    """The patients and identical images that a supplied split has in several parts."""
    # Groups by content are too loose to overrule the user.
    patients = [None if is_grouped(record) else record.patient for record in records]
    faults = [
        ("patient", str(cases[0].patient), f"Patient {cases[0].patient} is in {_where(cases)}. {_MOVE}")
        for cases in straddling(records, patients)
    ]
    faults += [
        ("image", cases[-1].name, f"The same image is in {_where(cases)}. Remove one, {_ALLOW}.")
        for cases in straddling(records, digests)
    ]
    faults += [
        ("copy", cases[-1].name, f"Augmented copies of one image are in {_where(cases)}. {_MOVE}")
        for cases in straddling(records, copied_from(records))
        if is_grouped(cases[0])
    ]
    return by_cause(faults)


def straddling(records: Sequence[Record], keys: Sequence[Hashable]) -> Iterator[list[Record]]:
    """For each key other than None that lies in several parts, one of its cases from each."""
    parts: dict[Hashable, dict[str | None, Record]] = defaultdict(dict)
    for record, key in zip(records, keys, strict=True):
        parts[key].setdefault(record.split, record)
    return (list(cases.values()) for key, cases in parts.items() if key is not None and len(cases) > 1)


def missing_classes(records: Sequence[Record]) -> list[str]:
    """A note for each part that lacks a class, which then cannot be learnt or scored."""
    counts = Counter((record.split, record.label) for record in records if record.label)
    names = sorted({label for _, label in counts})
    return [
        f"The {part} part has no case of {some(absent)}."
        for part in PARTS
        if 0 < len(absent := [name for name in names if not counts[part, name]]) < len(names)
    ]


def is_grouped(record: Record) -> bool:
    return str(record.patient).startswith(GROUP_PREFIX)


def _where(cases: list[Record]) -> str:
    return " and ".join(f"{case.split} ({case.name})" for case in cases)


def linked(patients: Sequence[Hashable], digests: Sequence[str | None]) -> list[Hashable]:
    """Patients, with those who share an image counted as one."""
    owners: dict[str, Hashable] = {}
    pairs = zip(patients, digests, strict=True)
    links = [(one, owners[digest]) for one, digest in pairs if digest and owners.setdefault(digest, one) != one]
    if not links:
        return list(patients)
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(patients)
    for link in links:
        groups.merge(*link)
    return [groups[patient] for patient in patients]


def _too_few(records: list[Record], found: int, needed: int) -> JaxsegError:
    names = some(list(dict.fromkeys(str(record.patient) for record in records)))
    by_image = f", {_ALLOW} to split by image" if len(records) >= needed else ""
    return JaxsegError(
        f"Found {counted(found, 'distinct patient')} ({names}), and a split needs at least {needed}. "
        f"Add data{', give train and val parts in a manifest' * (found > 1)}{by_image}."
    )
