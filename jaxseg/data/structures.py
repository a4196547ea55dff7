"""Named structures that may overlap, kept as one small integer a voxel however many there are."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from jaxseg.errors import JaxsegError

MAX_COMBINATIONS = 65_535

Region = tuple[int | slice, ...] | int | EllipsisType


@dataclass(frozen=True)
class Legend:
    """What the values of one mask stand for, where they are private to it."""

    meanings: Mapping[int, frozenset[str]]  # the structures that cover a pixel of each value: none for background
    drawn: tuple[str, ...]  # every structure that was annotated, even if it turned out empty
    exhaustive: bool = False  # whether any other structure is absent, as in COCO, and not merely left undrawn


class Structures:
    """What every reader of named annotations returns, on the grid (D, H, W) of the case's pixels.

    >>> found = Structures((1, 1, 4))
    >>> found.add("liver", np.array([[[1, 1, 1, 0]]], bool))
    >>> found.add("tumour", np.array([[True]]), np.s_[0, :, 2:3])
    >>> [sorted(found.legend.meanings[value]) for value in found.mask.ravel()]
    [['liver'], ['liver'], ['liver', 'tumour'], []]
    """

    def __init__(self, shape: tuple[int, ...], *, exhaustive: bool = False) -> None:
        self.mask: np.ndarray = np.zeros(shape, np.uint8)  # the number of each voxel's combination of structures
        self._numbers: dict[frozenset[str], int] = {frozenset(): 0}
        self._combinations: list[frozenset[str]] = [frozenset()]
        self._drawn: dict[str, None] = {}
        self._exhaustive = exhaustive

    @property
    def legend(self) -> Legend:
        return Legend(dict(enumerate(self._combinations)), tuple(self._drawn), self._exhaustive)

    def declare(self, name: str) -> None:
        """Say that a structure was looked for, so that it counts as absent if nothing is added to it."""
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
            if len(self._numbers) == MAX_COMBINATIONS:
                raise JaxsegError(f"Structures overlap in over {MAX_COMBINATIONS:,} ways. Export fewer of them.")
            self._numbers[combination] = len(self._combinations)
            self._combinations.append(combination)
        return self._numbers[combination]
