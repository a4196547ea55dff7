"""LabelMe's shapes, drawn with Pillow as its own converter draws them: an outline belongs to its shape."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from jaxseg.data.annotations.canvas import Canvas
from jaxseg.data.annotations.documents import LabelMe, LabelMeShape
from jaxseg.data.case import Case
from jaxseg.data.limits import MAX_POLYGON_POINTS, require_at_most
from jaxseg.data.structures import BACKGROUND, Structures, name_key

_AREAS = ("polygon", "oriented_rectangle", "rotation", "rectangle", "circle", "mask")


def read(path: Path, document: LabelMe, like: Case) -> Structures:
    canvas = Canvas(path, like, len(document.shapes))
    canvas.require_size(document.image_width, document.image_height)
    for shape in document.shapes:
        if (shape.shape_type or "polygon") not in _AREAS or len(shape.points) < 2:
            canvas.found.notes = ("Points and lines enclose no area, and are left out",)
            continue
        require_at_most(path, len(shape.points), MAX_POLYGON_POINTS, "points in one shape")
        inside, box = _drawn(shape, canvas)
        if name_key(shape.label) == BACKGROUND:  # a hole in what was drawn before
            canvas.found.mask[0][box][inside] = 0
        else:
            canvas.found.add(shape.label, inside, (0, *box))
    return canvas.found


def _drawn(shape: LabelMeShape, canvas: Canvas) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The shape's pixels, in the box around it."""
    points = np.array(shape.points)
    if shape.shape_type == "circle":  # its centre, and a point on it
        radius = np.hypot(*(points[1] - points[0]))
        points = np.array([points[0] - radius, points[0] + radius])
    canvas.admit(points)
    points = points.astype(int)  # as Pillow does
    low, high = points.min(axis=0), points.max(axis=0)
    first, last = (corner.clip(0, (canvas.width, canvas.height)) for corner in (low, high + 1))
    picture = Image.new("1", tuple((last - first).tolist()))
    draw, corners = ImageDraw.Draw(picture), [*(low - first).tolist(), *(high - first).tolist()]
    if shape.shape_type == "circle":
        draw.ellipse(corners, fill=1, outline=1)
    elif shape.shape_type == "rectangle":
        draw.rectangle(corners, fill=1)
    elif shape.shape_type == "mask":
        patch = PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(shape.mask or "")))
        if np.abs(patch.size - (high + 1 - low)).max() > 1:
            raise ValueError(f"the mask of a shape named {shape.label} has another size than its box")
        picture.paste(Image.fromarray(np.atleast_3d(np.asarray(patch))[..., 0] > 0), (corners[0], corners[1]))
    else:
        draw.polygon((points - first).ravel().tolist(), fill=1, outline=1)
    return np.asarray(picture, bool).reshape((last - first)[::-1]), (slice(first[1], last[1]), slice(first[0], last[0]))
