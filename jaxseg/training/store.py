"""Prepared slices in a temporary file: decoded once, and read back at the speed of the disk cache."""

import os
import tempfile
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BufferedIOBase
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from jaxseg.data.case import Case, Record
from jaxseg.data.labels import IGNORE, LabelScheme
from jaxseg.data.preprocessing import Preprocessing, as_float
from jaxseg.data.read import read_case
from jaxseg.data.stacks import numbered_runs, stacked
from jaxseg.errors import JaxsegError, refuse
from jaxseg.runtime.cache import cache_dir
from jaxseg.runtime.resources import cores

_MAX_THREADS = 4  # each holds a whole case
_ANCHORS, _ANCHORED_AREA = 32, 128**2  # so many pixels of each class are remembered, for each such area of a slice
_GLANCE, _DARK = 32, 0.05  # pixels looked at along a side, and the brightness of what is only air
_CHEAP_ROW_BYTES = 2**14  # reading a row this long costs less than asking for a part of it
_INDEX_SUFFIX = ".index"


@dataclass(frozen=True, slots=True)
class _Stored:
    """Where an (H, W, C) array lies in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, slots=True)
class Slice:
    image: _Stored
    classes: _Stored | None
    anchors: dict[int, bytes]  # for each class, some of its pixels. Those of the background are not dark

    def places(self, index: int) -> np.ndarray:
        """(n, 2): the rows and columns of a class's anchors."""
        return np.frombuffer(self.anchors[index], np.int32).reshape(-1, 2)


Index = list[list[Slice]]  # each case's slices: plain data, with which another process can read the file


class SliceStore:
    """The file is read, not mapped, so that resident memory does not grow with the data."""

    def __init__(self, file: BufferedIOBase, index: Index) -> None:
        self._file, self.index, self._lock = file, index, threading.Lock()

    @classmethod
    def build(
        cls,
        records: Sequence[Record],
        preprocessing: Preprocessing,
        labels: LabelScheme | None,
        path: Path | None = None,
    ) -> Self:
        """Without a `path`, the file has no name and so never outlives us. With one, `open` reads it anywhere."""
        folder = path.parent if path else cache_dir()  # the system's temporary folder is often in memory
        try:
            with ExitStack() as on_failure:
                folder.mkdir(parents=True, exist_ok=True)
                file = on_failure.enter_context(path.open("w+b") if path else tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
                store = cls(file, [])
                store._fill(records, preprocessing, labels)
                file.flush()
                if path:
                    os.fsync(file.fileno())  # for other machines to see
                    path.with_suffix(_INDEX_SUFFIX).write_bytes(msgspec.msgpack.encode(store.index))
                on_failure.pop_all()
        except OSError as error:
            raise JaxsegError(
                f"Prepared slices cannot be kept in {folder} ({error.strerror}). "
                + ("Free some space." if path else "Free some space, or set JAXSEG_CACHE to another folder.")
            ) from error
        return store

    @staticmethod
    def open(path: Path) -> "SliceStore":
        index = msgspec.msgpack.decode(path.with_suffix(_INDEX_SUFFIX).read_bytes(), type=Index)
        return SliceStore(path.open("rb"), index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def shape(self, case: int) -> tuple[int, ...]:
        """(D, H, W)."""
        return (len(self.index[case]), *self.index[case][0].image.shape[:2])

    def read(self, case: int, corner: Sequence[int], shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        """A box of a case: float32 (D, H, W, C) and its classes, if any. Outside the case lie zeros and IGNORE."""
        first = self.index[case][0]
        image = np.zeros((*shape, first.image.shape[2]), first.image.dtype)
        classes = np.full((*shape, 1), IGNORE, np.uint8)
        spans = [
            range(max(start, 0), min(start + side, length))
            for start, side, length in zip(corner, shape, self.shape(case), strict=True)
        ]
        box = tuple(slice(span.start - start, span.stop - start) for span, start in zip(spans, corner, strict=True))
        depths, rows, columns = spans
        for depth, image_part, classes_part in zip(depths, image[box], classes[box], strict=True):
            one = self.index[case][depth]
            image_part[:] = self._part(one.image, rows, columns)
            if one.classes:
                classes_part[:] = self._part(one.classes, rows, columns)
        return as_float(image), classes[..., 0] if first.classes else None

    def append(self, image: np.ndarray, classes: np.ndarray | None) -> Slice:
        """Store one slice (H, W, C) and its classes (H, W). The caller lists it in the index."""
        if classes is None:
            return Slice(self._write(image), None, {})
        places = np.argwhere((classes > 0) & (classes != IGNORE)).astype(np.int32)
        found, most = classes[tuple(places.T)], _ANCHORS * -(-classes.size // _ANCHORED_AREA)
        anchors = {}
        for index in np.unique(found).tolist():
            own = places[found == index]
            anchors[index] = own[:: -(-len(own) // most)].tobytes()
        step = -(-max(classes.shape) // _GLANCE)
        if len(tissue := step * np.argwhere(as_float(image[::step, ::step]).max(-1) > _DARK).astype(np.int32)):
            anchors[0] = tissue[:: -(-len(tissue) // _ANCHORS)].tobytes()
        return Slice(self._write(image), self._write(classes[..., None]), anchors)

    def _fill(self, records: Sequence[Record], preprocessing: Preprocessing, labels: LabelScheme | None) -> None:
        def read(record: Record) -> Case:
            case = read_case(record if labels else replace(record, masks=()))
            if labels and case.mask is None:
                raise JaxsegError(f"{record.name} has no mask. Add one or remove the case.")
            return case

        def add(case: Case) -> list[Slice]:
            tiling = preprocessing.tiling(case)
            planes = tiling.resize(preprocessing.scaled(case))
            if not labels:
                return [self.append(plane, None) for plane in planes]
            masks = tiling.resize(labels.encode(case)[..., None], nearest=True)
            return [self.append(plane, mask[..., 0]) for plane, mask in zip(planes, masks, strict=True)]

        def add_run(run: Sequence[Record]) -> Index | str:
            try:
                return [add(case) for case in stacked(map(read, run), preprocessing.stack_depth)]
            except JaxsegError as error:
                return str(error)

        with ThreadPoolExecutor(min(cores(), _MAX_THREADS)) as pool:
            added = list(pool.map(add_run, read_together(records, preprocessing)))
        refuse(result for result in added if isinstance(result, str))
        self.index += [slices for result in added if not isinstance(result, str) for slices in result]

    def _write(self, array: np.ndarray) -> _Stored:
        contiguous = np.ascontiguousarray(array)
        with self._lock:
            offset = self._file.tell()
            self._file.write(contiguous.data)
        return _Stored(offset, array.shape, array.dtype.str)

    def _part(self, stored: _Stored, rows: range, columns: range) -> np.ndarray:
        (_, width, channels), dtype = stored.shape, np.dtype(stored.dtype)
        pixel_bytes = channels * dtype.itemsize
        whole_rows = width * pixel_bytes <= _CHEAP_ROW_BYTES
        taken = range(width) if whole_rows else columns
        part = np.empty((len(rows), len(taken), channels), dtype)
        with self._lock:
            for row, target in zip(rows, [part] if whole_rows else part, strict=False):
                self._file.seek(stored.offset + (row * width + taken.start) * pixel_bytes)
                self._file.readinto(target.data)
        return part[:, columns.start - taken.start : columns.stop - taken.start]


class JoinedStore(SliceStore):
    """The cases of several files, one file after another."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._stores = [SliceStore.open(path) for path in paths]
        self._homes = [(store, case) for store in self._stores for case in range(len(store.index))]
        self.index = [store.index[case] for store, case in self._homes]

    def __exit__(self, *_: object) -> None:
        for store in self._stores:
            store.__exit__()

    def read(self, case: int, corner: Sequence[int], shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        store, its_case = self._homes[case]
        return store.read(its_case, corner, shape)


def read_together(records: Sequence[Record], preprocessing: Preprocessing) -> list[list[Record]]:
    """The pictures of one scan share their scaling, so one thread reads them all."""
    runs = numbered_runs(records, lambda record: record) if preprocessing.stack_depth else zip(records)
    return [list(run) for run in runs]
