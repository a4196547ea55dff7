"""Dividing the reading of cases among processes. The leader does any share that another process cannot."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, ClassVar

import jax
from msgspec import Struct

from jaxseg.data import survey
from jaxseg.data.case import Record
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.errors import JaxsegError
from jaxseg.runtime.processes import broadcast, gather
from jaxseg.training.store import SliceStore


class Share(Struct):
    records: list[Record]
    stamp: str  # of its files as the leader sees them. Another machine may have others under the same paths


class Work(Struct, tag=True):
    """An order with a share for each process."""

    shares: list[Share]
    result: ClassVar[Any]  # the type that `do` returns

    def do(self, number: int) -> Any:
        raise NotImplementedError

    def lead(self) -> list[Any]:
        """The result of each share."""
        broadcast(self, type(self))
        results = gather(self._attempt(), self.result | None)
        return [self.do(number) if result is None else result for number, result in enumerate(results)]

    def follow(self) -> None:
        gather(self._attempt(), self.result | None)

    def _attempt(self) -> Any:
        """This process's result, or None. If the fault is the data's, the leader meets it too, and explains it."""
        number = jax.process_index()
        with suppress(JaxsegError, OSError):
            if _stamp(self.shares[number].records) == self.shares[number].stamp:
                return self.do(number)
        return None


class Prepare(Work):
    """Leave each share's slices in a file of an existing folder."""

    folder: Path
    part: str
    preprocessing: Preprocessing
    labels: LabelScheme | None
    result: ClassVar[Any] = str

    def do(self, number: int) -> str:
        path = self.folder.resolve(strict=True) / f"{self.part}-{number}"
        with SliceStore.build(self.shares[number].records, self.preprocessing, self.labels, path):
            return path.name


class Check(Work):
    """Find what a survey keeps of each case."""

    result: ClassVar[Any] = list[survey.Reading | str]

    def do(self, number: int) -> list[survey.Reading | str]:
        return survey.read_all(self.shares[number].records)


@contextmanager
def sharing_surveys() -> Iterator[None]:
    def read_all(records: Sequence[Record]) -> list[survey.Reading | str]:
        if not can_divide(records):
            return survey.read_all(records)
        return list(chain.from_iterable(Check(divide([[record] for record in records])).lead()))

    before = survey.reader.set(read_all)
    try:
        yield
    finally:
        survey.reader.reset(before)


def divide(runs: Sequence[Sequence[Record]]) -> list[Share]:
    """A share for each process, in order. No run is split."""
    count = jax.process_count()
    edges = [len(runs) * number // count for number in range(count + 1)]
    shares = [list(chain.from_iterable(runs[start:end])) for start, end in pairwise(edges)]
    return [Share(records, _stamp(records)) for records in shares]


def can_divide(records: Sequence[Record]) -> bool:
    """Arrays in the leader's memory are for it alone to read."""
    return jax.process_count() > 1 and not any(record.held for record in records)


def _stamp(records: Sequence[Record]) -> str:
    paths = (path for record in records for path in (*record.images, *(mask.path for mask in record.masks)))
    found = (path.stat() for path in paths if path.exists())
    return hashlib.sha256(str([(one.st_size, one.st_mtime_ns) for one in found]).encode()).hexdigest()
