"""A model's labels: their names, the network's outputs for them, and the classes of an encoded mask."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.label_values import as_pixels, value_name
from jaxseg.data.labels import meanings
from jaxseg.data.labels.coverage import Coverage, distinct, relabelled
from jaxseg.data.summary import CaseSummary

IGNORE = 255  # the class of pixels that neither train nor score
_PIXELS_AT_ONCE = 16_384


@dataclass(frozen=True)
class LabelScheme:
    """Binary, exclusive or overlapping labels, counted from 1.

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
    layered: bool = False  # whether the user has no values for the combinations, so that files need layers
    instances: bool = False  # whether masks number their objects, which are all of one label
    by_colour: bool = False  # whether a palette's colours count, and not its indices
    aliases: tuple[tuple[str, str], ...] = ()  # further values or names in masks, each with its label's name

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
        return range(1, len(self.titles or self.values))

    @property
    def overlapping(self) -> bool:
        return bool(self.combinations)

    @property
    def outputs(self) -> int:
        """The network's logits: one for each label if they overlap or there is only one, else one for each class."""
        return len(self.foreground) if self.sigmoid else self.count

    @property
    def sigmoid(self) -> bool:
        """Whether each output stands alone. Otherwise they compete in a softmax, the background first."""
        return self.overlapping or self.count == 2

    @property
    def class_labels(self) -> tuple[tuple[int, ...], ...]:
        """The labels of each class."""
        return self.combinations or ((), *((label,) for label in self.foreground))

    @property
    def membership(self) -> np.ndarray:
        """(classes, labels): whether each class is part of each label."""
        return self._table(self.class_labels)

    def activate(self, logits: Any) -> Any:
        """Probabilities from logits (..., outputs), in JAX."""
        import jax

        return jax.nn.sigmoid(logits) if self.sigmoid else jax.nn.softmax(logits)

    def decide(self, probabilities: Any, threshold: float = 0.5) -> Any:
        """The uint8 classes of (..., outputs), in NumPy or JAX. A higher `threshold` favours the background.

        >>> [LabelScheme((0, 1, 2)).decide(np.array([0.3, 0.6, 0.1]), at).item() for at in (0.5, 0.7)]
        [1, 0]
        """
        if self.outputs == 1:
            return (probabilities[..., 0] > threshold).astype(np.uint8)
        if not self.overlapping:
            odds = np.array([threshold / (1 - threshold), *[1] * (self.count - 1)], np.float32)
            return (probabilities * odds).argmax(axis=-1).astype(np.uint8)
        # The combination of the labels that pass the threshold, or else the one nearest to it.
        votes = self.membership.T.astype(np.float32)
        if not isinstance(probabilities, np.ndarray):
            return ((probabilities - threshold) @ votes).argmax(axis=-1).astype(np.uint8)
        marked = (probabilities > threshold).any(axis=-1)
        parts = np.array_split(probabilities[marked], 1 + marked.sum() // _PIXELS_AT_ONCE)
        classes = np.zeros(marked.shape, np.uint8)
        classes[marked] = np.concatenate([((part - threshold) @ votes).argmax(axis=-1) for part in parts])
        return classes

    def probability(self, probabilities: Any, label: int) -> Any:
        """One label's part of (..., outputs)."""
        return probabilities[..., label - 1 if self.sigmoid else label]

    def covers(self, classes: np.ndarray, label: int) -> np.ndarray:
        """Where an encoded mask shows a label."""
        return self.coverage(classes).covers(label) if self.overlapping else classes == label

    def annotated(self, case: Case | CaseSummary) -> np.ndarray:
        """(labels,): false for a label that was not drawn in this case, and so neither trains nor scores there."""
        return meanings.annotated(self, case.legend)

    def encode(self, raw: Case | np.ndarray, name: object = "A mask") -> np.ndarray:
        """The uint8 classes of a case's mask, or of bare values. Unknown labels are refused.

        Give the case and not its `mask`, whose values may be private to it. An overlap that has no class is ignored.
        """
        classes = {labels: index for index, labels in enumerate(self.class_labels)}
        mask, found, undrawn = self._read(raw, name)
        encoded = relabelled(mask, {value: classes.get(labels, IGNORE) for value, labels in found.items()})  # type: ignore[arg-type]
        if undrawn is not None:
            encoded[undrawn] = IGNORE
        return encoded

    def coverage(self, source: Case | np.ndarray) -> Coverage:
        """Of a case's mask, or of classes."""
        if not isinstance(source, Case):
            table = np.pad(self.membership, ((0, IGNORE + 1 - self.count), (0, 0)))
            rows = source.astype(np.uint8, copy=False)
            return Coverage(rows, table, np.arange(IGNORE + 1) != IGNORE, np.ones(table.shape[1], bool))
        mask, found, undrawn = self._read(source, None)
        numbers = {labels: row for row, labels in enumerate(dict.fromkeys([None, *found.values()]))}
        rows = relabelled(mask, {value: numbers[labels] for value, labels in found.items()})
        if undrawn is not None:
            rows[undrawn] = numbers[None]
        table = self._table(tuple(labels or () for labels in numbers))
        return Coverage(rows, table, np.arange(len(table)) != numbers[None], self.annotated(source))

    def decode(self, classes: np.ndarray) -> np.ndarray:
        """The user's value for each class. Colours add a last axis of red, green and blue, and layers one of flags."""
        if self.layered:
            return self.membership[classes]
        table = as_pixels(self.values)
        return (table if table.shape[1] == 3 else table[:, 0])[classes]

    def _read(self, raw: Case | np.ndarray, name: object) -> tuple[np.ndarray, meanings.Meanings, np.ndarray | None]:
        if not isinstance(raw, Case):
            return raw, meanings.of_values(self, distinct(raw), None, None, name), None
        assert raw.mask is not None
        found = meanings.of_values(self, distinct(raw.mask), raw.legend, raw.palette, raw.record.mask_name)
        return raw.mask, found, raw.undrawn

    def _table(self, combinations: tuple[tuple[int, ...], ...]) -> np.ndarray:
        table = np.zeros((len(combinations), len(self.foreground) + 1), bool)
        for row, labels in zip(table, combinations, strict=True):
            row[list(labels)] = True
        return table[:, 1:].copy()
