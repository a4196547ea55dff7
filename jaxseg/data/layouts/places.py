"""What each file's path says about it: image or mask, part of the split, channel, case."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from jaxseg.data.case import Record
from jaxseg.data.listing import PART_SPELLINGS, series_suffix
from jaxseg.data.scans import Scan, dicom_files, list_scans, stem

_ROLE_FOLDER = re.compile(r"(?:(?P<image>images?|imgs?)|masks?|labels?)(?P<decathlon>tr|ts)?", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"_mask$", re.IGNORECASE)
_CHANNEL_SUFFIX = re.compile(r"_(\d{4})$")


@dataclass(frozen=True)
class Place:
    scan: Scan
    name: str  # relative to the data folder
    stem: str  # without _mask or a channel suffix
    folders: tuple[str, ...]
    split: str | None
    is_mask: bool
    in_images: bool  # below a folder such as images/
    channel: int | None = None

    @property
    def key(self) -> tuple[str | None, tuple[str, ...], str]:
        """Equal for the files of one case."""
        return self.split, self.folders, self.stem

    @property
    def in_decathlon(self) -> bool:
        return self.scan.path.absolute().parent.name.lower() in ("imagestr", "imagests")


def list_places(source: Path) -> list[Place]:
    """Every scan in a folder, or a file alone, in natural order."""
    places = [_place(scan, source) for scan in list_scans(source)]
    truths = {place.key for place in places if place.is_mask}
    return list(dict.fromkeys(one for place in places for one in _as_masked(place, source, truths)))


def _as_masked(place: Place, source: Path, truths: set[tuple]) -> list[Place]:
    """A DICOM series whose files have a mask each is that many 2D images."""
    if not truths or place.key in truths or not place.scan.path.is_dir():
        return [place]
    slices = [_place(Scan(file), source) for file in dicom_files(place.scan.path)]
    return slices if any(one.key in truths for one in slices) else [place]


def plain_folders(name: str) -> tuple[str, ...]:
    """The folders of a path that name neither a role nor a part of the split.

    >>> plain_folders("train/images/p1/a.png")
    ('p1',)
    """
    folders = name.split("/")[:-1]
    return tuple(one for one in folders if not _ROLE_FOLDER.fullmatch(one) and one.lower() not in PART_SPELLINGS)


def _place(scan: Scan, source: Path) -> Place:
    relative = scan.path.relative_to(source) if scan.path != source else Path(source.name or Path.cwd().name)
    split, role = None, None
    for folder in relative.parent.parts:
        if match := _ROLE_FOLDER.fullmatch(folder):
            role = "image" if match["image"] else "mask"
            split = "test" if (match["decathlon"] or "").lower() == "ts" else split
        elif folder.lower() in PART_SPELLINGS:
            split = PART_SPELLINGS[folder.lower()]
    name = relative.as_posix() + series_suffix(scan.series)
    bare, suffixed = _MASK_SUFFIX.subn("", stem(Path(name)))
    return Place(scan, name, bare, plain_folders(name), split, bool(suffixed) or role == "mask", role == "image")


def with_channels(places: list[Place], truths: Container[tuple]) -> list[Place]:
    """Read _0000, _0001 as channels of one case, if all these files are numbered so and no mask is."""
    matches = [match for place in places if place.key not in truths and (match := _CHANNEL_SUFFIX.search(place.stem))]
    if len(matches) < len(places) or all(int(match[1]) for match in matches):
        return places
    return [
        replace(
            place,
            name="".join(place.name.rsplit(match[0], 1)),
            stem=place.stem[: match.start()],
            channel=int(match[1]),
        )
        for place, match in zip(places, matches, strict=True)
    ]


def by_case(places: Iterable[Place]) -> dict[tuple, list[Place]]:
    cases = defaultdict(list)
    for place in places:
        cases[place.key].append(place)
    return dict(cases)


def case_problems(cases: dict[tuple, list[Place]]) -> dict[tuple, str]:
    """The cases whose files are not exactly one for each channel."""
    channels = range(1 + max((place.channel or 0 for files in cases.values() for place in files), default=0))
    problems = {}
    for key, files in cases.items():
        found = [place.channel or 0 for place in files]
        paths = " and ".join(str(place.scan.path) for place in files)
        if len(set(found)) < len(found):
            problems[key] = f"{paths} share a stem. Rename or remove one."
        elif absent := [f"_{channel:04d}" for channel in channels if channel not in found]:
            problems[key] = f"{paths}: channel {', '.join(absent)} is missing. Add it or remove the case."
    return problems


def as_record(files: list[Place]) -> Record:
    first = files[0]
    images = tuple(place.scan.path for place in sorted(files, key=lambda place: place.channel or 0))
    return Record(first.name, images, series=first.scan.series)
