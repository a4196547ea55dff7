"""What each file's path says about it by convention: image or mask, and its part of the split."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from jaxseg.data.layouts.names import MASK_WORDS, Name, parse
from jaxseg.data.listing import PART_SPELLINGS, series_suffix
from jaxseg.data.scans import FORMATS, OTHER_PICTURES, Scan, dicom_files, without_suffix

_ROLE_FOLDER = re.compile(r"(?:(?P<image>images?|imgs?)|masks?|labels?)(?P<decathlon>tr|ts|va|val)?", re.IGNORECASE)
_DECATHLON_PARTS = {"ts": "test", "va": "val", "val": "val"}  # imagesTr/ alone is a whole set
_MASK_SUFFIX = re.compile(r"_mask$", re.IGNORECASE)
_CHANNEL_SUFFIX = re.compile(r"_(\d{4})$")


@dataclass(eq=False)
class Place:
    """A file, or a folder of slices, within a data folder."""

    scan: Scan
    name: str  # relative to the data folder
    bare: str  # the name without its extension
    key: tuple[str | None, tuple[str, ...], str]  # split, other folders and stem: equal for NAME and its masks/NAME
    role: str | None  # "image" below a folder such as images/; "mask" below masks/, or as NAME_mask
    format: str | None = None  # of an annotation that is no image: COCO, LabelMe, YOLO, SEG or RTSTRUCT
    channel: str | None = None  # nnU-Net's 0000, which is then no part of the key

    @cached_property
    def parsed(self) -> Name:
        return parse(self.bare)

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def file_words(self) -> frozenset[str]:
        return self.parsed.file_words

    @property
    def split(self) -> str | None:
        return self.key[0]

    @property
    def is_called_mask(self) -> bool:
        return bool(self.format or self.role == "mask" or self.parsed.words & MASK_WORDS)

    @property
    def is_picture(self) -> bool:
        return FORMATS.get(self.name[len(self.bare) :].lower()) in ("pictures", "tiff")

    @property
    def in_decathlon(self) -> bool:
        folder = self.folder.rpartition("/")[2] or self.scan.path.absolute().parent.name
        return folder.lower() in ("imagestr", "imagests", "imagesva")


def place(scan: Scan, source: Path, format: str | None = None) -> Place:
    path, root = scan.path.as_posix(), source.as_posix()
    relative = (source.name or Path.cwd().name) if path == root else path.removeprefix(root.rstrip("/") + "/")
    name = relative + series_suffix(scan.series)
    is_scan = not format and not name.lower().endswith(OTHER_PICTURES)
    bare = without_suffix(name) if is_scan else name.rpartition(".")[0]
    folder, _, stem = bare.rpartition("/")
    split, role, folders = _read_folders(folder)
    stem, suffixed = _MASK_SUFFIX.subn("", stem)
    return Place(scan, name, bare, (split, folders, stem), "mask" if suffixed else role, format or scan.annotation)


def with_channels(places: list[Place], *, anywhere: bool = False) -> None:
    """Read _0000, _0001 as channels of one case, if all files in imagesTr/ are numbered so and no mask is.

    Elsewhere such numbers count slices or cases.
    """
    truths = {one.key for one in places if one.role == "mask"}
    images = [one for one in places if one.role != "mask" and not one.format and (anywhere or one.in_decathlon)]
    images = [image for image in images if not image.channel]
    matches = [match for one in images if one.key not in truths and (match := _CHANNEL_SUFFIX.search(one.key[2]))]
    if len(matches) < len(images) or all(int(match[1]) for match in matches):
        return
    for image, match in zip(images, matches, strict=True):
        image.key, image.channel = (*image.key[:2], image.key[2][: match.start()]), match[1]


def slices_of(series: Place, source: Path) -> list[Place]:
    return [place(Scan(file), source) for file in dicom_files(series.scan.path)]


def plain_folders(name: str) -> tuple[str, ...]:
    """The folders of a path that name neither a role nor a part of the split.

    >>> plain_folders("train/images/p1/a.png")
    ('p1',)
    """
    return _read_folders(name.rpartition("/")[0])[2]


@lru_cache(maxsize=4096)
def _read_folders(path: str) -> tuple[str | None, str | None, tuple[str, ...]]:
    split, role, plain = None, None, []
    for folder in filter(None, path.split("/")):
        if match := _ROLE_FOLDER.fullmatch(folder):
            role = "image" if match["image"] else "mask"
            split = _DECATHLON_PARTS.get((match["decathlon"] or "").lower(), split)
        elif folder.lower() in PART_SPELLINGS:
            split = PART_SPELLINGS[folder.lower()]
        else:
            plain.append(folder)
    return split, role, tuple(plain)
