"""DICOM images, through pydicom."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pydicom

from jaxseg.data.case import Lattice
from jaxseg.data.formats.dicom_headers import (
    ANNOTATIONS,
    frame_count,
    frame_grid,
    parallel,
    pixel_size,
    read_header,
    sort_out,
)
from jaxseg.data.formats.dicom_pixels import darken_padding, decoded, real_values
from jaxseg.data.formats.raster import Raster, stack
from jaxseg.data.lattice import affine, from_affine
from jaxseg.data.limits import require_within_limits
from jaxseg.data.scans import dicom_files
from jaxseg.errors import JaxsegError

_UNEVEN = 0.1  # how far a slice may lie from its place in an even stack, in slice gaps

Frame = tuple[Path, int]


def read(name: Path, files: Sequence[Path]) -> Raster:
    """One file or series in real units, its slices ordered by position."""
    headers = {path: read_header(path) for path in files}
    first = headers[files[0]]
    modality = first.get("Modality")
    if modality in ANNOTATIONS:
        raise JaxsegError(f"{name} is a DICOM segmentation, not an image. Give it as the mask of its series.")
    if "Rows" not in first or modality == "RTDOSE":
        raise JaxsegError(f"{name} is a DICOM file that holds no scan. Give the image series instead.")
    depth = sum(map(frame_count, headers.values()))
    require_within_limits(name, depth, first.Rows, first.Columns, first.SamplesPerPixel)
    frames, grid, calibrated = arrange(name, headers)
    pixels = stack(_planes(headers, frames), depth)
    darken_padding(pixels, [(headers[path], frame) for path, frame in frames])
    return Raster(pixels, grid, calibrated, modality if modality in ("CT", "MR") else None)


def series_files(path: Path, series: str | None) -> list[Path]:
    """A file alone, or those of the series that `list_scans` gives this number."""
    if not path.is_dir():
        return [path]
    found = sort_out(dicom_files(path))
    if found.damaged:
        damaged = ", ".join(file.name for file in found.damaged)
        raise JaxsegError(f"{path} holds damaged DICOM files: {damaged}. Copy the series again.")
    choices = {str(index + 1): files for index, files in enumerate(found.series or [[f] for f in found.alone])}
    if not choices:
        raise JaxsegError(f"{path} is a folder with no DICOM series in it. Name a file instead.")
    if series in choices or (series is None and len(choices) == 1):
        return choices[series or "1"]
    listed = "; ".join(f"{key}: {len(files)} files from {files[0].name}" for key, files in choices.items())
    raise JaxsegError(f"{path} holds these DICOM series ({listed}). Choose one in a manifest's series column.")


def arrange(name: Path, headers: dict[Path, pydicom.Dataset]) -> tuple[list[Frame], Lattice, bool]:
    """The frames in the order of the grid's slices, that grid, and whether its spacing is stated."""
    frames = [(path, frame) for path, header in headers.items() for frame in range(frame_count(header))]
    grids = [grid for path, frame in frames if (grid := frame_grid(headers[path], frame))]
    if len(grids) == len(frames):
        order, grid = _stacked(name, grids)
        return [frames[index] for index in order], grid, True
    # A radiograph, a cine loop, or slices that state only their distance: frames stay in their stored order.
    first = headers[frames[0][0]]
    gap = abs(float(first.get("SpacingBetweenSlices") or 0)) if len(frames) > 1 else 1.0
    spacing = pixel_size(first) if gap else None
    steps = [*spacing[::-1], gap] if spacing else [1.0] * 3
    return frames, from_affine((first.Columns, first.Rows, len(frames)), np.diag([*steps, 1])), bool(spacing)


def _stacked(name: Path, frames: list[Lattice]) -> tuple[list[int], Lattice]:
    """The frames' order along their normal, and the grid they form, sheared if the gantry was tilted."""
    if len(frames) == 1:
        return [0], frames[0]
    if not all(parallel(frames[0], frame) for frame in frames):
        raise JaxsegError(f"{name} mixes slices of different planes. Export one stack alone.")
    matrix = affine(frames[0])
    positions = np.array([frame.origin for frame in frames])
    order = np.argsort(positions @ matrix[:3, 2])
    positions = positions[order]
    even, step = np.linspace(positions[0], positions[-1], len(frames), retstep=True)
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise JaxsegError(f"{name} has several slices at one position. Export one phase or echo alone.")
    if np.linalg.norm(positions - even, axis=1).max() > _UNEVEN * gaps.min():
        raise JaxsegError(
            f"{name} has slices from {gaps.min():.3g} to {gaps.max():.3g} mm apart. "
            "Add the missing slices, or resample the series to even gaps."
        )
    matrix[:3, 2], matrix[:3, 3] = step, positions[0]
    return order.tolist(), from_affine((*frames[0].size[:2], len(frames)), matrix)


def _planes(headers: dict[Path, pydicom.Dataset], frames: list[Frame]) -> Iterator[np.ndarray]:
    for path, group in groupby(frames, key=itemgetter(0)):
        numbers = [frame for _, frame in group]
        for frame, stored in zip(numbers, decoded(path, headers[path], numbers), strict=True):
            yield real_values(stored, headers[path], frame)
