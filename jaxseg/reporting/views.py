"""A few planes that show a scan's masks well, zoomed to the anatomy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from jaxseg.data.case import Case
from jaxseg.data.intensity import looks_like_ct
from jaxseg.data.labels import Coverage
from jaxseg.reporting import figures

Window = tuple[float, float]  # the values that are shown as black and as white

_AXES = ("slice", "row", "column")
_CONTEXT, _LEAST_PIXELS = 1.6, 48  # a view's side: times that of the masks, and at least
_SOFT_TISSUE = 400  # Hounsfield units


@dataclass(frozen=True, eq=False)
class View:
    title: str
    pixels: np.ndarray  # (h, w, C), the scan's own values
    masks: Sequence[Coverage]  # (h, w)
    extent: tuple[float, float]  # its true height and width


def labelled(mask: Coverage) -> np.ndarray:
    return mask.table.any(1)[mask.rows]


def telling_views(case: Case, masks: Sequence[Coverage]) -> list[View]:
    """A picture itself, or the plane along each axis of a volume that shows the most of the first mask with a label."""
    if not case.geometry.is_volume:
        return [view(case, masks, 0, 0)]
    along = next((found for found in map(_areas, masks) if found[0].any()), None) or _areas(masks[0])
    views = []
    for axis, areas in enumerate(along):
        shown = np.sqrt(areas / areas.max(0).clip(min=1)).sum(1)  # a small label counts as much as a large one
        views.append(view(case, masks, axis, int(shown.argmax()) if shown.any() else len(shown) // 2))
    return views


def _areas(mask: Coverage) -> list[np.ndarray]:
    """For each axis, (planes, rows of the mask's table): the labelled pixels. By slice, to keep temporaries small."""
    kinds, is_label = len(mask.table), mask.table.any(1)
    areas = [np.zeros((length, kinds), int) for length in mask.rows.shape]
    for index, plane in enumerate(mask.rows):
        if plane.min() == plane.max() and not is_label[plane.flat[0]]:
            continue
        places = np.divmod(np.flatnonzero(is_label.take(plane)), plane.shape[1])
        for total, along in zip((areas[0][index : index + 1], *areas[1:]), (0, *places), strict=True):
            total += np.bincount(along * kinds + plane[places].astype(int), minlength=total.size).reshape(total.shape)
    return areas


def view(case: Case, masks: Sequence[Coverage], axis: int, index: int) -> View:
    """One plane, cut to a square around its masks. Across the slices, the last of them is on top."""

    def plane(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, axis, 0)[index][:: -1 if axis else 1]

    pixels, masks = plane(case.pixels), [replace(mask, rows=plane(mask.rows)) for mask in masks]
    steps = np.delete(case.geometry.spacing or (1, 1, 1), axis)
    shape, marked = np.array(pixels.shape[:2]), np.argwhere(np.logical_or.reduce([labelled(one) for one in masks]))
    first, last = (marked.min(0), marked.max(0) + 1) if len(marked) else (0 * shape, shape)
    side = max(_CONTEXT * ((last - first) * steps).max(), _LEAST_PIXELS * steps.min())
    lengths = np.minimum(np.ceil(side / steps), shape).astype(int)
    starts = ((first + last - lengths) // 2).clip(0, shape - lengths)
    box = tuple(map(slice, starts, starts + lengths))
    title = f"{_AXES[axis]} {index}" if case.geometry.is_volume else case.source.name
    return View(title, pixels[box], [replace(mask, rows=mask.rows[box]) for mask in masks], tuple(lengths * steps))


def thinned(one: View, side: int) -> View:
    """A copy with no more pixels than are needed to draw it, which does not keep its scan in memory."""
    steps = tuple(slice(None, None, max(length // (2 * side), 1)) for length in one.pixels.shape[:2])
    masks = [replace(mask, rows=mask.rows[steps].copy()) for mask in one.masks]
    return replace(one, pixels=one.pixels[steps].copy(), masks=masks)


def ct_window(case: Case, views: Sequence[View]) -> Window | None:
    """For CT, about the typical label's tissue, so that it can serve every scan."""
    if not (case.modality == "CT" or looks_like_ct(case.pixels[..., 0])):
        return None
    levels = [
        np.median(one.pixels[inside, 0])
        for one in views
        for label in range(1, one.masks[0].table.shape[1] + 1)
        if (inside := one.masks[0].covers(label)).any()
    ]
    level = float(np.median(levels or [0]))
    half = max(_SOFT_TISSUE / 2, abs(level))
    return level - half, level + half


def drawn(views: Sequence[View], side: int, window: Window | None = None) -> list[list[Image.Image]]:
    """For each view, the bare image and then one under each mask. All share a window, by default their own."""
    values = np.concatenate([one.pixels[:: 1 + len(one.pixels) // side, :, 0].ravel() for one in views])
    low, high = window or np.percentile(values.astype(np.float32), [0.1, 99.9]).tolist()
    rows = []
    for one in views:
        image = one.pixels
        if image.dtype != np.uint8 or image.shape[-1] != 3:
            image = np.interp(image[..., :1], [low, high], [0, 255 * (high > low)]).astype(np.uint8).repeat(3, -1)
        height, width = np.ceil(np.divide(one.extent, max(one.extent)) * side).astype(int).tolist()
        bare = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        image = np.asarray(bare.convert("L").convert("RGB"))  # a red label would vanish on a retina
        rows.append([bare, *(figures.under(image, mask) for mask in one.masks)])
    return rows
