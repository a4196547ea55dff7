"""What a source says it holds, before any image is read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from jaxseg.data.case import Record

MOST_NAMED = 20  # files in one message
PARTS = ("train", "val", "test")
PART_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class LeakNote(str):
    """A note on why scores may be too good, which a report shows beside them."""


@dataclass(frozen=True)
class Listing:
    records: list[Record]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    label_names: dict[int, str] = field(default_factory=dict)  # by mask value
    ignore_label: int | None = None
    modality: str | None = None  # where the source declares it and the files cannot
    unlabelled: list[Record] = field(default_factory=list)  # scans that were left aside for having no mask
    sorted_channels: tuple[str, ...] = ()  # those of a folder, whose order nobody chose
    description: Path | None = None  # the dataset.json that was applied


def some(names: list[str], shown: int = 3) -> str:
    """The first few names, for a message.

    >>> some(list("abcde"))
    'a, b, c and 2 more'
    """
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")


def by_cause(faults: Iterable[tuple[str, str, str]]) -> list[str]:
    """One message for each cause, from each fault's cause, subject and message.

    >>> by_cause([("empty", "a", "a is empty."), ("empty", "b", "b is empty.")])
    ['a is empty. The same holds for b.']
    """
    groups = defaultdict(list)
    for cause, subject, message in faults:
        groups[re.sub(r"[0-9]+", "", cause)].append((subject, message))
    return [
        message + (f" The same holds for {some([subject for subject, _ in others], MOST_NAMED)}." if others else "")
        for (_, message), *others in groups.values()
    ]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def series_suffix(series: str | None) -> str:
    """What makes a case's name unique where one folder holds several DICOM series."""
    return f"_series{series}" if series else ""
