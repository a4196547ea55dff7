"""Working through a map in strips of rows that stay in the processor's cache. The rows of a volume are its slices."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from jax import Array, lax

Index = Array | int


@dataclass(frozen=True)
class Strips:
    count: int
    rows: int

    @classmethod
    def of(cls, total: int, wanted: int) -> Self:
        """About `wanted` rows each. Strips that overhang the map waste work, which matters more than their size.

        >>> Strips.of(12, 5), Strips.of(7, 3)
        (Strips(count=3, rows=4), Strips(count=4, rows=2))
        """
        near = range(math.ceil(min(wanted, total) / 2), min(2 * wanted, total) + 1)
        rows = min(near, key=lambda rows: (-total % rows, abs(rows - wanted)))
        return cls(math.ceil(total / rows), rows)

    def reduce(self, step: Callable[[Index, Array], Array], start: Array) -> Array:
        """Pass a result through `step(the strip's first row, result)` for each strip."""
        if self.count == 1:
            return step(0, start)
        return lax.fori_loop(0, self.count, lambda strip, result: step(strip * self.rows, result), start)


def take_rows(x: Array, first: Index, count: int) -> Array:
    return lax.dynamic_slice_in_dim(x, first, count, 1, allow_negative_indices=False)


def put_rows(x: Array, first: Index, rows: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(x, rows, first, 1, allow_negative_indices=False)
