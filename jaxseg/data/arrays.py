"""Scans and masks that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxseg.data.case import Case, Record
from jaxseg.data.formats.raster import Raster
from jaxseg.data.label_values import as_label_values
from jaxseg.data.limits import require_within_limits
from jaxseg.data.listing import PART_SPELLINGS, Listing
from jaxseg.errors import JaxsegError, unknown

Spacing = float | Sequence[float] | None

_MOST_CHANNELS = 4  # that a last axis is taken for, where nothing else tells (H, W, C) from (D, H, W)


@dataclass(frozen=True, eq=False, repr=False)
class Arrays:
    """A data set for `train` and `evaluate`. Each argument is a list, or a stack along a first axis.

    Attributes:
        images: raw values, each (H, W), (H, W, C), (D, H, W) or (D, H, W, C). Sizes may differ.
        masks: whole numbers, each of its image's shape without the channels.
        patients: an id for each image, so that no patient is in two parts of the split.
        spacing: millimetres for each axis, such as (3.0, 0.8, 0.8), or a list of those with one for each image.
        splits: "train", "val" or "test" for each image. By default the split is drawn.
        classes: a class for each whole image.

    >>> Arrays(np.zeros((2, 5, 8, 8)), np.ones((2, 5, 8, 8))).case(0).pixels.shape
    (5, 8, 8, 1)
    """

    images: Any
    masks: Any = None
    patients: Any = None
    spacing: Any = None
    splits: Any = None
    classes: Any = None

    def __post_init__(self) -> None:
        columns = {name: getattr(self, name) for name in ("images", "masks", "patients", "splits", "classes")}
        for name, column in (columns | {"spacing": self._spacings}).items():
            if column is None and name != "images":
                continue
            if isinstance(column, str) or not hasattr(column, "__len__") or not len(column):
                raise JaxsegError(f"Arrays: {name} is {type(column).__name__}, or empty. Give a list or a stack.")
            if len(column) != len(self.images):
                raise JaxsegError(f"Arrays: {name} has {len(column)} entries for {len(self.images)} images.")

    def __str__(self) -> str:
        return "arrays"

    def listing(self, *, masks: bool | None) -> Listing:
        if masks and self.masks is None:
            raise JaxsegError("Arrays: a segmenter needs masks. Give them after the images.")
        source = self if masks is not False else replace(self, masks=None)
        columns = (
            [None] * len(self.images) if column is None else list(map(str, column))
            for column in (self.patients, self.splits, self.classes)
        )
        records = []
        for index, (patient, split, label) in enumerate(zip(*columns, strict=True)):
            if split and split.lower() not in PART_SPELLINGS:
                raise unknown("part of a split", split, PART_SPELLINGS)
            part = split and PART_SPELLINGS[split.lower()]
            records.append(Record(f"array {index}", (), patient=patient, split=part, label=label, held=(source, index)))
        return Listing(records)

    def read(self, record: Record) -> Case:
        assert record.held
        case = self.case(record.held[1])
        return replace(case, record=record, geometry=case.geometry.with_pixel_size(record.pixel_size))

    def case(self, index: int) -> Case:
        name, spacing = f"array {index}", None if self._spacings is None else self._spacings[index]
        image = as_numbers(self.images[index], name)
        if self.masks is None:
            return as_case(image, name, spacing)
        mask = as_numbers(self.masks[index], f"The mask of {name}")
        if mask.ndim > 2 and mask.shape[-1] == 1:
            mask = mask[..., 0]
        if mask.ndim not in (2, 3) or mask.shape not in (image.shape, image.shape[:-1]):
            raise JaxsegError(
                f"{name} has shape {image.shape}, and its mask {mask.shape}. Give channels last, and one label a pixel."
            )
        case = as_case(image.reshape(*(1, *mask.shape)[-3:], -1), name, spacing)
        values = as_label_values(Path(f"The mask of {name}"), Raster(mask.reshape(*case.geometry.shape, 1)))
        return replace(case, mask=values)

    @property
    def _spacings(self) -> Any:
        if self.spacing is None or np.ndim(self.spacing) == 2:
            return self.spacing
        return [self.spacing] * len(self.images)


def as_numbers(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise JaxsegError(f"{name} cannot be read as an array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise JaxsegError(f"{name} is a {type(value).__name__} of no real numbers. Give an array of them, or a file.")
    return array


def as_case(array: np.ndarray, name: str, spacing: Spacing = None, channels: int | None = None) -> Case:
    """Three axes are a volume, unless the last is short or is the model's `channels`."""
    if array.ndim == 3 and array.shape[-1] > _MOST_CHANNELS and array.shape[-1] != channels:
        array = array[..., None]
    case = Case.from_array(array, name)
    require_within_limits(name, *case.pixels.shape)
    return with_spacing(case, spacing)


def with_spacing(case: Case, spacing: Spacing) -> Case:
    if spacing is None:
        return case
    steps, axes = as_numbers(spacing, "The spacing").astype(float).ravel().tolist(), 2 + case.geometry.is_volume
    if len(steps) not in (1, axes, 3) or not all(0 < step < np.inf for step in steps):
        raise JaxsegError(f"The spacing is {spacing}. Give positive millimetres: one number, or {axes} for the axes.")
    if len(steps) == 1:
        return replace(case, geometry=case.geometry.with_pixel_size(steps[0]))
    steps = [min(steps), *steps][-3:]
    return replace(case, geometry=replace(case.geometry, spacing=tuple(steps), pixel_size=min(steps[1:])))
