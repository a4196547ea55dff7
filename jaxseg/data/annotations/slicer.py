"""3D Slicer's .seg.nrrd: its header names the segments, and those that overlap lie in different layers."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.formats import itk
from jaxseg.data.formats.raster import reading
from jaxseg.data.label_values import as_label_values
from jaxseg.data.limits import MAX_SEGMENTS, require_at_most
from jaxseg.data.rasters import placed, read_raster
from jaxseg.data.structures import Structures

_FIELD = re.compile(r"Segment([0-9]+)_(Name|ID|Layer|LabelValue)")


@dataclass(frozen=True)
class Segment:
    name: str
    layer: int
    value: int


def segments(path: Path) -> list[Segment]:
    """None in an ordinary NRRD file. Before Slicer 4.11, each segment was the value 1 in a layer of its own."""
    fields: dict[int, dict[str, str]] = {}
    with reading(path):
        for key, text in itk.metadata(path).items():
            if match := _FIELD.fullmatch(key):
                fields.setdefault(int(match[1]), {})[match[2]] = text.strip()
        require_at_most(path, len(fields), MAX_SEGMENTS, "segments")
        return [
            Segment(
                own.get("Name") or own.get("ID") or str(number + 1),
                int(own.get("Layer", 0 if "LabelValue" in own else number)),
                int(own.get("LabelValue", 1)),
            )
            for number, own in sorted(fields.items())
        ]


def read(path: Path, listed: list[Segment], like: Case) -> Structures:
    from scipy.ndimage import find_objects

    raster = read_raster(path)
    found = Structures(like.geometry.shape, numbered=raster.pixels.shape[-1] == 1)
    for segment in listed:
        found.declare(segment.name, segment.value)
    if raster.pixels.size == 1:  # how Slicer saves segments that are all empty
        return found
    layers, region = placed(path, raster, like, cropped=True)
    for layer in sorted({segment.layer for segment in listed}):
        if not 0 <= layer < layers.shape[-1]:
            raise ValueError(f"its header names layer {layer}, which it does not have")
        values = np.ascontiguousarray(as_label_values(path, replace(raster, pixels=layers[..., layer : layer + 1])))
        boxes = dict(enumerate(find_objects(values, min(int(values.max()), 65_535)), 1))
        for segment in listed:
            if segment.layer == layer and (box := boxes.get(segment.value)):
                within = (slice(r.start + b.start, r.start + b.stop) for r, b in zip(region, box, strict=True))
                found.add(segment.name, values[box] == segment.value, tuple(within))
    return found
