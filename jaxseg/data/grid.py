"""The scale at which a network sees anatomy, and the ways in which a scan may be brought to it."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jaxseg.data.case import Geometry
from jaxseg.errors import JaxsegError

Basis = Literal["spacing", "pixel", "field"]

ALIKE = 1.12  # scales within this factor are one to a network
_FAR = 1.3  # this far outside what training showed, a network that resizes every scan fails
_IMPLAUSIBLE = 16  # a pixel this many times the usual is in another unit


class Scale(NamedTuple):
    """By the scan's spacing, by taking its pixels for those of training, or by taking its field of view for theirs."""

    basis: Basis
    zoom: float  # network pixels for each of the scan's own, along the finer axis
    depth: float = 1.0  # and network slices

    def apart(self, other: "Scale") -> float:
        return max(apart(self.zoom, other.zoom), apart(self.depth, other.depth))


@dataclass(frozen=True)
class Width:
    """Of a label in the training scans: the logarithm of `components.width`, in network pixels."""

    label: int
    mean: float
    spread: float


@dataclass(frozen=True)
class Grid:
    """A network's input over (D, H, W). A depth of 1 takes each slice alone, and leaves the slices where they are.

    >>> grid = Grid((1, 64, 64), field=64, zoom=0.5, adaptive=True, sides=(128, 128))
    >>> grid.scales(Geometry((1, 32, 32)))
    [Scale(basis='field', zoom=2.0, depth=1.0), Scale(basis='pixel', zoom=0.5, depth=1.0)]
    """

    patch: tuple[int, ...]
    field: int  # network pixels across a training scan
    basis: Basis = "field"  # by which the training scans were scaled
    spacing: tuple[float, ...] | None = None  # of a network voxel in millimetres, if training had any
    zoom: float = 1.0  # of a typical training scan
    depth_zoom: float = 1.0
    adaptive: bool = False  # whether a scan's scale may be doubted, and decided from the evidence
    sides: tuple[int, int] | None = None  # the range of the training scans' longer side, in their own pixels
    extents: tuple[float, float] | None = None  # and in millimetres
    placeholders: bool = False  # whether every training header said 1 x 1 x 1
    widths: tuple[Width, ...] = ()

    @classmethod
    def fixed(cls, size: int, *, spacing: float | None = None, patches: bool = False) -> "Grid":
        """One rule for every scan: resampled to `spacing`, or kept as it is for `patches`, or else fitted to `size`."""
        basis: Basis = "spacing" if spacing else "pixel" if patches else "field"
        return cls((1, size, size), size, basis, (spacing,) * 3 if spacing else None)

    @property
    def axes(self) -> int:
        return 3 if self.patch[0] > 1 else 2

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.patch[-self.axes :]

    def scales(self, geometry: Geometry, name: object = "A scan") -> list[Scale]:
        """The plausible ones, the likeliest first."""
        side, pixel = longer_side(geometry), pixel_size(geometry)
        by_field, by_pixel = self.guess(geometry, "field"), self.guess(geometry, "pixel")
        guesses = [by_field, by_pixel] if self.basis == "field" else [by_pixel, by_field]
        if pixel and self.spacing and (self.adaptive or self.basis == "spacing"):
            by_spacing = self._by_spacing(geometry)
            if not self.adaptive or self.trusts(geometry):
                return [by_spacing]
            # The header stands if it gives a more usual field of view than the usual pixel would.
            stands = apart(by_spacing.zoom, by_field.zoom) < apart(by_pixel.zoom, by_field.zoom)
            if apart(by_spacing.zoom, self.zoom) < _IMPLAUSIBLE:
                guesses.insert(0 if stands else 2, by_spacing)
        elif self.basis == "spacing" and self.spacing and not self.adaptive:
            raise JaxsegError(
                f"{name} has no pixel spacing, but the model works at {self.spacing[-1]:g} mm. "
                "Give --pixel-size, or the scan as NIfTI, NRRD or DICOM."
            )
        elif not self.adaptive or _within(side, self.sides, ALIKE):
            return guesses[:1]
        distinct: list[Scale] = []
        for guess in guesses:
            if all(guess.apart(other) > ALIKE for other in distinct):
                distinct.append(guess)
        return distinct

    def guess(self, geometry: Geometry, basis: Basis) -> Scale:
        """The scale of a scan that has the training scans' field of view, or their pixel size."""
        return Scale(basis, self.field / longer_side(geometry) if basis == "field" else self.zoom, self.depth_zoom)

    def trusts(self, geometry: Geometry) -> bool:
        """Whether a scan's spacing settles its scale."""
        return bool(self.spacing and pixel_size(geometry)) and not self.doubts(geometry)

    def needs_guess(self, geometry: Geometry) -> bool:
        """Whether a scan's scale is left to the evidence, or to the user's word."""
        return self.adaptive and not self.trusts(geometry)

    def doubts(self, geometry: Geometry) -> bool:
        """Whether a scan's header and those of training disagree in a way that a lost header would explain."""
        pixel = pixel_size(geometry)
        if not (pixel and self.spacing) or geometry.pixel_size:
            return False
        factor = self._by_spacing(geometry).apart(self.guess(geometry, "pixel"))
        return factor > _IMPLAUSIBLE or (is_placeholder(geometry) != self.placeholders and factor > ALIKE)

    def is_far(self, geometry: Geometry) -> bool:
        """Whether one rule for every scan shows this one at a scale that training did not."""
        if self.adaptive or not self.sides:
            return False
        side, pixel = longer_side(geometry), pixel_size(geometry)
        if self.basis != "field":
            return self.doubts(geometry) or (
                self.basis == "pixel" and bool(pixel and self.spacing and apart(pixel, self.spacing[-1]) > _FAR**2)
            )
        return not (
            _within(side * pixel, self.extents, _FAR) if pixel and self.extents else _within(side, self.sides, _FAR)
        )

    def resized(self, geometry: Geometry, scale: Scale) -> tuple[int, ...]:
        """The (D, H, W) that the network sees of a scan."""
        lengths = geometry.shape[0] * scale.depth, *(length * scale.zoom for length in _extent(geometry))
        return tuple(max(round(length), 1) for length in lengths)

    def voxel(self, geometry: Geometry, scale: Scale) -> float:
        """How many of the network's voxels one of the scan's fills."""
        share = math.prod(self.resized(geometry, scale)) / math.prod(geometry.shape)
        if self.axes == 2 and geometry.is_volume and geometry.spacing and self.spacing and self.trusts(geometry):
            return share * geometry.spacing[0] / self.spacing[0]
        return share

    def _by_spacing(self, geometry: Geometry) -> Scale:
        pixel = pixel_size(geometry)
        assert pixel and self.spacing
        depth = geometry.spacing[0] / self.spacing[0] if geometry.spacing and self.axes == 3 else self.depth_zoom
        # Slices of nearly the network's thickness would only be blurred by resampling.
        return Scale("spacing", pixel / self.spacing[-1], depth if apart(depth, 1) > ALIKE else 1.0)


def pixel_size(geometry: Geometry) -> float | None:
    """In millimetres, along the finer axis of a slice."""
    return geometry.pixel_size or (min(geometry.spacing[1:]) if geometry.spacing else None)


def longer_side(geometry: Geometry) -> float:
    """Of a slice, in square pixels."""
    return max(_extent(geometry))


def is_placeholder(geometry: Geometry) -> bool:
    """Whether the header says 1 x 1 x 1, as converters write it when they know no better."""
    return not geometry.pixel_size and geometry.spacing == (1, 1, 1)


def apart(first: float, second: float) -> float:
    """The factor between two sizes, 1 or more."""
    return max(first / second, second / first)


def _extent(geometry: Geometry) -> list[float]:
    steps = geometry.spacing[1:] if geometry.spacing else (1.0, 1.0)
    return [count * step / min(steps) for count, step in zip(geometry.shape[1:], steps, strict=True)]


def _within(value: float, bounds: tuple[float, float] | None, slack: float) -> bool:
    return bounds is not None and bounds[0] / slack <= value <= bounds[1] * slack
