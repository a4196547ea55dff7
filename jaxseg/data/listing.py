"""What a source says it holds, before any image is read."""

from dataclasses import dataclass, field

from jaxseg.data.case import Record

PARTS = ("train", "val", "test")
PART_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Listing:
    records: list[Record]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    label_names: dict[int, str] = field(default_factory=dict)  # by mask value
    ignore_label: int | None = None
    modality: str | None = None  # where the source declares it and the files cannot


def some(names: list[str], shown: int = 3) -> str:
    """The first few names, for a message.

    >>> some(list("abcde"))
    'a, b, c and 2 more'
    """
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def series_suffix(series: str | None) -> str:
    """What makes a case's name unique where one folder holds several DICOM series."""
    return f"_series{series}" if series else ""
