"""The files in which tools say what the values of their masks mean."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from jaxseg.data.formats.raster import reading
from jaxseg.data.label_values import colour_value, parse_value
from jaxseg.data.limits import MAX_LIST_BYTES, require_at_most
from jaxseg.data.structures import BACKGROUND, IGNORED, Legend, name_key

OWN_LIST = "label_names.json"  # written beside predicted masks
# Each list, and how many folders it may lie above a mask's own.
_REACH = {"label_names.txt": 0, "class_names.txt": 1, "labelmap.txt": 2, "dataset.json": 1, OWN_LIST: 0}
_COLOUR_LINE = re.compile(r"([^:]+):\s*(?:([0-9]+)\s*,\s*([0-9]+)\s*,\s*([0-9]+))?\s*(:.*)?")
_VOID = (255, colour_value(224, 224, 192))  # how Pascal VOC and LabelMe mark pixels to ignore


def legend_for(mask: Path, palette: Mapping[int, int] | None) -> Legend | None:
    """The nearest label list's meanings. `palette` has the colour of each index in the mask, if it has indices."""
    folder = Path(os.path.normpath(mask.absolute())).parent
    for level, above in enumerate([folder, *folder.parents]):
        for path in (above / name for name, reach in _REACH.items() if level <= reach):
            with reading(path):
                legend = _parsed(path, path.stat().st_mtime_ns) if os.path.isfile(path) else None  # noqa: PTH113
            if legend and palette and path.name == "labelmap.txt" and set(palette.values()) <= set(legend.meanings):
                meanings = {index: legend.meanings[colour] for index, colour in palette.items()}
                return Legend(meanings, legend.drawn, exhaustive=True, numbered=True, source=path)
            if legend:
                return legend
    return None


def list_text(path: Path) -> str:
    require_at_most(path, path.stat().st_size, MAX_LIST_BYTES, "bytes")
    return path.read_text(encoding="utf-8-sig")


@lru_cache(maxsize=64)
def _parsed(path: Path, version: int) -> Legend | None:
    if path.suffix == ".json":
        values = _from_description(json.loads(list_text(path)))
    else:
        lines = [line.strip() for line in list_text(path).splitlines() if line.strip() and not line.startswith("#")]
        values = _from_colours(lines) if path.name == "labelmap.txt" else _from_lines(lines)
    if not values:
        return None
    meanings: dict[int, frozenset[str]] = {}
    for name, own in values.items():
        for value in own:
            meanings[value] = meanings.get(value, frozenset()) | {name}
    if path.suffix == ".txt":
        meanings = dict.fromkeys(_VOID, frozenset([IGNORED])) | meanings
    elif set(meanings) <= {0, 1} and 1 in meanings:
        meanings[255] = meanings[1]
    if BACKGROUND not in map(name_key, values):
        values = {name: own for name, own in values.items() if list(own) != [0]}
        meanings[0] = frozenset()
    return Legend(meanings, tuple(values), exhaustive=True, numbered=True, source=path)


def _from_description(description: object) -> dict[str, list[int]]:
    """Decathlon maps values to names. nnU-Net maps names to a value, or to the several that make up a region.

    >>> _from_description({"labels": {"1": "liver", "whole": [1, 2]}})
    {'liver': [1], 'whole': [1, 2]}
    """
    labels = description.get("labels") if isinstance(description, dict) else None
    found: dict[str, list[int]] = {}
    for key, entry in labels.items() if isinstance(labels, dict) else ():
        name, own = (entry, key) if key.isdigit() and isinstance(entry, str) and entry[:1] != "#" else (key, entry)
        values = [parse_value(str(value)) for value in (own if isinstance(own, list) else [own])]
        if None in values:
            raise ValueError(f"the label {name} has no whole number")
        found.setdefault(name, []).extend(value for value in values if value is not None)
    return found


def _from_colours(lines: Sequence[str]) -> dict[str, list[int]]:
    """CVAT's `name:red,green,blue::`. A mask without colours holds the number of the line."""
    matches = [match for line in lines if (match := _COLOUR_LINE.fullmatch(line))]
    if not matches:  # other tools have other files of this name
        return {}
    if len(matches) < len(lines):
        raise ValueError("not every line is like name:255,0,0::")
    colours = {one[1].strip(): colour_value(*map(int, one.group(2, 3, 4))) for one in matches if one[2]}
    found = _from_lines([match[1].strip() for match in matches])
    if any(0 < colour < len(found) for colour in colours.values()):  # greys that could be taken for line numbers
        return {name: [colour] for name, colour in colours.items()}
    black = 0 in colours.values()
    return {
        name: [*(number for number in numbers if number or not black), *([colours[name]] if name in colours else [])]
        for name, numbers in found.items()
    }


def _from_lines(lines: Sequence[str]) -> dict[str, list[int]]:
    """A name a line, from value 0 if the background comes first and else from 1. LabelMe's __ignore__ has none."""
    names = [line for line in lines if name_key(line) != IGNORED]
    first = int(BACKGROUND not in map(name_key, names))
    return {name: [value] for value, name in enumerate(names, first)}
