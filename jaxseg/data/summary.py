"""The few facts about each case from which a whole set's labels and preprocessing are decided."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from jaxseg.data.case import Case, is_grey
from jaxseg.data.intensity import looks_like_ct
from jaxseg.errors import JaxsegError

_MAX_MASK_VALUES = 1024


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
    tally: np.ndarray | None  # a row for each mask value: the value, its pixels, and those inside a flat area

    @property
    def label_counts(self) -> dict[int, int]:
        """Pixels for each of the mask's own values."""
        return {} if self.tally is None else {value: count for value, count, _ in self.tally.tolist()}


def summarise(case: Case) -> CaseSummary:
    pixels = case.pixels
    picture = len(case.record.images) <= 1 and (case.geometry.grid is None or pixels.dtype == np.uint8)
    if picture and is_grey(pixels):
        pixels = pixels[..., :1]
    return CaseSummary(
        name=case.record.name,
        shape=case.geometry.shape,
        spacing=case.geometry.spacing,
        channels=pixels.shape[-1],
        colour=picture and pixels.shape[-1] == 3,
        dtype=pixels.dtype.name,
        low=float(pixels.min()),
        high=float(pixels.max()),
        modality=case.modality,
        hounsfield=tuple(map(looks_like_ct, np.moveaxis(pixels, -1, 0))),
        tally=None if case.mask is None else _tally(case.mask, case.record.mask_name),
    )


def _tally(mask: np.ndarray, name: object) -> np.ndarray:
    """Real labels form flat areas and the greys of a blurred edge do not, so both are counted."""
    pixels: Counter[int] = Counter()
    flat: Counter[int] = Counter()
    for plane in mask:
        inner = plane[1:-1, 1:-1]
        if not plane.any():
            pixels[0] += plane.size
            flat[0] += inner.size
            continue
        neighbours = (plane[:-2, 1:-1], plane[2:, 1:-1], plane[1:-1, :-2], plane[1:-1, 2:])
        pixels.update(_counts(plane))
        flat.update(_counts(inner[np.logical_and.reduce([inner == other for other in neighbours])]))
        if len(pixels) > _MAX_MASK_VALUES:
            raise JaxsegError(
                f"{name} has over {_MAX_MASK_VALUES} values, too many for a mask. "
                "Export it without smoothing or JPEG compression."
            )
    return np.array([(value, count, flat[value]) for value, count in sorted(pixels.items()) if count])


def _counts(values: np.ndarray) -> dict[int, int]:
    labelled = values[values != 0]  # usually few, so quick to sort
    found, counts = np.unique(labelled, return_counts=True)
    return {0: values.size - labelled.size, **dict(zip(found.tolist(), counts.tolist(), strict=True))}
