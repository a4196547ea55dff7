"""Between the values in a user's masks and the classes 0, 1, 2, ... that a model learns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.label_values import COLOUR, as_pixels, value_name
from jaxseg.data.summary import CaseSummary
from jaxseg.errors import JaxsegError

IGNORE = 255  # the class of pixels that neither train nor score
_HALF = 128  # where a grey fringe is cut
_FLAT_SHARE = 0.05  # a real label has at least this share of its pixels inside flat areas
_LEAST_BACKGROUND = 0.25  # binary masks with less may be inverted, as by a palette that starts with white
_JPEG_DRIFT = 4  # how far JPEG moves flat black or white


@dataclass(frozen=True)
class LabelScheme:
    """Binary, exclusive or overlapping labels, counted from 1, and the network's outputs for them.

    An encoded mask holds one class a pixel, 0 for background. Where labels overlap, a class is a combination of them.

    >>> labels = LabelScheme((0, 2, 4), ignore=9)
    >>> labels.encode(np.array([4, 0, 9])).tolist(), labels.decode(np.array([1, 2])).tolist()
    ([2, 0, 255], [2, 4])
    """

    values: tuple[int, ...]  # the user's value for each class, background first
    ignore: int | None = None
    fringe: bool = False  # binary masks with grey edges: 128 and above is foreground
    titles: tuple[str, ...] = ()  # the names of the background and the labels, if the data set gives any
    combinations: tuple[tuple[int, ...], ...] = ()  # the labels of each class, where they overlap

    @property
    def count(self) -> int:
        """The number of classes in an encoded mask."""
        return len(self.values)

    @property
    def names(self) -> list[str]:
        """The background's name, then each label's."""
        return list(self.titles) or ["background", *map(value_name, self.values[1:])]

    @property
    def foreground(self) -> range:
        """The labels."""
        return range(1, len(self.names))

    @property
    def overlapping(self) -> bool:
        return bool(self.combinations)

    @property
    def outputs(self) -> int:
        """The network's logits: one for each label if they overlap or there is only one, else one for each class."""
        return len(self.foreground) if self._sigmoid else self.count

    @property
    def _sigmoid(self) -> bool:
        return self.overlapping or self.count == 2

    @property
    def membership(self) -> np.ndarray:
        """(classes, labels): whether each class is part of each label."""
        combinations = self.combinations or [(index,) for index in range(self.count)]
        return np.array([[label in labels for label in self.foreground] for labels in combinations])

    def activate(self, logits: Any) -> Any:
        """Probabilities from logits (..., outputs), in JAX."""
        import jax

        return jax.nn.sigmoid(logits) if self._sigmoid else jax.nn.softmax(logits)

    def decide(self, probabilities: Any, threshold: float = 0.5) -> Any:
        """The uint8 classes of (..., outputs), in NumPy or JAX. A higher `threshold` favours the background.

        >>> [LabelScheme((0, 1, 2)).decide(np.array([0.3, 0.6, 0.1]), at).item() for at in (0.5, 0.7)]
        [1, 0]
        """
        if self.outputs == 1:
            return (probabilities[..., 0] > threshold).astype(np.uint8)
        if self.overlapping:  # the labels that pass the threshold, or the combination nearest to them
            votes = (probabilities - threshold) @ self.membership.T.astype(np.float32)
        else:
            votes = probabilities * np.array([threshold / (1 - threshold), *[1] * (self.count - 1)], np.float32)
        return votes.argmax(axis=-1).astype(np.uint8)

    def probability(self, probabilities: Any, label: int) -> Any:
        """One label's part of (..., outputs)."""
        return probabilities[..., label - 1 if self._sigmoid else label]

    def covers(self, classes: np.ndarray, label: int) -> np.ndarray:
        """Where an encoded mask shows a label."""
        if not self.overlapping:
            return classes == label
        inside = np.zeros(IGNORE + 1, bool)
        inside[: self.count] = [label in labels for labels in self.combinations]
        return inside[classes]

    def named(self, names: Mapping[int, str]) -> "LabelScheme":
        """With names for some of the user's values."""
        return replace(self, titles=tuple(map(names.get, self.values, self.names)))

    def encode(self, raw: Case | np.ndarray, name: object = "A mask") -> np.ndarray:
        """The uint8 classes of a case's mask, or of bare values. Unknown labels are refused.

        Give the case and not its `mask`, whose values may be private to it.
        """
        if isinstance(raw, Case):
            assert raw.mask is not None
            return self.encode(raw.mask, raw.record.mask_name)
        known = self._classes()
        keys = np.array(sorted(known))
        table = np.array([known[key] for key in keys.tolist()], np.uint8)
        classes = np.empty(raw.shape, np.uint8)
        for index in np.ndindex(raw.shape[:-2]):  # by slice, to keep the temporaries small
            plane, encoded = raw[index], classes[(*index, ...)]
            marked = plane != self.values[0]
            places = np.searchsorted(keys, plane[marked]).clip(max=len(keys) - 1)
            if (strange := plane[marked][keys[places] != plane[marked]]).size:
                raise JaxsegError(
                    f"{name} has label {_some(np.unique(strange).tolist())}, but the known labels are "
                    f"{_some(self.values)}. Relabel it, or set the ignore label."
                )
            encoded[...] = 0
            encoded[marked] = table[places]
        return classes

    def _classes(self) -> dict[int, int]:
        classes = {value: index for index, value in enumerate(self.values)}
        if self.fringe:
            classes = {value: int(value >= _HALF) for value in range(256)}
        elif self.values in ((0, 1), (0, 255)):
            classes = {0: 0, 1: 1, 255: 1}
        return classes if self.ignore is None else classes | {self.ignore: IGNORE}

    def decode(self, classes: np.ndarray) -> np.ndarray:
        """The user's value for each class. Colours add a last axis of red, green and blue."""
        table = as_pixels(self.values)
        return (table if table.shape[1] == 3 else table[:, 0])[classes]


def fit_labels(summaries: Iterable[CaseSummary], ignore: int | None = None) -> tuple[LabelScheme, list[str]]:
    """The classes of a whole set, all splits together, and notes on whatever was interpreted."""
    pixels: Counter[int] = Counter()
    flat: Counter[int] = Counter()
    examples: dict[frozenset[int], str] = {}  # a case for each combination of values
    for summary in summaries:
        rows = [] if summary.tally is None else [row for row in summary.tally.tolist() if row[0] != ignore]
        pixels.update({value: count for value, count, _ in rows})
        flat.update({value: count for value, _, count in rows})
        if len(rows) <= 2 * _JPEG_DRIFT:
            examples.setdefault(frozenset(row[0] for row in rows), summary.name)
    values = sorted(pixels)
    if len(values) < 2:
        found = f"only the value {_some(values)}" if values else "no value"
        besides = "" if ignore is None else f" besides the ignore label {ignore}"
        raise JaxsegError(f"The masks have no foreground: they hold {found}{besides}. Check the mask files.")

    solid = [value for value in values if flat[value] >= _FLAT_SHARE * pixels[value]]
    if _is_blurred(values, solid):
        _require_binary(values, solid, examples)
        note = f"The masks have a grey fringe ({len(values)} values). They are read as binary, cut at {_HALF}."
        return LabelScheme((0, 255), ignore, fringe=True), [note]
    if len(values) > IGNORE:
        raise JaxsegError(f"The masks have {len(values)} labels, past the limit of {IGNORE}. Merge some.")
    if values == [0, 1, 255] and not any({1, 255} <= found for found in examples):
        return LabelScheme((0, 255), ignore), ["Some masks mark foreground as 1 and some as 255: one class."]

    notes = []
    background = 0 if 0 in pixels else pixels.most_common(1)[0][0]
    if background:
        notes.append(f"No mask has a 0, so the commonest value, {value_name(background)}, is the background.")
    elif len(values) == 2 and pixels[0] < _LEAST_BACKGROUND * pixels.total():
        share = pixels[0] / pixels.total()
        notes.append(f"The background, 0, is only {share:.0%} of the masks. Check that they are not inverted.")
    if len(values) > 2 and values[-1] == 255 and values[-2] < len(values):
        notes.append("The value 255 is a class of its own. If it means 'unlabelled', set it as the ignore label.")
    return LabelScheme((background, *(value for value in values if value != background)), ignore), notes


def _is_blurred(values: list[int], solid: list[int]) -> bool:
    """Whether most values form only thin lines. Among small label numbers, it takes many to mean that."""
    thin = [value for value in values if value not in solid]
    if solid == [0, 255] and 0 < len(thin) <= 2 and all(_JPEG_DRIFT < value < 255 for value in thin):
        raise JaxsegError(
            f"The masks have thin lines of {_some(thin)} besides 0 and 255, which is ambiguous: a class or a "
            "blurred edge. Number the classes 0, 1, 2, or export the masks without smoothing."
        )
    return bool(solid) and len(thin) > max(len(solid), 2 if values[-1] >= _HALF else 12)


def _require_binary(values: list[int], solid: list[int], examples: dict[frozenset[int], str]) -> None:
    """Refuse blurred masks whose meaning a cut at half would change."""
    remedy = "Export the masks as PNG, without smoothing."
    between = [value for value in solid if _JPEG_DRIFT < value < 255 - _JPEG_DRIFT]
    if between or values[0] < 0 or not 255 - _JPEG_DRIFT <= values[-1] <= 255:
        kind = "colours" if values[-1] >= COLOUR else "values"
        raise JaxsegError(
            f"The masks have {len(values)} {kind}: {_some(solid)} with blurred edges, "
            f"where the class is ambiguous. {remedy}"
        )
    for found, name in examples.items():
        if len(found) > 1 and max(found) <= _JPEG_DRIFT:
            raise JaxsegError(f"{name} has labels {_some(sorted(found))}, but others have a grey fringe. {remedy}")


def _some(values: Sequence[int], limit: int = 8) -> str:
    return ", ".join(map(value_name, values[:limit])) + (", ..." if len(values) > limit else "")
