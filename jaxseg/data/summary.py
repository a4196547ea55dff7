"""The few facts about each case from which a whole set's labels and preprocessing are decided."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from jaxseg.data.case import Case, is_grey
from jaxseg.data.intensity import looks_like_ct
from jaxseg.data.label_values import occupied
from jaxseg.data.structures import Legend
from jaxseg.errors import JaxsegError

FLAT_SHARE = 0.05  # a real label has at least this share of its pixels inside flat areas
_MAX_BLURRED_VALUES = 1024
_MAX_MASK_VALUES = 1_000_000
_LEAST_OBJECTS, _OBJECTS_EXAMINED = 5, 16


@dataclass(frozen=True, eq=False, slots=True)
class CaseSummary:
    name: str
    shape: tuple[int, ...]  # (D, H, W)
    spacing: tuple[float, ...] | None
    channels: int
    colour: bool  # whether the channels are one picture's red, green and blue
    dtype: str
    low: float
    high: float
    modality: str | None
    hounsfield: tuple[bool, ...]  # for each channel, whether its values look like a CT's
    tally: np.ndarray | None  # a row for each mask value: the value, its pixels, and those in flat areas and at edges
    mask_name: str = ""
    legend: Legend | None = None
    palette: dict[int, int] | None = None
    lone_pieces: float | None = None  # the share of the mask's values that are one piece each, if it has many
    notes: tuple[str, ...] = ()
    pixel_size: float | None = None  # as the user gave it

    @property
    def label_counts(self) -> dict[int, int]:
        """Pixels for each of the mask's own values."""
        return {} if self.tally is None else {value: count for value, count, *_ in self.tally.tolist()}


def summarise(case: Case) -> CaseSummary:
    pixels = case.pixels
    picture = len(case.record.images) <= 1 and (case.geometry.grid is None or pixels.dtype == np.uint8)
    if picture and is_grey(pixels):
        pixels = pixels[..., :1]
    tally = None if case.mask is None else _tally(case.mask, case.record.mask_name)
    return CaseSummary(
        name=case.record.name,
        shape=case.geometry.shape,
        spacing=case.geometry.spacing,
        pixel_size=case.geometry.pixel_size,
        channels=pixels.shape[-1],
        colour=picture and pixels.shape[-1] == 3,
        dtype=pixels.dtype.name,
        low=float(pixels.min()),
        high=float(pixels.max()),
        modality=case.modality,
        hounsfield=tuple(map(looks_like_ct, np.moveaxis(pixels, -1, 0))),
        tally=tally,
        mask_name=case.record.mask_name,
        legend=case.legend,
        palette=case.palette,
        lone_pieces=None if case.mask is None or tally is None or case.legend else _lone_pieces(case.mask, tally),
        notes=case.notes,
    )


def _tally(mask: np.ndarray, name: object) -> np.ndarray:
    """Real labels form flat areas and the greys of a blurred edge do not, so both are counted."""
    pixels, flat, edge = Counter[int](), Counter[int](), Counter[int]()
    for plane in mask:
        inner = plane[1:-1, 1:-1]
        edge.update(_counts(np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])))
        if not plane.any():
            pixels[0] += plane.size
            flat[0] += inner.size
            continue
        neighbours = (plane[:-2, 1:-1], plane[2:, 1:-1], plane[1:-1, :-2], plane[1:-1, 2:])
        pixels.update(_counts(plane))
        flat.update(_counts(inner[np.logical_and.reduce([inner == other for other in neighbours])]))
        if len(pixels) > max(_MAX_BLURRED_VALUES, min(4 * len(flat), _MAX_MASK_VALUES)):
            raise JaxsegError(
                f"{name} has {len(pixels):,} values, too many for a mask. "
                "Export it without smoothing or JPEG compression."
            )
    return np.array([(value, count, flat[value], edge[value]) for value, count in sorted(pixels.items()) if count])


def _lone_pieces(mask: np.ndarray, tally: np.ndarray) -> float | None:
    values, pixels, flat = tally[tally[:, 0] != 0, :3].T
    if len(values) < _LEAST_OBJECTS or np.mean(flat >= FLAT_SHARE * pixels) < 0.5:
        return None
    from scipy import ndimage

    lone = []
    for value in values[:: -(-len(values) // _OBJECTS_EXAMINED)].tolist():
        inside = mask == value
        spans = map(np.flatnonzero, occupied(inside))
        box = inside[tuple(slice(span[0], span[-1] + 1) for span in spans)]
        lone.append(ndimage.label(box, np.ones((3, 3, 3)))[1] == 1)
    return float(np.mean(lone))


def _counts(values: np.ndarray) -> dict[int, int]:
    labelled = values[values != 0]  # usually few, so quick to sort
    found, counts = np.unique(labelled, return_counts=True)
    return {0: values.size - labelled.size, **dict(zip(found.tolist(), counts.tolist(), strict=True))}
