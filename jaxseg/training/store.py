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
_FOREGROUND_SHARE = 1 / 3  # of random patches, where the slice has any: lesions are rare in large images
_ANCHORS = 32  # foreground pixels remembered for each window's worth of a slice


@dataclass(frozen=True, slots=True)
class _Stored:
    """Where an (H, W, C) array lies in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, slots=True)
class _Slice:
    image: _Stored
    classes: _Stored | None
    corners: tuple[tuple[int, ...], ...]  # of its windows
    anchors: tuple[int, ...]  # flat indices of some foreground pixels
    present: tuple[int, ...]  # its classes besides the background


Index = list[list[_Slice]]  # each record's slices: plain data, with which another process can read the file


class SliceStore:
    """A sample for each slice, or for each window of a slice that is larger than the model's input.

    The file is read, not mapped, so that resident memory does not grow with the data.
    """

    def __init__(self, file: BufferedIOBase, index: Index, preprocessing: Preprocessing) -> None:
        self._file, self.index, self._preprocessing = file, index, preprocessing
        self._lock = threading.Lock()
        self._samples = [(one, corner) for slices in index for one in slices for corner in one.corners]
        # The index of each sample's record.
        self.owners = np.repeat(np.arange(len(index)), [sum(len(one.corners) for one in slices) for slices in index])
        # Whether each sample is the same in every epoch.
        self.fixed = all(max(one.image.shape[:2]) == preprocessing.size for one, _ in self._samples)

    @classmethod
    def build(
        cls,
        records: Sequence[Record],
        preprocessing: Preprocessing,
        labels: LabelScheme | None,
        path: Path | None = None,
    ) -> "SliceStore":
        """Without a `path`, the file has no name and so never outlives us."""
        folder = path.parent if path else cache_dir()  # the system's temporary folder is often in memory
        try:
            with ExitStack() as on_failure:
                folder.mkdir(parents=True, exist_ok=True)
                file = on_failure.enter_context(path.open("w+b") if path else tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
                writer = _Writer(file, preprocessing, labels)
                with ThreadPoolExecutor(min(cores(), _MAX_THREADS)) as pool:
                    added = [case for run in pool.map(writer.add_run, _runs(records, preprocessing)) for case in run]
                refuse(result for result in added if isinstance(result, str))
                file.flush()
                if path:  # for other machines to see
                    os.fsync(file.fileno())
                on_failure.pop_all()
        except OSError as error:
            raise JaxsegError(
                f"Prepared slices cannot be kept in {folder} ({error.strerror}). "
                + ("Free some space." if path else "Free some space, or set JAXSEG_CACHE to another folder.")
            ) from error
        return cls(file, [slices for slices in added if not isinstance(slices, str)], preprocessing)

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def present(self) -> list[tuple[int, ...]]:
        """The foreground classes in each sample's slice."""
        return [one.present for one, _ in self._samples]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def batch(
        self, indices: Iterable[int], rng: np.random.Generator | None = None, rows: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Images float32 (n, size, size, C) and classes uint8 (n, size, size), if there are any.

        `rng` moves patches about. Only `rows` of the batch are read, and they are the same as in the whole.
        """
        samples = [self._samples[index] for index in indices]
        if rng and not self.fixed:
            samples = [(one, _random_corner(one, self._preprocessing.size, rng)) for one, _ in samples]
        images = np.stack([as_float(self._window(one.image, *corner)) for one, corner in samples[rows]])
        classes = [self._window(one.classes, *corner)[..., 0] for one, corner in samples[rows] if one.classes]
        return images, np.stack(classes) if classes else None

    def _window(self, stored: _Stored, top: int, left: int) -> np.ndarray:
        size, (_, width, channels) = self._preprocessing.size, stored.shape
        window = np.empty((size, size, channels), stored.dtype)
        with self._lock:
            for row, part in enumerate([window] if width == size else window):
                self._file.seek(stored.offset + ((top + row) * width + left) * channels * window.itemsize)
                self._file.readinto(part.data)
        return window


class _Writer:
    def __init__(self, file: BufferedIOBase, preprocessing: Preprocessing, labels: LabelScheme | None) -> None:
        self._file, self._preprocessing, self._labels = file, preprocessing, labels
        self._lock = threading.Lock()

    def add_run(self, records: Sequence[Record]) -> Sequence[list[_Slice] | str]:
        """Each case's slices, or what is wrong with them."""
        try:
            return [self._add(case) for case in stacked(map(self._read, records), self._preprocessing.stack_depth)]
        except JaxsegError as error:
            return [str(error)]

    def _read(self, record: Record) -> Case:
        if self._labels and not record.masks:
            raise JaxsegError(f"{record.name} has no mask. Add one or remove the case.")
        return read_case(record if self._labels else replace(record, masks=()))

    def _add(self, case: Case) -> list[_Slice]:
        tiling, slices = self._preprocessing.tiling(case), []
        corners = tuple(tiling.corners)
        whole = self._labels.encode(case) if self._labels else None
        for index, plane in enumerate(self._preprocessing.planes(case)):
            classes, anchors, present = None, [], []
            if whole is not None:
                encoded = whole[index][..., None]
                fitted = tiling.fit(encoded, fill=IGNORE, nearest=True)
                classes, found = self._append(fitted), np.flatnonzero((fitted > 0) & (fitted != IGNORE))
                if len(corners) > 1 and found.size:
                    anchors = found[:: -(-len(found) // (_ANCHORS * len(corners)))].tolist()
                present = np.unique(fitted.ravel()[found]).tolist()
            slices.append(_Slice(self._append(plane), classes, corners, tuple(anchors), tuple(present)))
        return slices

    def _append(self, array: np.ndarray) -> _Stored:
        contiguous = np.ascontiguousarray(array)
        with self._lock:
            offset = self._file.tell()
            self._file.write(contiguous.data)
        return _Stored(offset, array.shape, array.dtype.str)


def _runs(records: Sequence[Record], preprocessing: Preprocessing) -> list[list[Record]]:
    """The records that one thread must read together."""
    if not preprocessing.stack_depth:
        return [[record] for record in records]
    return [list(run) for run in numbered_runs(records, lambda record: record)]


def _random_corner(one: _Slice, size: int, rng: np.random.Generator) -> tuple[int, ...]:
    """A patch around a random pixel, so that the edges of a slice are seen as often as its middle."""
    shape = np.array(one.image.shape[:2])
    pixel = rng.integers(shape)
    if one.anchors and rng.random() < _FOREGROUND_SHARE:
        pixel = np.array(divmod(one.anchors[rng.integers(len(one.anchors))], shape[1]))
    return tuple(np.clip(pixel - rng.integers(size, size=2), 0, shape - size).tolist())
