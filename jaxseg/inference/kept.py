"""Keeping the masks that tuning drafts, so that scoring need not predict them again."""

import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.grid import Scale
from jaxseg.inference.confidence import Agreement
from jaxseg.inference.drafts import Prediction

_MOST_BYTES = 2**28


@dataclass(frozen=True)
class _Packed:
    """Bytes that are mostly zero."""

    marks: bytes
    values: bytes

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        marked = array != 0
        return cls(zlib.compress(np.packbits(marked).data, 1), zlib.compress(array[marked].data, 1))

    def unpacked(self, shape: tuple[int, ...]) -> np.ndarray:
        marks, values = (np.frombuffer(zlib.decompress(one), np.uint8) for one in (self.marks, self.values))
        array = np.zeros(shape, np.uint8)
        array[np.unpackbits(marks, count=array.size).view(bool).reshape(shape)] = values
        return array


class KeptDrafts:
    """Every variant of each case's mask in order, or nothing if they take too much memory."""

    def __init__(self) -> None:
        self._cases: list[dict[Hashable, tuple[Scale, Agreement, _Packed, _Packed | None]]] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._cases)

    def add[Variant: Hashable](self, drafts: Mapping[Variant, Prediction]) -> None:
        if self._bytes > _MOST_BYTES:
            return
        arrays = {id(array): array for one in drafts.values() for array in (one.classes, one.certainty)}
        packed = {key: _Packed.of(array) for key, array in arrays.items() if array is not None}
        self._cases.append(
            {
                variant: (one.scale, one.agreement, packed[id(one.classes)], packed.get(id(one.certainty)))
                for variant, one in drafts.items()
            }
        )
        self._bytes += sum(len(one.marks) + len(one.values) for one in packed.values())
        if self._bytes > _MOST_BYTES:
            self._cases.clear()

    def of(self, variant: Hashable, cases: Iterable[Case]) -> Iterator[Prediction]:
        """For the same cases, read again."""
        for case, variants in zip(cases, self._cases, strict=True):
            (scale, agreement, classes, certainty), shape = variants[variant], case.geometry.shape
            weighed = certainty.unpacked(shape) if certainty else None
            yield Prediction(case, scale, agreement, classes.unpacked(shape), certainty=weighed)
