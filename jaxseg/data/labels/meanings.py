"""What the values of one mask mean to a model: by name wherever its files give names, and else by number."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from jaxseg.data.label_values import HALF, parse_value, some_values, value_name
from jaxseg.data.listing import some
from jaxseg.data.structures import BACKGROUND, IGNORED, Legend, name_key
from jaxseg.errors import JaxsegError

if TYPE_CHECKING:
    from jaxseg.data.labels.scheme import LabelScheme

Meanings = dict[int, tuple[int, ...] | None]  # each value's labels: none for background, and None to be ignored
_IGNORED = -1


def of_values(
    scheme: "LabelScheme", values: Sequence[int], legend: Legend | None, palette: Mapping[int, int] | None, name: object
) -> Meanings:
    """Refuses what the scheme does not know, but for a structure that was drawn apart from all others."""
    if legend and not _by_number(scheme, legend):
        return _by_name(scheme, values, legend, name)
    by_value = dict(zip(scheme.values, scheme.class_labels, strict=True)) if not scheme.layered else {0: ()}
    found: Meanings = {}
    for value in values:
        plain = _plain(scheme, palette[value] if palette and scheme.by_colour else value)
        if value == scheme.ignore:
            found[value] = None
        elif (alias := _aliases(scheme).get(value_name(plain))) is not None:
            found[value] = _combined([alias])
        elif plain in by_value:
            found[value] = by_value[plain]
    if strange := [value for value in values if value not in found]:
        if scheme.layered:
            raise JaxsegError(
                f"{name} has label {some_values(strange)}, but the known labels are {some(scheme.names[1:], 8)}. "
                f"Say which is which, as in --names {value_name(strange[0])}={scheme.names[1]}."
            )
        raise JaxsegError(
            f"{name} has label {some_values(strange)}, but the known labels are {some_values(scheme.values)}. "
            "Relabel it, name it with --names, or set the ignore label."
        )
    return found


def annotated(scheme: "LabelScheme", legend: Legend | None) -> np.ndarray:
    drawn: Iterable[int | None] = scheme.foreground
    if legend and not legend.exhaustive and not _by_number(scheme, legend):
        drawn = [label_named(scheme, name) for name in legend.drawn]
    elif not legend and scheme.layered:  # bare numbers show only the labels that they were said to be
        drawn = [label for key, label in _aliases(scheme).items() if parse_value(key) is not None] or drawn
    return np.isin(scheme.foreground, [label for label in drawn if label])


def label_named(scheme: "LabelScheme", name: str) -> int | None:
    """0 for the background, and None for a name that the scheme does not know."""
    return _aliases(scheme).get(name_key(name), _labels(scheme).get(name_key(name)))


def unnamed(scheme: "LabelScheme") -> list[int]:
    """The labels that are known by their value alone."""
    if scheme.overlapping:
        return []
    return [label for label, name in enumerate(scheme.names) if label and name == value_name(scheme.values[label])]


@lru_cache(maxsize=1024)
def _has_only_numbers_for(scheme: "LabelScheme", drawn: tuple[str, ...]) -> bool:
    nameless = set(unnamed(scheme))
    return bool(nameless) and not nameless & {label_named(scheme, name) for name in drawn}


def _by_number(scheme: "LabelScheme", legend: Legend) -> bool:
    """A model that was trained without names reads the files' own numbers."""
    return legend.numbered and _has_only_numbers_for(scheme, legend.drawn)


def _by_name(scheme: "LabelScheme", values: Sequence[int], legend: Legend, name: object) -> Meanings:
    found: Meanings = {}
    for value in values:
        if legend.numbered and value == scheme.ignore:
            found[value] = None
            continue
        if value not in legend.meanings:
            raise JaxsegError(
                f"{name} has label {value_name(value)}, but {legend.source} declares "
                f"{some_values(legend.declared)}. Relabel it, or declare it there."
            )
        labels = {structure: label_named(scheme, structure) for structure in sorted(legend.meanings[value])}
        strange = [structure for structure, label in labels.items() if label is None]
        if strange and legend.exhaustive:  # a misspelt name would leave its label absent
            raise JaxsegError(
                f"{name} has the label {strange[0]}, but the known labels are {some(scheme.names[1:], 8)}. "
                f"Say which it is, as in --names '{strange[0]}={scheme.names[1]}' or '{strange[0]}={BACKGROUND}'."
            )
        found[value] = _combined([label for label in labels.values() if label])
    return found


def _plain(scheme: "LabelScheme", value: int) -> int:
    """The value without a fringe, an object's number, or the difference between 1 and 255 in binary masks."""
    if scheme.instances:
        return int(value != 0)
    if scheme.fringe and 0 <= value <= 255:
        return 255 * (value >= HALF)
    is_binary = sorted(scheme.values) in ([0, 1], [0, 255]) and value_name(value) not in _aliases(scheme)
    return max(scheme.values) if is_binary and value in (1, 255) else value


def _combined(labels: Sequence[int]) -> tuple[int, ...] | None:
    return None if _IGNORED in labels else tuple(sorted(set(labels) - {0}))


@lru_cache(maxsize=16)
def _labels(scheme: "LabelScheme") -> dict[str, int]:
    return {BACKGROUND: 0, IGNORED: _IGNORED} | {name_key(name): label for label, name in enumerate(scheme.names)}


@lru_cache(maxsize=16)
def _aliases(scheme: "LabelScheme") -> dict[str, int]:
    labels = _labels(scheme)
    return {name_key(alias): labels[name_key(name)] for alias, name in scheme.aliases if name_key(name) in labels}
