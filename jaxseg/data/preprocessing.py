"""What is done to a case before a model sees it: decided for a data set, and saved with the model."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from jaxseg.data.case import Case, Stack, is_grey
from jaxseg.data.grid import Grid, Scale
from jaxseg.data.intensity import Scaling
from jaxseg.data.limits import require_within_limits
from jaxseg.data.summary import CaseSummary
from jaxseg.data.tiling import Tiling
from jaxseg.errors import JaxsegError, refuse

_AIR_TO_BONE = Scaling("ct", -1000.0, 1000.0)
# Each slice of a stack asks for its rules, and so does a scan's review.
_RULES: WeakKeyDictionary[Case | Stack, dict[tuple[Scaling, ...], list[Scaling]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Preprocessing:
    """Where no `scale` is given, a case is taken at the grid's likeliest scale.

    >>> wide = Case.from_array(np.full((2, 8), 255, np.uint8))
    >>> Preprocessing(Grid.fixed(4)).slices(wide)[0, :, 0, 0].tolist()
    [0.0, 1.0, 0.0, 0.0]
    """

    grid: Grid
    scalings: tuple[Scaling, ...] = (Scaling("8-bit"),)  # one for each channel
    colour: bool = False  # the channels are red, green and blue, so grey may stand in for them
    stack_depth: int = 0  # the most numbered pictures that may form one scan
    channel_names: tuple[str, ...] = ()  # what the files of a case were called, where it had several
    trims: bool = False  # whether a 3D network's windows leave out the empty space around a volume's content

    @property
    def channels(self) -> int:
        return len(self.scalings)

    def tiling(self, case: Case, scale: Scale | None = None) -> Tiling:
        geometry, name = case.geometry, case.record.name
        if self.grid.axes == 3 and not geometry.is_volume:
            raise JaxsegError(f"{name} is one slice, but the model is 3D. Give the whole volume, or train unet_light.")
        resized = self.grid.resized(geometry, scale or self.grid.scales(geometry, name)[0])
        held = resized if self.grid.axes == 3 else (1, *resized[1:])
        require_within_limits(f"{name}, once resampled,", *held)
        return Tiling(geometry.shape, resized, self.grid.patch)

    def check(self, case: Case) -> None:
        """Refuse a case that the model cannot take."""
        self._fitting_channels(case)
        self.tiling(case)

    def scaled(self, case: Case, chosen: slice = slice(None)) -> Iterator[np.ndarray]:
        """The `chosen` slices with the model's intensities and channels. 8-bit ones stay uint8 until `as_float`."""
        pixels = self._fitting_channels(case)
        rules = self._rules_for(case, pixels)
        if self.scalings[0].kind == "8-bit" and rules[0].kind == "relative":
            logging.getLogger(__name__).warning(
                "%s is deeper than the 8-bit images the model knows, so it is scaled by its own range.",
                case.record.name,
            )
        plain = pixels.dtype == np.uint8 and all(rule.kind == "8-bit" for rule in self.scalings)
        for plane in pixels[chosen]:
            if plane.shape[-1] != self.channels:
                plane = plane.repeat(self.channels, axis=-1)
            yield plane if plain else np.stack([rule(plane[..., index]) for index, rule in enumerate(rules)], axis=-1)

    def scale_values(self, case: Case, values: np.ndarray) -> np.ndarray:
        """Some of a case's pixels (..., C), as the model sees them."""
        pixels = self._fitting_channels(case)
        rules = enumerate(self._rules_for(case, pixels))
        return np.stack([rule(values[..., index % pixels.shape[-1]]) for index, rule in rules], axis=-1)

    def windows(self, case: Case, scale: Scale | None = None) -> Iterator[np.ndarray]:
        """What the model sees, as float32, in the order of `Tiling.corners`."""
        tiling = self.tiling(case, scale)
        return map(as_float, tiling.cut(tiling.resize(self.scaled(case))))

    def tiled(self, case: Case, scale: Scale | None = None) -> tuple[Tiling, Iterator[np.ndarray]]:
        """The windows that a prediction needs, and the tiling that restores their outputs."""
        tiling = self.tiling(case, scale)
        if not self.trims:
            return tiling, self.windows(case, scale)
        volume = np.stack(list(tiling.resize(self.scaled(case))))
        tiling = tiling.around(volume.any(-1))
        return tiling, map(as_float, tiling.cut(volume))

    def slices(self, case: Case) -> np.ndarray:
        """All of a case's windows at once: (n, h, w, C)."""
        return np.stack(list(self.windows(case)))

    def _rules_for(self, case: Case, pixels: np.ndarray) -> list[Scaling]:
        known = _RULES.setdefault(case.stack or case, {})
        if self.scalings not in known:
            known[self.scalings] = _rules(self.scalings, case.stack.pixels if case.stack else pixels)
        return known[self.scalings]

    def _fitting_channels(self, case: Case) -> np.ndarray:
        pixels, name = case.pixels, case.record.name
        if pixels.dtype == np.uint8 and all(rule.low < 0 for rule in self.scalings):
            raise JaxsegError(f"{name} is 8-bit, but the model takes CT values. Give the original scan.")
        if not case.record.images and pixels.shape[-1] == 4 != self.channels and pixels[..., 3].min() == 255:
            pixels = pixels[..., :3]  # an opaque RGBA array
        if self.channels == 1 and is_grey(pixels):
            pixels = pixels[..., :1]
        if pixels.shape[-1] != self.channels and not (self.colour and pixels.shape[-1] == 1):
            files = f" ({', '.join(self.channel_names)})" if self.channel_names else ""
            raise JaxsegError(
                f"{name} has {pixels.shape[-1]} channel(s), but the model takes {self.channels}{files}. "
                "Give the channels it was trained on, in the same order."
            )
        return pixels


def _rules(scalings: tuple[Scaling, ...], pixels: np.ndarray) -> list[Scaling]:
    """For each of the model's channels. Grey stands in for them all."""
    return [rule.for_values(pixels[..., index % pixels.shape[-1]]) for index, rule in enumerate(scalings)]


def as_float(plane: np.ndarray) -> np.ndarray:
    return np.divide(plane, 255, dtype=np.float32) if plane.dtype == np.uint8 else plane


def fit_preprocessing(
    summaries: Sequence[CaseSummary],
    grid: Grid,
    *,
    window: tuple[float, float] | None = None,
    scaling: Scaling | None = None,
    stack_depth: int = 0,
) -> Preprocessing:
    """Decide from the cases' kinds of pixel. `window` is (level, width), and `scaling` is for all channels but CT."""
    widest = widest_case(summaries)
    ct = [is_ct(summaries, channel) for channel in range(widest.channels)]
    other = scaling or Scaling("8-bit" if all(summary.dtype == "uint8" for summary in summaries) else "relative")
    fixed = _AIR_TO_BONE
    if window:
        fixed = Scaling("window", window[0] - window[1] / 2, window[0] + window[1] / 2)
        other = other if any(ct) else fixed  # beside a CT channel, PET keeps its own scale
    scalings = tuple(fixed if found else other for found in ct)
    return Preprocessing(grid, scalings, widest.colour, stack_depth, trims=grid.axes == 3)


def widest_case(summaries: Sequence[CaseSummary]) -> CaseSummary:
    """One with all the channels. Cases that differ by more than grey among colour are refused."""
    widest = max(summaries, key=lambda summary: summary.channels)
    refuse(
        f"{summary.name} has {summary.channels} channel(s), but {widest.name} has {widest.channels}. "
        "Give every case the same channels."
        for summary in summaries
        if summary.channels != widest.channels and not (widest.colour and summary.channels == 1)
    )
    return widest


def is_ct(summaries: Sequence[CaseSummary], channel: int) -> bool:
    def votes(summary: CaseSummary) -> bool:
        if summary.dtype == "uint8" or summary.modality not in (None, "CT"):
            return False
        # In nnU-Net's files "CT" names a way to normalise, which PET gets too. So it needs values below water's.
        declared = summary.modality == "CT" and summary.channels == 1 and summary.low < 0
        return declared or summary.hounsfield[channel % summary.channels]

    return 2 * sum(map(votes, summaries)) > len(summaries)
