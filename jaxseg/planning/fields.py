"""The training scans' fields of view, and the grid that shows them all at one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxseg.data.case import Geometry
from jaxseg.data.grid import ALIKE, Basis, Grid, Width, is_placeholder, longer_side, pixel_size
from jaxseg.planning.fingerprint import Fingerprint

_FITTING = 90  # per cent of the training scans fit the network's input. The others take several windows
_NEAR_NATIVE = 0.93  # a zoom this near 1 would only blur
_CLEARLY_STEADIER = 0.8


@dataclass(frozen=True)
class Fields:
    """Lengths are in millimetres for the basis "spacing", in pixels for "pixel", and in whole fields for "field"."""

    basis: Basis
    typical: float  # the median field of view
    wide: float  # what most scans fit in
    pixel: float  # the median pixel
    seen: Grid  # at a zoom of 1, with the ranges that training shows

    @classmethod
    def of(cls, geometries: Sequence[Geometry], found: Fingerprint | None) -> Self:
        sides = [longer_side(geometry) for geometry in geometries]
        seen = Grid((1, 1, 1), 1, sides=(int(min(sides)), round(max(sides))))
        measured = [geometry for geometry in geometries if pixel_size(geometry)]
        if 2 * len(measured) >= len(geometries):
            # Where some headers say 1 x 1 x 1, the larger group sets the scale, and the grid doubts the others.
            placeholders = 2 * sum(map(is_placeholder, measured)) > len(measured)
            measured = [geometry for geometry in measured if is_placeholder(geometry) == placeholders]
            pixels = np.array([pixel_size(geometry) for geometry in measured])
            extents, pixel = pixels * [longer_side(geometry) for geometry in measured], float(np.median(pixels))
            thickness = float(np.median([geometry.spacing[0] if geometry.spacing else pixel for geometry in measured]))
            span = float(extents.min()), float(extents.max())
            seen = replace(seen, spacing=(thickness, pixel, pixel), extents=span, placeholders=placeholders)
            return cls("spacing", float(np.median(extents)), _wide(extents), pixel, seen)
        if found and max(sides) > ALIKE * min(sides) and _are_crops(found):
            return cls("pixel", float(np.median(sides)), _wide(sides), 1.0, seen)
        return cls("field", 1.0, 1.0, 1 / float(np.median(sides)), seen)

    @property
    def native(self) -> float:
        """The size at which a typical scan keeps its own resolution."""
        return self.wide / self.pixel

    def grid(self, size: int, window: int) -> Grid:
        """One that shows `wide` in `size` pixels, and decides doubtful scales from the evidence."""
        zoom = 1.0 if _NEAR_NATIVE <= self.native / size <= 1 else size / self.native
        field, spacing = round(zoom * self.typical / self.pixel), self.seen.spacing
        spacing = spacing and (spacing[0], *(step / zoom for step in spacing[1:]))
        patch = (1, window, window)
        return replace(self.seen, patch=patch, field=field, basis=self.basis, spacing=spacing, zoom=zoom, adaptive=True)

    def remembered_by(self, grid: Grid) -> Grid:
        """A fixed grid with what it needs to notice a scan that is unlike those of training."""
        zoom = self.pixel / grid.spacing[-1] if grid.spacing else 1.0
        spacing = grid.spacing or self.seen.spacing
        return replace(self.seen, patch=grid.patch, field=grid.field, basis=grid.basis, spacing=spacing, zoom=zoom)


def label_widths(found: Fingerprint, grid: Grid) -> tuple[Width, ...]:
    widths = []
    for label, structures in found.structures.items():
        logarithms = np.log([one.width * grid.scales(one.geometry)[0].zoom for one in structures])
        widths.append(Width(label, float(logarithms.mean()), float(logarithms.std())))
    return tuple(widths)


def _wide(lengths: Sequence[float] | np.ndarray) -> float:
    return float(np.percentile(lengths, _FITTING, method="higher"))


def _are_crops(found: Fingerprint) -> bool:
    """Whether structures keep their width in pixels, from picture to picture, better than their share of the side."""
    in_pixels = in_shares = 0.0
    for structures in found.structures.values():
        in_pixels += float(np.std(np.log([one.width for one in structures])))
        in_shares += float(np.std(np.log([one.width / longer_side(one.geometry) for one in structures])))
    return in_pixels < _CLEARLY_STEADIER * in_shares
