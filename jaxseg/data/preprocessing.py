"""What is done to a case before a model sees it: decided for a data set, and saved with the model."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jaxseg.data.case import Case, Stack, is_grey
from jaxseg.data.intensity import Scaling
from jaxseg.data.limits import require_within_limits
from jaxseg.data.summary import CaseSummary, summarise
from jaxseg.data.tiling import Tiling
from jaxseg.errors import JaxsegError, refuse

__all__ = ["CaseSummary", "Preprocessing", "as_float", "fit_preprocessing", "summarise"]

_AIR_TO_BONE = Scaling("ct", -1000.0, 1000.0)


@dataclass(frozen=True)
class Preprocessing:
    """
    >>> wide = Case.from_array(np.full((2, 8), 255, np.uint8))
    >>> Preprocessing(size=4).slices(wide)[0, :, 0, 0].tolist()
    [0.0, 1.0, 0.0, 0.0]
    """

    size: int
    scalings: tuple[Scaling, ...] = (Scaling("8-bit"),)  # one for each channel
    colour: bool = False  # the channels are red, green and blue, so grey may stand in for them
    spacing: float | None = None  # millimetres per pixel that slices are resampled to
    patches: bool = False  # without a spacing: keep the case's own resolution instead of fitting `size`
    stack_depth: int = 0  # the most numbered pictures that may form one scan

    @property
    def channels(self) -> int:
        return len(self.scalings)

    def tiling(self, case: Case) -> Tiling:
        shape, spacing, name = case.geometry.shape[1:], case.geometry.spacing, case.record.name
        if self.spacing and not spacing:
            raise JaxsegError(
                f"{name} has no pixel spacing, but the model works at {self.spacing:g} mm. "
                "Give it as NIfTI, NRRD or DICOM, or train without a spacing."
            )
        pixel = spacing[1:] if spacing else (1.0, 1.0)
        extent = [count * length for count, length in zip(shape, pixel, strict=True)]
        target = self.spacing or (min(pixel) if self.patches else max(extent) / self.size)
        height, width = (max(round(length / target), 1) for length in extent)
        require_within_limits(f"{name}, once resampled,", 1, height, width)
        return Tiling(shape, (height, width), self.size)

    def check(self, case: Case) -> None:
        """Refuse a case that the model cannot take."""
        self._fitting_channels(case)
        self.tiling(case)

    def planes(self, case: Case) -> Iterator[np.ndarray]:
        """Each slice scaled, resized and padded. 8-bit slices stay uint8 until `as_float`."""
        pixels, tiling = self._fitting_channels(case), self.tiling(case)
        rules = _stack_rules(self.scalings, case.stack) if case.stack else _rules(self.scalings, pixels)
        rules = rules[: pixels.shape[-1]]
        if self.scalings[0].kind == "8-bit" and any(rule.kind == "relative" for rule in rules):
            logging.getLogger(__name__).warning(
                "%s is deeper than the 8-bit images the model knows, so it is scaled by its own range.",
                case.record.name,
            )
        plain = pixels.dtype == np.uint8 and all(rule.kind == "8-bit" for rule in rules)
        for plane in pixels:
            if not plain:
                plane = np.stack([rule(plane[..., index]) for index, rule in enumerate(rules)], axis=-1)
            fitted = tiling.fit(plane)
            yield fitted if fitted.shape[-1] == self.channels else fitted.repeat(self.channels, axis=-1)

    def windows(self, case: Case) -> Iterator[np.ndarray]:
        """What the model sees, float32 (size, size, C): each slice in turn, and its windows row by row."""
        corners = self.tiling(case).corners
        for plane in self.planes(case):
            for top, left in corners:
                yield as_float(plane[top : top + self.size, left : left + self.size])

    def slices(self, case: Case) -> np.ndarray:
        """All of a case's windows at once: (n, size, size, C)."""
        return np.stack(list(self.windows(case)))

    def _fitting_channels(self, case: Case) -> np.ndarray:
        pixels, name = case.pixels, case.record.name
        if pixels.dtype == np.uint8 and all(rule.low < 0 for rule in self.scalings):
            raise JaxsegError(f"{name} is 8-bit, but the model takes CT values. Give the original scan.")
        if not case.record.images and pixels.shape[-1] == 4 != self.channels and pixels[..., 3].min() == 255:
            pixels = pixels[..., :3]  # an opaque RGBA array
        if self.channels == 1 and is_grey(pixels):
            pixels = pixels[..., :1]
        if pixels.shape[-1] != self.channels and not (self.colour and pixels.shape[-1] == 1):
            raise JaxsegError(
                f"{name} has {pixels.shape[-1]} channel(s), but the model takes {self.channels}. "
                "Give the channels it was trained on, in the same order."
            )
        return pixels


def _rules(scalings: tuple[Scaling, ...], pixels: np.ndarray) -> list[Scaling]:
    return [rule.for_values(channel) for rule, channel in zip(scalings, np.moveaxis(pixels, -1, 0), strict=False)]


@lru_cache(8)  # each of a stack's slices asks
def _stack_rules(scalings: tuple[Scaling, ...], stack: Stack) -> list[Scaling]:
    return _rules(scalings, stack.pixels)


def as_float(plane: np.ndarray) -> np.ndarray:
    return np.divide(plane, 255, dtype=np.float32) if plane.dtype == np.uint8 else plane


def fit_preprocessing(
    summaries: Sequence[CaseSummary],
    *,
    size: int,
    window: tuple[float, float] | None = None,
    spacing: float | None = None,
    patches: bool = False,
    per_scan: bool = False,
    stack_depth: int = 0,
) -> Preprocessing:
    """Decide from the cases' kinds of pixel. `window` is (level, width), and `spacing` millimetres per pixel.

    `per_scan` scales every channel but CT by its scan's own brightness.
    """
    if window and not (np.isfinite(window).all() and window[1] > 0):
        raise JaxsegError(f"The window is {window}. Give a level and a positive width, such as 40 400.")
    if spacing is not None and not 0 < spacing < np.inf:
        raise JaxsegError(f"The spacing is {spacing}. Give a positive number of millimetres.")
    widest = max(summaries, key=lambda summary: summary.channels)
    refuse(
        f"{summary.name} has {summary.channels} channel(s), but {widest.name} has {widest.channels}. "
        "Give every case the same channels."
        for summary in summaries
        if summary.channels != widest.channels and not (widest.colour and summary.channels == 1)
    )
    ct = [_is_ct(summaries, channel) for channel in range(widest.channels)]
    other = Scaling(
        "body" if per_scan else "8-bit" if all(summary.dtype == "uint8" for summary in summaries) else "relative"
    )
    fixed = _AIR_TO_BONE
    if window:
        fixed = Scaling("window", window[0] - window[1] / 2, window[0] + window[1] / 2)
        other = other if any(ct) else fixed  # beside a CT channel, PET keeps its own scale
    scalings = tuple(fixed if is_ct else other for is_ct in ct)
    return Preprocessing(size, scalings, widest.colour, spacing, patches, stack_depth)


def _is_ct(summaries: Sequence[CaseSummary], channel: int) -> bool:
    votes = sum(
        summary.dtype != "uint8"
        and (summary.modality == "CT" if summary.modality else summary.hounsfield[channel % summary.channels])
        for summary in summaries
    )
    return 2 * votes > len(summaries)
