"""COCO's polygons and run lengths. An image that is listed without objects is all background."""

from pathlib import Path

import msgspec
import numpy as np

from jaxseg.data.annotations.canvas import Canvas
from jaxseg.data.annotations.documents import Coco, CocoImage
from jaxseg.data.case import Case
from jaxseg.data.structures import Structures
from jaxseg.errors import JaxsegError

_LONGEST_RUN = 7  # characters


class _Runs(msgspec.Struct):
    size: tuple[int, int]  # height and width
    counts: str | list[int]


_SEGMENTATION = msgspec.json.Decoder(list[list[float] | float] | _Runs | None)


def read(path: Path, document: Coco, item: str | None, like: Case) -> Structures:
    images = _entries(path, document, item, like.source)
    objects = [one for image in images for one in document.by_image_id.get(str(image.id), [])]
    canvas = Canvas(path, like, len(objects))
    for image in images:
        canvas.require_size(image.width, image.height)
    names = {str(category.id): category.name for category in document.categories}
    for name in names.values():
        canvas.found.declare(name)
    for one in objects:
        name = names.get(str(one.category_id), str(one.category_id))
        segmentation = _SEGMENTATION.decode(one.segmentation)
        if not segmentation:
            raise JaxsegError(f"{path} has boxes without outlines. Export it with segmentations, or remove them.")
        if isinstance(segmentation, _Runs):
            canvas.require_size(*segmentation.size[::-1])
            _add_runs(canvas, name, segmentation.counts)
        else:  # some converters leave out the list around a single polygon
            for polygon in segmentation if isinstance(segmentation[0], list) else [segmentation]:
                canvas.polygon(name, np.reshape(polygon, (-1, 2)))
    return canvas.found


def _entries(path: Path, document: Coco, item: str | None, image: Path) -> list[CocoImage]:
    """The entries named `item`, or else those whose name shares the longest ending with the image's path."""
    if (item or image.name) in document.by_file_name:
        return document.by_file_name[item or image.name]

    def fit(name: str) -> int:
        pairs = zip(name.replace("\\", "/").split("/")[::-1], image.absolute().parts[::-1], strict=False)
        return [*(own == other for own, other in pairs), False].index(False)

    fits = {name: fit(name) for name in document.by_file_name if name.endswith(image.name) and not item}
    best = [name for name in fits if 0 < fits[name] == max(fits.values())]
    if len(best) != 1:
        raise JaxsegError(
            f"{path} lists {len(best)} images named {item or image.name}. Give the file that has it once."
        )
    return document.by_file_name[best[0]]


def _add_runs(canvas: Canvas, name: str, counts: str | list[int]) -> None:
    """Runs go down the columns, and alternate between background and object."""
    runs, pixels = _unpacked(counts) if isinstance(counts, str) else counts, canvas.height * canvas.width
    if sum(runs) != pixels or min(runs) < 0:
        raise ValueError(f"its run lengths do not add up to the picture's {pixels} pixels")
    canvas.admit(np.array([[0, 0], [canvas.width, canvas.height]]))
    inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    canvas.found.add(name, inside.reshape(1, canvas.width, canvas.height).swapaxes(1, 2))


def _unpacked(text: str) -> list[int]:
    """A character is 48 plus five bits of a signed number, lowest first, plus 32 if more follow.

    From the fourth run on, the number is the difference from the run before the last.

    >>> _unpacked("52203")
    [5, 2, 2, 2, 5]
    """
    runs: list[int] = []
    number = length = 0
    for character in text:
        more, bits = divmod(ord(character) - 48, 32)
        number += bits << 5 * length
        length += 1
        if more not in (0, 1) or length > _LONGEST_RUN:
            raise ValueError("its run lengths are damaged")
        if not more:
            number -= (bits >= 16) << 5 * length
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = length = 0
    return runs
