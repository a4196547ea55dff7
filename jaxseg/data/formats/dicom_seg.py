"""DICOM SEG as named structures: binary, fractional or a label map, one frame at a time."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom

from jaxseg.data.case import Lattice
from jaxseg.data.formats.dicom_headers import frame_count, frame_grid, frame_value, read_summary
from jaxseg.data.formats.dicom_pixels import decoded
from jaxseg.data.lattice import canonical, describe, locate, part
from jaxseg.data.limits import MAX_ANNOTATED_PIXELS, MAX_SEG_FRAMES, require_at_most, require_within_limits
from jaxseg.data.structures import Structures
from jaxseg.errors import JaxsegError

_UNNAMED = re.compile(r"(segment|label|roi)?[ _-]*[0-9]*", re.IGNORECASE)  # as editors number new segments
_ANY_TISSUE = ("85756007", "T-D0050")  # the code that editors give a segment of no stated type


def read(path: Path, image: Path | str, grid: Lattice) -> Structures:
    """The segments on the canonical form of `grid`. What the frames leave out is background."""
    header = read_summary(path)
    require_within_limits(path, 1, header.Rows, header.Columns)
    require_at_most(path, frame_count(header), MAX_SEG_FRAMES, "frames")
    require_at_most(path, frame_count(header) * header.Rows * header.Columns, MAX_ANNOTATED_PIXELS, "pixels")
    header = pydicom.dcmread(path, force=True)
    target = canonical(grid)
    names = {segment.SegmentNumber: _name(path, segment) for segment in header.get("SegmentSequence", [])}
    if not names:  # some scripts describe no segments, which leaves their numbers
        numbers = {frame_value(header, frame, "ReferencedSegmentNumber") for frame in range(frame_count(header))}
        names = {number: str(number) for number in sorted(numbers - {None})}
    background = header.get("PixelPaddingValue", 0) if header.SegmentationType == "LABELMAP" else None
    found = Structures(target.size[::-1], numbered=True)
    for number, name in names.items():
        if number != background:
            found.declare(name, number)
    for frame, number, inside in _pieces(path, header, background):
        if number not in names:
            raise JaxsegError(f"{path} draws segment {number}, which it does not describe. Export it again.")
        rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        box = inside[None, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        own = frame_grid(header, frame) or _referenced_grid(header, frame, grid)
        located = own and locate(box, part(own, (int(columns[0]), int(rows[0]), 0), box.shape[::-1]), target)
        if not located:
            raise JaxsegError(
                f"{path} has a frame of {describe(own) if own else 'unknown position'}, but {image} is "
                f"{describe(grid)}. Give the series it was drawn on."
            )
        found.add(names[number], *located)
    return found


def _name(path: Path, segment: pydicom.Dataset) -> str:
    """A segment's label, or its coded type with its side where the label adds nothing to that."""
    label = (segment.get("SegmentLabel") or "").strip()
    for code in segment.get("SegmentedPropertyTypeCodeSequence", []):
        meaning = code.get("CodeMeaning")
        if meaning and code.get("CodeValue") not in _ANY_TISSUE and (_UNNAMED.fullmatch(label) or label == meaning):
            sides = code.get("SegmentedPropertyTypeModifierCodeSequence", [])
            return " ".join([meaning, *(side.CodeMeaning for side in sides)])
    if not label:
        raise JaxsegError(f"{path} gives segment {segment.SegmentNumber} no name. Name it, and export again.")
    return label


def _pieces(path: Path, header: pydicom.Dataset, background: int | None) -> Iterator[tuple[int, int, np.ndarray]]:
    """The frame, the segment and its pixels, wherever there are any."""
    count = frame_count(header)
    packed = header.BitsAllocated == 1 and not header["PixelData"].is_undefined_length
    for frame, plane in enumerate(_unpacked(header) if packed else decoded(path, header, range(count))):
        if background is not None:
            numbers = np.unique(plane[plane != background]).tolist()
            yield from ((frame, number, plane == number) for number in numbers)
        elif (inside := plane > header.get("MaximumFractionalValue", 1) // 2).any():
            yield frame, frame_value(header, frame, "ReferencedSegmentNumber"), inside


def _unpacked(header: pydicom.Dataset) -> Iterator[np.ndarray]:
    """One-bit frames follow each other with no padding, so a frame may begin in the middle of a byte."""
    data, count, size = np.frombuffer(header.PixelData, np.uint8), frame_count(header), header.Rows * header.Columns
    if 8 * len(data) < count * size:
        raise EOFError("it ends before its last frame")
    whole_bytes = -(-size // 8)
    padded = len(data) - count * whole_bytes in (0, 1) and len(data) > -(-count * size // 8) + 1  # against the standard
    for frame in range(count):
        byte, bit = divmod(frame * (8 * whole_bytes if padded else size), 8)
        bits = np.unpackbits(data[byte : byte + whole_bytes + 1], bitorder="little")
        yield bits[bit : bit + size].reshape(header.Rows, header.Columns)


def _referenced_grid(header: pydicom.Dataset, frame: int, image: Lattice) -> Lattice | None:
    """A radiograph or a cine loop has no position, so a frame drawn on it only says which frame that was."""
    sources = frame_value(header, frame, "SourceImageSequence", [])
    number = next((source.get("ReferencedFrameNumber") for source in sources), None)
    if (header.Columns, header.Rows) != image.size[:2] or not (number or image.size[2] == 1):
        return None
    return part(image, (0, 0, int(number or 1) - 1), (*image.size[:2], 1))
