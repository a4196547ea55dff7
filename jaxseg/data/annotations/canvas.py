"""The picture on which the shapes of COCO, LabelMe and YOLO are drawn."""

from pathlib import Path

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.formats.contours import fill
from jaxseg.data.limits import MAX_ANNOTATED_PIXELS, MAX_OUTLINES_LENGTH, MAX_SHAPES, require_at_most
from jaxseg.data.structures import Structures
from jaxseg.errors import JaxsegError

_CENTRE = (0.483, 0.529)  # of a pixel, and a little off it, so that no line between whole points passes through


class Canvas:
    """Counts the work that a file asks for, and refuses it past the limits. Points are (x, y)."""

    def __init__(self, path: Path, like: Case, shapes: int) -> None:
        self.path, self._image = path, like.source
        grid = like.geometry.grid
        self.width, self.height, depth = grid.size if grid else like.geometry.shape[::-1]
        if depth > 1:
            raise JaxsegError(f"{path} annotates one picture, but {like.source} has {depth} slices. Give a 3D mask.")
        require_at_most(path, shapes, MAX_SHAPES, "shapes for one image")
        self.found = Structures((1, self.height, self.width), exhaustive=True)
        self._length = self._area = 0.0

    def require_size(self, width: float | None, height: float | None) -> None:
        """Where the file states the size of its picture."""
        if width and height and (width, height) != (self.width, self.height):
            raise JaxsegError(
                f"{self.path} was drawn on {width:g} x {height:g} pixels, but {self._image} is "
                f"{self.width} x {self.height}. Give the picture it was drawn on, the same way up."
            )

    def admit(self, points: np.ndarray) -> None:
        """Call before a shape is drawn, with its outline or two opposite corners."""
        size = np.array([self.width, self.height])
        if not (np.abs(points - size / 2) <= 2.5 * size).all():  # NaN fails too
            raise JaxsegError(f"{self.path} has a point far outside {self._image}. Give the picture it was drawn on.")
        self._length += np.abs(points - np.roll(points, 1, axis=0)).sum()
        self._area += np.minimum(np.ptp(points, axis=0), size).prod()
        require_at_most(self.path, self._length, MAX_OUTLINES_LENGTH, "pixels of outline for one image")
        require_at_most(self.path, self._area, MAX_ANNOTATED_PIXELS // 10, "pixels in the boxes of one image's shapes")

    def polygon(self, name: str, points: np.ndarray) -> None:
        """Add the pixels whose centres lie inside. The picture's top left corner is (0, 0)."""
        if len(points) > 2:
            self.admit(points)
            inside, box = fill([points[:, ::-1] - _CENTRE], np.array([self.height, self.width]), xor=False)
            self.found.add(name, inside, (0, *box))
