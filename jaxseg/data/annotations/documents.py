"""The JSON files of COCO and LabelMe, parsed once however many images they annotate."""

import threading
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from jaxseg.data.formats.raster import reading
from jaxseg.data.limits import MAX_JSON_BYTES, require_at_most

_MARKS = ('"image_id"', '"shapes"')  # by which a broken file is still known as an annotation
_PARSING = threading.Lock()


class CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class CocoObject(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # parsed when its image is read


class CocoCategory(msgspec.Struct):
    id: int | str
    name: str


class Coco(msgspec.Struct, dict=True):
    images: list[CocoImage]
    annotations: list[CocoObject]
    categories: list[CocoCategory] = []

    @cached_property
    def by_file_name(self) -> dict[str, list[CocoImage]]:
        found = defaultdict(list)
        for image in self.images:
            found[image.file_name].append(image)
        return dict(found)

    @cached_property
    def by_image_id(self) -> dict[str, list[CocoObject]]:
        """Ids are compared as text, since converters quote them in one list and not in the other."""
        found = defaultdict(list)
        for one in self.annotations:
            found[str(one.image_id)].append(one)
        return dict(found)


class LabelMeShape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: str | None = None  # a PNG in base64


class LabelMe(msgspec.Struct, rename="camel"):
    shapes: list[LabelMeShape]
    image_path: str = ""
    image_width: float | None = None
    image_height: float | None = None


class _Outline(msgspec.Struct):
    """The keys that tell the formats apart."""

    shapes: msgspec.Raw = msgspec.Raw()
    images: msgspec.Raw = msgspec.Raw()
    annotations: msgspec.Raw = msgspec.Raw()


def load(path: Path) -> Coco | LabelMe | None:
    """None for JSON of any other kind."""
    with reading(path), _PARSING:  # other threads wait for a large file and do not parse it again
        status = path.stat()
        require_at_most(path, status.st_size, MAX_JSON_BYTES, "bytes")
        document = _parsed(path, (status.st_mtime_ns, status.st_size))
        if isinstance(document, Exception):
            raise document
    return document


@lru_cache(maxsize=8)
def _parsed(path: Path, version: tuple[int, int]) -> Coco | LabelMe | Exception | None:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        keys = msgspec.json.decode(text, type=_Outline)
        if keys.shapes:
            return msgspec.json.decode(text, type=LabelMe)
        return msgspec.json.decode(text, type=Coco) if keys.images and keys.annotations else None
    except (msgspec.DecodeError, RecursionError) as error:
        is_annotation = text.lstrip().startswith("{") and any(mark in text for mark in _MARKS)
        return error if is_annotation else None
