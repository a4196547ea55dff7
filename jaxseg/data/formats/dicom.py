"""DICOM images and segmentations, through pydicom."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels

from jaxseg.data.case import Grid
from jaxseg.data.formats.dicom_headers import frame_count, frame_grid, frame_value, parallel, read_header
from jaxseg.data.formats.raster import Raster, reading, rescaled, stack
from jaxseg.data.lattice import affine, describe, from_affine, locate
from jaxseg.data.limits import require_within_limits
from jaxseg.errors import JaxsegError

_UNEVEN = 0.1  # how far a slice may lie from its place in an even stack, in slice gaps
# pydicom has no decoder of its own for these.
_CODECS = {
    **dict.fromkeys((uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
}


def read(name: Path, files: Sequence[Path]) -> Raster:
    """One file or series in real units, its slices ordered by position."""
    headers = {path: read_header(path) for path in files}
    first = headers[files[0]]
    if first.get("Modality") == "SEG":
        raise JaxsegError(f"{name} is a DICOM segmentation, not an image. Give it as a mask.")
    if "Rows" not in first:
        raise JaxsegError(f"{name} holds no image. If it holds contours, convert them to DICOM SEG or NIfTI.")
    depth = sum(map(frame_count, headers.values()))
    require_within_limits(name, depth, first.Rows, first.Columns, first.SamplesPerPixel)
    frames = [(path, frame) for path, header in headers.items() for frame in range(frame_count(header))]
    grids = [grid for path, frame in frames if (grid := frame_grid(headers[path], frame))]
    if len(grids) == depth:
        order, grid = _stacked(name, grids)
        frames, calibrated = [frames[index] for index in order], True
    else:  # a radiograph or a cine loop: frames stay in their stored order
        spacing = frame_value(first, 0, "PixelSpacing") if depth == 1 else None
        down, across = spacing or (1, 1)
        grid = from_affine((first.Columns, first.Rows, depth), np.diag([across, down, 1.0, 1.0]))
        calibrated = bool(spacing)

    planes = (
        _real_values(plane, headers[path], frame)
        for path, group in groupby(frames, key=itemgetter(0))
        for frame, plane in _decoded(path, headers[path], [frame for _, frame in group])
    )
    modality = first.get("Modality")
    return Raster(stack(planes, depth), grid, calibrated, modality if modality in ("CT", "MR") else None)


def _stacked(name: Path, frames: list[Grid]) -> tuple[list[int], Grid]:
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


def _decoded(path: Path, header: pydicom.Dataset, frames: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    with reading(path):
        syntax = header.file_meta.TransferSyntaxUID
        if syntax not in _CODECS:
            source = pydicom.dcmread(path) if syntax.is_deflated else path
            yield from zip(frames, iter_pixels(source, indices=frames), strict=True)
            return
        import imagecodecs

        encoded = list(generate_frames(pydicom.dcmread(path).PixelData, number_of_frames=frame_count(header)))
        spare = header.BitsAllocated - header.BitsStored
        dtype = f"{'i' if header.PixelRepresentation else 'u'}{header.BitsAllocated // 8}"
        for frame in frames:
            stored = getattr(imagecodecs, _CODECS[syntax])(encoded[frame]).astype(dtype)
            yield frame, stored << spare >> spare  # extends the sign


def _real_values(plane: np.ndarray, header: pydicom.Dataset, frame: int) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = pydicom.pixels.apply_color_lut(plane, header)[..., :3]
        return (colours >> 8).astype(np.uint8) if colours.itemsize > 1 else colours
    if header.PhotometricInterpretation == "MONOCHROME1":  # stored with white as the lowest value
        plane = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - plane
    slope = frame_value(header, frame, "RescaleSlope", 1)
    intercept = frame_value(header, frame, "RescaleIntercept", 0)
    return np.atleast_3d(rescaled(plane, float(slope), float(intercept)))


def is_segmentation(path: Path) -> bool:
    return read_header(path).get("Modality") == "SEG"


def read_segmentation(path: Path, image: Path | str, grid: Grid) -> np.ndarray:
    """A DICOM SEG as segment numbers (z, y, x) on the image's grid. Slices it leaves out are background."""
    header = read_header(path)
    require_within_limits(path, frame_count(header), header.Rows, header.Columns)
    mask = np.zeros(grid.size[::-1], np.uint8)
    for frame, plane in enumerate(pydicom.pixels.pixel_array(path).reshape(-1, 1, header.Rows, header.Columns)):
        if header.SegmentationType != "LABELMAP":
            inside = plane > header.get("MaximumFractionalValue", 1) / 2
            plane = inside * np.uint16(frame_value(header, frame, "ReferencedSegmentNumber"))
        own = frame_grid(header, frame)
        located = own and locate(plane, own, grid)
        if not located:
            raise JaxsegError(
                f"{path} has a frame of {describe(own) if own else 'unknown position'}, but {image} is "
                f"{describe(grid)}. Give the series it was drawn on."
            )
        labels, region = located
        if ((mask[region] != labels) & (mask[region] > 0) & (labels > 0)).any():
            raise JaxsegError(f"{path} has segments that overlap. Export them with one label a voxel.")
        mask = mask.astype(np.promote_types(mask.dtype, np.min_scalar_type(labels.max())), copy=False)
        mask[region] = np.maximum(mask[region], labels)
    return mask
