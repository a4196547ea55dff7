"""PNG, JPEG, BMP and GIF, through Pillow."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import BmpImagePlugin, ExifTags, GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin

from jaxseg.data.formats.raster import Raster
from jaxseg.data.limits import require_within_limits

# Opened by content, since extensions lie, and not by Image.open, whose size limit is a global setting.
_SIGNATURES: dict[bytes, Callable[[BinaryIO], Image.Image]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
}
_PNG_BIT_DEPTH = 24  # the offset of that byte in the file


def read(path: Path) -> Raster:
    with path.open("rb") as file:
        start = file.read(_PNG_BIT_DEPTH + 1)
        opener = next((opener for magic, opener in _SIGNATURES.items() if start.startswith(magic)), None)
        if opener is None:
            raise ValueError("it is not a PNG, JPEG, BMP or GIF picture")
        file.seek(0)
        image = opener(file)
        require_within_limits(path, 1, image.height, image.width, len(image.getbands()))
        if getattr(image, "is_animated", False):
            raise ValueError("it is an animation")
        if image.format == "PNG" and start[_PNG_BIT_DEPTH] == 16 and len(image.getbands()) > 1:
            import imagecodecs  # Pillow would keep only the upper byte

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "CMYK" else image))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    pixels = pixels[None, ..., : 3 if pixels.shape[-1] >= 3 else 1]
    return Raster(upright(pixels, orientation), palette=_palette(image), lossy=image.format == "JPEG")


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
