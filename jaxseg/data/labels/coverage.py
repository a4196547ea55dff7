"""Which labels cover each pixel, in whatever combination."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Coverage:
    """Unlike an encoded mask, it holds combinations that a model never met, so scores are taken from it."""

    rows: np.ndarray  # each pixel's row of the table
    table: np.ndarray  # (rows, labels), boolean
    known: np.ndarray  # (rows,), false for pixels that neither train nor score
    annotated: np.ndarray  # (labels,), false for a label that was not drawn in this case

    def covers(self, label: int) -> np.ndarray:
        (rows,) = self.table[:, label - 1].nonzero()
        return self.rows == rows[0].item() if len(rows) == 1 else self.table[:, label - 1][self.rows]

    def __getitem__(self, index: int) -> "Coverage":
        """One slice."""
        return replace(self, rows=self.rows[index])


def distinct(mask: np.ndarray) -> list[int]:
    """The values in a mask. Only those that begin a run are sorted, which are few."""
    found: set[int] = set()
    for index in np.ndindex(mask.shape[:-2]):
        flat = mask[index].ravel()
        found.update(flat[:1].tolist(), np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist())
    return sorted(map(int, found))


def relabelled(mask: np.ndarray, numbers: Mapping[int, int]) -> np.ndarray:
    """Each value's number, in the smallest type that holds them. By slice, to keep the temporaries small."""
    values = np.array(sorted(numbers))
    table = np.array([numbers[value] for value in values.tolist()], np.min_scalar_type(max(numbers.values())))
    direct = mask.dtype in (np.uint8, np.uint16)
    if direct:
        table = table[np.searchsorted(values, np.arange(values[-1] + 1))]
    result = np.empty(mask.shape, table.dtype)
    for index in np.ndindex(mask.shape[:-2]):
        result[(*index, ...)] = table.take(mask[index] if direct else np.searchsorted(values, mask[index]))
    return result
