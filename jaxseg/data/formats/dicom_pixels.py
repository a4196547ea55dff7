"""The pixels of DICOM frames: decoded, then in real units or as RGB."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, convert_color_space, iter_pixels

from jaxseg.data.formats.dicom_headers import frame_count, frame_value
from jaxseg.data.formats.raster import reading, rescaled

# pydicom has no decoder of its own for these.
_CODECS = {
    **dict.fromkeys((uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys((uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k_decode"),
}
_AIR = -1000
_NEAR = 0.1  # padding this little below the real values, as a share of their range, squeezes nothing


def decoded(path: Path, header: pydicom.Dataset, frames: Sequence[int]) -> Iterator[np.ndarray]:
    """The stored values of these frames, one at a time. Luminance and chrominance become RGB."""
    with reading(path):
        syntax = header.file_meta.get("TransferSyntaxUID")
        if syntax in _CODECS:
            yield from _through_imagecodecs(path, header, frames)
        elif syntax and header.preamble and not syntax.is_deflated:
            yield from iter_pixels(path, indices=frames)
        else:  # pydicom cannot seek to the frames of these
            whole = pydicom.dcmread(path, force=True)
            whole.file_meta.TransferSyntaxUID = syntax or uid.ImplicitVRLittleEndian
            yield from iter_pixels(whole, indices=frames)


def _through_imagecodecs(path: Path, header: pydicom.Dataset, frames: Sequence[int]) -> Iterator[np.ndarray]:
    import imagecodecs

    syntax = header.file_meta.TransferSyntaxUID
    encoded = list(generate_frames(pydicom.dcmread(path, force=True).PixelData, number_of_frames=frame_count(header)))
    spare = max(header.BitsAllocated, 8) - header.BitsStored
    dtype = f"{'i' if header.PixelRepresentation else 'u'}{max(header.BitsAllocated // 8, 1)}"
    # Of these codecs, only lossy JPEG converts colours itself.
    ybr = header.PhotometricInterpretation.startswith("YBR_FULL") and syntax != uid.JPEGExtended12Bit
    for frame in frames:
        stored = getattr(imagecodecs, _CODECS[syntax])(encoded[frame]).astype(dtype)
        stored = stored << spare >> spare  # extends the sign
        yield convert_color_space(stored, "YBR_FULL", "RGB") if ybr else stored


def real_values(stored: np.ndarray, header: pydicom.Dataset, frame: int) -> np.ndarray:
    """One frame as (rows, columns, channels), with white as the highest value."""
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, header)[..., :3]
        return (colours >> 8).astype(np.uint8) if colours.itemsize > 1 else colours
    inverted = header.PhotometricInterpretation == "MONOCHROME1"
    if tables := header.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored.astype(np.int32), header)  # wide enough for any offset into the table
        return np.atleast_3d(2 ** tables[0].LUTDescriptor[2] - 1 - values if inverted else values)
    if inverted:
        stored = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - stored
    slope = frame_value(header, frame, "RescaleSlope", 1)
    intercept = frame_value(header, frame, "RescaleIntercept", 0)
    return np.atleast_3d(rescaled(stored, float(slope), float(intercept)))


def darken_padding(volume: np.ndarray, frames: Sequence[tuple[pydicom.Dataset, int]]) -> None:
    """Give padding that lies outside a scan's real values the lowest of them, so that it has no say in scaling."""
    ranges = [_padding(header, frame) for header, frame in frames]
    padded = [bounds for bounds in ranges if bounds]
    if not padded or volume.shape[-1] > 1:
        return
    if frames[0][0].get("Modality") == "CT" and np.max(padded) <= _AIR:  # where its scale begins anyway
        return
    extremes = []
    for plane, bounds in zip(volume, ranges, strict=True):
        real = plane[(plane < bounds[0]) | (plane > bounds[1])] if bounds else plane
        extremes += [real.min().item(), real.max().item()] if real.size else []
    if not extremes:
        return
    lowest, highest = min(extremes), max(extremes)
    if lowest - _NEAR * (highest - lowest) <= np.min(padded) and np.max(padded) <= highest:
        return
    for plane, bounds in zip(volume, ranges, strict=True):
        if bounds:
            plane[(plane >= bounds[0]) & (plane <= bounds[1])] = lowest


def _padding(header: pydicom.Dataset, frame: int) -> tuple[float, float] | None:
    """The real values between which a frame's pixels are padding."""
    if (value := header.get("PixelPaddingValue")) is None:
        return None
    limit = header.get("PixelPaddingRangeLimit")
    # The cast mends a negative value that was saved as an unsigned one.
    stored = np.array([[value, value if limit is None else limit]]).astype("i2" if header.PixelRepresentation else "u2")
    real = real_values(stored, header, frame)
    return real.min().item(), real.max().item()
