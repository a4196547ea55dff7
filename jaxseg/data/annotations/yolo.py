"""YOLO's polygons: a line for each object, with its class and its points as shares of the width and height."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from jaxseg.data.annotations.canvas import Canvas
from jaxseg.data.annotations.label_lists import list_text
from jaxseg.data.case import Case
from jaxseg.data.formats.raster import reading
from jaxseg.data.limits import MAX_YOLO_BYTES, require_at_most
from jaxseg.data.structures import Structures
from jaxseg.errors import JaxsegError

_START = re.compile(r"\s*(\Z|[0-9]+(\.0*)?([ \t]+-?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?){4})")
_LEVELS = 3  # labels/train/ lies two folders below its data.yaml
_LISTS = ("data.yaml", "dataset.yaml", "*.yaml", "*.yml", "classes.txt", "obj.names")


def is_labels(path: Path) -> bool:
    """By its first numbers. An empty file means a picture without objects."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(_START.match(file.read(512)))


def read(path: Path, like: Case) -> Structures:
    require_at_most(path, path.stat().st_size, MAX_YOLO_BYTES, "bytes")
    lines = [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    canvas = Canvas(path, like, len(lines))
    folder = path.absolute().parent
    source, names = _class_names(tuple((one, one.stat().st_mtime_ns) for one in [folder, *folder.parents][:_LEVELS]))
    for name in names.values():
        canvas.found.declare(name)
    for words in filter(None, lines):
        number, shares = int(float(words[0])), np.array(words[1:], float)
        if len(shares) == 4:
            raise JaxsegError(f"{path} holds boxes, not outlines. Export the labels in YOLO's segmentation format.")
        if len(shares) % 2 or len(shares) < 6 or np.abs(shares - 0.5).max() > 1:
            raise JaxsegError(f"{path} has a line that is not a class and x y pairs from 0 to 1. Export it again.")
        if names and number not in names:
            raise JaxsegError(f"{path} has class {number}, which {source} does not name. Add it there.")
        canvas.polygon(names.get(number, str(number)), shares.reshape(-1, 2) * (canvas.width, canvas.height))
    return canvas.found


@lru_cache(maxsize=64)
def _class_names(folders: tuple[tuple[Path, int], ...]) -> tuple[Path | None, dict[int, str]]:
    """The nearest list of classes. A folder comes with its time of change, so that a new list is seen."""
    import yaml

    for path in (path for folder, _ in folders for pattern in _LISTS for path in sorted(folder.glob(pattern))):
        with reading(path):
            if path.suffix in (".txt", ".names"):
                return path, dict(enumerate(line.strip() for line in list_text(path).strip().splitlines()))
            if re.search(r"^names *:", text := list_text(path), re.MULTILINE):
                names = yaml.load(text, yaml.BaseLoader)["names"]  # plain text only: a class may be called "no"
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return path, {int(number): name.strip() for number, name in pairs}
    return None, {}
