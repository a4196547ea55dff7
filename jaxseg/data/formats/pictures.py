"""PNG, JPEG, BMP, GIF and WebP, through Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from jaxseg.data.formats.raster import Raster
from jaxseg.data.limits import require_within_limits

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")  # told by content, since extensions lie
_PNG_BIT_DEPTH = 24  # the offset of that byte in the file
_HEADER_BYTES = 64
_OPENING = Lock()


def read(path: Path) -> Raster:
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
        with _without_pillows_limit():
            try:
                image = Image.open(file, formats=_FORMATS)
            except UnidentifiedImageError:
                raise ValueError("it is not a PNG, JPEG, BMP, GIF, WebP or TIFF picture, or it is damaged") from None
            require_within_limits(path, 1, image.height, image.width, len(image.getbands()))
            if getattr(image, "is_animated", False) and image.format != "MPO":  # a camera's JPEG with a preview
                raise ValueError("it is an animation")
        if image.format == "PNG" and start[_PNG_BIT_DEPTH] == 16 and len(image.getbands()) > 1:
            import imagecodecs  # Pillow would keep only the upper byte

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "CMYK" else image))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    pixels = pixels[None, ..., : 3 if pixels.shape[-1] >= 3 else 1]
    lossy = image.format in ("JPEG", "MPO") or (image.format == "WEBP" and b"VP8L" not in start)
    return Raster(upright(pixels, orientation), palette=_palette(image), lossy=lossy)


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """It is lower than ours, and a global setting, so it is lifted only while a header is read."""
    with _OPENING:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn (z, y, x, channels) as a viewer does for an EXIF or TIFF orientation from 1 to 8."""
    turned = pixels.swapaxes(1, 2) if orientation in (5, 6, 7, 8) else pixels
    rows, columns = (-1 if orientation in flipping else 1 for flipping in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return turned[:, ::rows, ::columns]


def _palette(image: Image.Image) -> np.ndarray | None:
    return np.array(image.getpalette(), np.uint8).reshape(-1, 3) if image.mode == "P" else None


def write(path: Path, pixels: np.ndarray) -> None:
    """Write (1, y, x, 1 or 3) as PNG, with no orientation tag: the pixels are upright already."""
    Image.fromarray(pixels[0, ..., 0] if pixels.shape[-1] == 1 else pixels[0]).save(path, "PNG", compress_level=3)
