"""Named structures that may overlap, kept as one small integer a voxel however many there are."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import EllipsisType

import numpy as np

from jaxseg.errors import JaxsegError

MAX_COMBINATIONS = 65_535
BACKGROUND, IGNORED = "background", "ignore"  # structures of these names are no labels
CHANNEL = "channel"  # with its number, the name of a structure that is a channel of a mask

Region = tuple[int | slice, ...] | int | EllipsisType


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What two spellings of one name share.

    >>> name_key("Parotid_L") == name_key("parotid l"), name_key("_background_")
    (True, 'background')
    """
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name).casefold())


def is_reserved(name: str) -> bool:
    return name_key(name) in (BACKGROUND, IGNORED)


@dataclass(frozen=True)
class Legend:
    """What the values of one mask stand for."""

    meanings: Mapping[int, frozenset[str]]  # the structures that cover a pixel of each value: none for background
    drawn: tuple[str, ...]  # every structure that was annotated, even if it turned out empty
    exhaustive: bool = False  # whether any other structure is absent, as in COCO, and not merely left undrawn
    numbered: bool = False  # whether the values are the file's own, and not made up while reading it
    source: Path | None = None  # the label list that says so, if it is a file apart

    @property
    def declared(self) -> list[int]:
        """A value for each meaning: a colour, if it has a number too."""
        values = {names: value for value, names in sorted(self.meanings.items()) if names != {IGNORED}}
        return sorted(values.values())


class Structures:
    """What every reader of named annotations returns, on the grid (D, H, W) of the case's pixels.

    >>> found = Structures((1, 1, 4))
    >>> found.add("liver", np.array([[[1, 1, 1, 0]]], bool))
    >>> found.add("tumour", np.array([[True]]), np.s_[0, :, 2:3])
    >>> [sorted(found.legend.meanings[value]) for value in found.mask.ravel()]
    [['liver'], ['liver'], ['liver', 'tumour'], []]
    """

    def __init__(self, shape: tuple[int, ...], *, exhaustive: bool = False, numbered: bool = False) -> None:
        self.mask: np.ndarray = np.zeros(shape, np.uint8)  # the number of each voxel's combination of structures
        self._numbers: dict[frozenset[str], int] = {frozenset(): 0}
        self._combinations: list[frozenset[str]] = [frozenset()]
        self._drawn: dict[str, None] = {}
        self.exhaustive, self._numbered = exhaustive, numbered
        self.notes: tuple[str, ...] = ()

    @property
    def legend(self) -> Legend:
        return Legend(dict(enumerate(self._combinations)), tuple(self._drawn), self.exhaustive, self._numbered)

    def declare(self, name: str, number: int | None = None) -> None:
        """Say that a structure was looked for, so that it counts as absent if nothing is added to it.

        In a `numbered` mask, it keeps the `number` that its file gives it. Declare all before adding any.
        """
        if self._numbered and number and 0 < number < MAX_COMBINATIONS and name not in self._drawn:
            self._combinations += [frozenset()] * (number + 1 - len(self._combinations))
            if not self._combinations[number]:
                self._combinations[number] = frozenset([name])
                self._numbers[frozenset([name])] = number
        self._drawn[name] = None

    def add(self, name: str, inside: np.ndarray, region: Region = ...) -> None:
        """Add a piece to a structure. `inside` is boolean, with the shape of `mask[region]`: a slice, box or all."""
        self.declare(name)
        before = self.mask[region][inside]
        after = np.zeros(len(self._combinations), np.uint16)
        for number in np.flatnonzero(np.bincount(before)).tolist():
            after[number] = self._number(self._combinations[number] | {name})
        if len(self._combinations) > 256:
            self.mask = self.mask.astype(np.uint16, copy=False)
        self.mask[region][inside] = after[before]

    def _number(self, combination: frozenset[str]) -> int:
        if combination not in self._numbers:
            if len(self._combinations) == MAX_COMBINATIONS:
                raise JaxsegError(f"Structures overlap in over {MAX_COMBINATIONS:,} ways. Export fewer of them.")
            self._numbers[combination] = len(self._combinations)
            self._combinations.append(combination)
        return self._numbers[combination]
