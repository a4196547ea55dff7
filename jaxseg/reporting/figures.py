"""Pictures of scans with their masks, drawn with Pillow."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxseg.data.case import Case
from jaxseg.data.labels import IGNORE, Coverage, LabelScheme
from jaxseg.data.labels.coverage import distinct
from jaxseg.evaluation.boundary import outline
from jaxseg.files import replacing

Colour = tuple[int, int, int]

_PALETTE = (
    (255, 70, 60),
    (60, 220, 100),
    (70, 150, 255),
    (255, 220, 40),
    (240, 90, 240),
    (50, 225, 230),
    (255, 150, 30),
    (160, 120, 255),
)
SHEET_CASES = 48
_IGNORED_COLOUR = (190, 190, 190)
_OPACITY = 0.3
_TILE = 192
_MONTAGE_SLICES = 20
_GAP = 4
_TEXT_HEIGHT = 18


def colour(index: int) -> Colour:
    """The colour of a foreground class, which counts from 1, or of ignored pixels."""
    return _IGNORED_COLOUR if index == IGNORE else _PALETTE[(index - 1) % len(_PALETTE)]


def overlay(image: np.ndarray, mask: Coverage) -> np.ndarray:
    """An image (H, W, C) of any depth with each label of a mask (H, W) tinted and outlined, as uint8 (H, W, 3).

    >>> overlay(np.zeros((1, 2, 1), np.uint8), LabelScheme((0, 1)).coverage(np.array([[0, 1]]))).tolist()
    [[[0, 0, 0], [255, 70, 60]]]
    """
    picture, shown = to_rgb(image), np.flatnonzero(mask.table[distinct(mask.rows)].any(0)) + 1
    for index in [*shown.tolist(), IGNORE]:
        inside = ~mask.known[mask.rows] if index == IGNORE else mask.covers(index)
        picture[inside] = (1 - _OPACITY) * picture[inside] + _OPACITY * np.array(colour(index))
        picture[outline(inside)] = colour(index)
    return picture


def legend(labels: LabelScheme) -> dict[str, Colour]:
    ignored = {} if labels.ignore is None else {"Ignored": colour(IGNORE)}
    return {f"Label {name}": colour(index) for index, name in enumerate(labels.names[1:], 1)} | ignored


def to_rgb(image: np.ndarray) -> np.ndarray:
    """A new uint8 (H, W, 3): 8-bit colour as it is, otherwise the first channel, stretched unless 8-bit."""
    if image.dtype == np.uint8 and image.shape[-1] == 3:
        return image.copy()
    grey = image[..., :1]
    if grey.dtype != np.uint8:
        low, high = np.percentile(grey, [0.1, 99.9])
        if low == high:  # a small object on a flat ground
            low, high = float(grey.min()), float(grey.max())
        grey = np.interp(grey, [low, high], [0, 255 * (high > low)]).astype(np.uint8)
    return grey.repeat(3, axis=-1)


def in_proportion(case: Case, index: int, side: int) -> np.ndarray:
    """One slice as RGB, in true proportion within side x side."""
    extent = np.multiply(case.pixels.shape[1:3], (case.geometry.spacing or (1, 1, 1))[1:])
    height, width = np.ceil(extent / extent.max() * side).astype(int).tolist()
    return np.asarray(Image.fromarray(to_rgb(case.pixels[index])).resize((width, height), Image.Resampling.BILINEAR))


def under(image: np.ndarray, mask: Coverage) -> Image.Image:
    """`overlay`, with the mask (H, W) brought to the image's size by the nearest pixel."""
    sides = zip(mask.rows.shape, image.shape, strict=False)
    nearest = np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for old, new in sides))
    return Image.fromarray(overlay(image, replace(mask, rows=mask.rows[nearest])))


def tile(case: Case, index: int, mask: Coverage | None, side: int = _TILE) -> Image.Image:
    """One slice within side x side, under its (H, W) mask if it has one."""
    image = in_proportion(case, index, side)
    return under(image, mask) if mask else Image.fromarray(image)


def montage(pictures: Sequence[Image.Image], columns: int, captions: Sequence[str] = ()) -> Image.Image:
    """Pictures in a grid on white, each above its caption if there are captions."""
    width = max(picture.width for picture in pictures) + _GAP
    height = max(picture.height for picture in pictures) + _GAP + (_TEXT_HEIGHT if captions else 0)
    columns = min(columns, len(pictures))
    sheet = Image.new("RGB", (columns * width - _GAP, math.ceil(len(pictures) / columns) * height), "white")
    for index, picture in enumerate(pictures):
        left, top = index % columns * width, index // columns * height
        sheet.paste(picture, (left, top))
        if captions:
            sheet.paste(_text(captions[index], width - _GAP), (left, top + picture.height))
    return sheet


def png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "png", compress_level=3)
    return file.getvalue()


def save_overlay(path: Path, case: Case, classes: np.ndarray, labels: LabelScheme) -> None:
    """A PNG of `classes` (D, H, W) on the case: a 2D image at its own size, a volume as a montage."""
    mask = labels.coverage(classes)
    if not case.geometry.is_volume:
        _save(path, Image.fromarray(overlay(case.pixels[0], mask[0])))
        return
    marked = np.flatnonzero(_foreground(classes))
    pool = marked if len(marked) else np.arange(len(classes))
    shown = np.unique(pool[np.linspace(0, len(pool) - 1, _MONTAGE_SLICES).round().astype(int)])
    pictures = [tile(case, index, mask[index], side=256) for index in shown]
    _save(path, montage(pictures, 5, [f"slice {index}" for index in shown]))


def contact_sheet(path: Path, cases: Iterable[Case], labels: LabelScheme | None) -> None:
    """A PNG of the first SHEET_CASES cases, each named and at the slice where its mask is largest."""
    pictures, captions = [], []
    for case in islice(cases, SHEET_CASES):
        index, mask = len(case.pixels) // 2, None
        if labels is not None and case.mask is not None:
            classes = labels.encode(case)
            areas = _foreground(classes)
            index = int(areas.argmax()) if areas.any() else index
            mask = labels.coverage(classes[index])
        pictures.append(tile(case, index, mask))
        captions.append(case.record.name)
    for index, name in enumerate(labels.names[1:] if labels else [], start=1):
        pictures.append(Image.new("RGB", (_TEXT_HEIGHT, _TEXT_HEIGHT), colour(index)))
        captions.append(f"label {name}")
    _save(path, montage(pictures, 8, captions))


def _foreground(classes: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero((plane > 0) & (plane != IGNORE)) for plane in classes])


def _text(text: str, width: int) -> Image.Image:
    """One line. Too long a text loses its start, since the end of a path says most."""
    font = ImageFont.load_default(12)
    if not text.isascii():  # Pillow's own font has no accents
        font = ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), 11)
    strip = Image.new("RGB", (width, _TEXT_HEIGHT), "white")
    ImageDraw.Draw(strip).text((min(0, width - font.getlength(text)), 2), text, "black", font)
    return strip


def _save(path: Path, picture: Image.Image) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(png(picture))
