"""Reading figures out of rows, whether fresh or back from a CSV file. An undefined figure is None."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

Row = Mapping[str, Any]


def number(cell: Any) -> float | None:
    """
    >>> [number(cell) for cell in ("0.5", "", None, math.nan)]
    [0.5, None, None, None]
    """
    if cell is None or cell == "":
        return None
    value = float(cell)
    return value if math.isfinite(value) else None


def defined(cells: Iterable[Any]) -> list[float]:
    return [value for value in map(number, cells) if value is not None]


def mean(cells: Iterable[Any]) -> float | None:
    """The mean of the defined cells.

    >>> mean([1, None, "0"]), mean([None])
    (0.5, None)
    """
    values = defined(cells)
    return fmean(values) if values else None


def column(rows: Iterable[Row], key: str) -> list[float | None]:
    return [number(row.get(key)) for row in rows]
