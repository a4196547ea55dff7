"""Prepared slices in a temporary file: decoded once, and read back at the speed of the disk cache."""

import tempfile
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxseg.cache import cache_dir
from jaxseg.cores import cores
from jaxseg.data.case import Case, Record
from jaxseg.data.labels import IGNORE, LabelMap
from jaxseg.data.preprocessing import Preprocessing, as_float
from jaxseg.data.read import read_case
from jaxseg.data.stacks import numbered_runs, stacked
from jaxseg.errors import JaxsegError, refuse

_MAX_THREADS = 4  # each holds a whole case
_FOREGROUND_SHARE = 1 / 3  # of random patches, where the slice has any: lesions are rare in large images
_ANCHORS = 32  # foreground pixels remembered for each window's worth of a slice


@dataclass(frozen=True, slots=True)
class _Stored:
    """Where an (H, W, C) array lies in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True, slots=True, eq=False)
class _Sample:
    image: _Stored
    classes: _Stored | None
    corner: tuple[int, ...]
    anchors: np.ndarray | None  # flat indices of some foreground pixels
    present: tuple[int, ...]  # the slice's classes besides the background


class SliceStore:
    """A sample for each slice, or for each window of a slice that is larger than the model's input.

    The file is read, not mapped, so that resident memory does not grow with the data.
    """

    def __init__(self, preprocessing: Preprocessing, labels: LabelMap | None) -> None:
        self._preprocessing, self._labels = preprocessing, labels
        self._samples: list[_Sample] = []
        self._lock = threading.Lock()
        self.owners = np.empty(0, int)  # the index of each sample's record
        self.fixed = True  # whether each sample is the same in every epoch
        cache_dir().mkdir(parents=True, exist_ok=True)
        # The system's temporary folder is often in memory. Having no name, the file never outlives us.
        self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115

    @classmethod
    def build(cls, records: Sequence[Record], preprocessing: Preprocessing, labels: LabelMap | None) -> "SliceStore":
        try:
            with ExitStack() as on_failure:
                store = on_failure.enter_context(cls(preprocessing, labels))
                with ThreadPoolExecutor(min(cores(), _MAX_THREADS)) as pool:
                    added = [case for run in pool.map(store._add_run, _runs(records, preprocessing)) for case in run]
                refuse(result for result in added if isinstance(result, str))
                store._file.flush()
                on_failure.pop_all()
        except OSError as error:
            raise JaxsegError(
                f"Prepared slices cannot be kept in {cache_dir()} ({error.strerror}). "
                "Free some space, or set JAXSEG_CACHE to another folder."
            ) from error
        store._samples = [sample for samples in added for sample in samples if isinstance(sample, _Sample)]
        store.owners = np.repeat(np.arange(len(added)), [len(samples) for samples in added])
        store.fixed = all(max(sample.image.shape[:2]) == preprocessing.size for sample in store._samples)
        return store

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def present(self) -> list[tuple[int, ...]]:
        """The foreground classes in each sample's slice."""
        return [sample.present for sample in self._samples]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def batch(
        self, indices: Iterable[int], rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Images float32 (n, size, size, C) and classes uint8 (n, size, size). `rng` moves patches about."""
        samples, size = [self._samples[index] for index in indices], self._preprocessing.size
        images = np.empty((len(samples), size, size, self._preprocessing.channels), np.float32)
        classes = np.empty(images.shape[:3], np.uint8)
        for row, sample in enumerate(samples):
            corner = sample.corner if rng is None or self.fixed else _random_corner(sample, size, rng)
            images[row] = as_float(self._window(sample.image, *corner))
            if sample.classes:
                classes[row] = self._window(sample.classes, *corner)[..., 0]
        return images, classes if self._labels else None

    def _add_run(self, records: Sequence[Record]) -> Sequence[list[_Sample] | str]:
        """Each case's samples, or what is wrong with them."""
        try:
            return [self._add(case) for case in stacked(map(self._read, records), self._preprocessing.stack_depth)]
        except JaxsegError as error:
            return [str(error)]

    def _read(self, record: Record) -> Case:
        if self._labels and not record.mask:
            raise JaxsegError(f"{record.name} has no mask. Add one or remove the case.")
        return read_case(record if self._labels else replace(record, mask=None))

    def _add(self, case: Case) -> list[_Sample]:
        tiling, samples = self._preprocessing.tiling(case), []
        corners = tiling.corners
        for index, plane in enumerate(self._preprocessing.planes(case)):
            classes, anchors, present = None, None, []
            if self._labels and case.mask is not None:
                encoded = self._labels.encode(case.mask[index], case.record.mask)[..., None]
                fitted = tiling.fit(encoded, fill=IGNORE, nearest=True)
                classes = self._append(fitted)
                anchors = _anchors(fitted, _ANCHORS * len(corners)) if len(corners) > 1 else None
                present = np.unique(fitted[(fitted > 0) & (fitted != IGNORE)]).tolist()
            image = self._append(plane)
            samples += [_Sample(image, classes, corner, anchors, tuple(present)) for corner in corners]
        return samples

    def _append(self, array: np.ndarray) -> _Stored:
        contiguous = np.ascontiguousarray(array)
        with self._lock:
            offset = self._file.tell()
            self._file.write(contiguous.data)
        return _Stored(offset, array.shape, array.dtype)

    def _window(self, stored: _Stored, top: int, left: int) -> np.ndarray:
        size, (_, width, channels) = self._preprocessing.size, stored.shape
        window = np.empty((size, size, channels), stored.dtype)
        with self._lock:
            for row, part in enumerate([window] if width == size else window):
                self._file.seek(stored.offset + ((top + row) * width + left) * channels * window.itemsize)
                self._file.readinto(part.data)
        return window


def _runs(records: Sequence[Record], preprocessing: Preprocessing) -> list[list[Record]]:
    """The records that one thread must read together."""
    if not preprocessing.stack_depth:
        return [[record] for record in records]
    return [list(run) for run in numbered_runs(records, lambda record: record)]


def _anchors(classes: np.ndarray, count: int) -> np.ndarray | None:
    found = np.flatnonzero((classes > 0) & (classes != IGNORE))
    return found[:: -(-len(found) // count)].copy() if len(found) else None


def _random_corner(sample: _Sample, size: int, rng: np.random.Generator) -> tuple[int, ...]:
    """A patch around a random pixel, so that the edges of a slice are seen as often as its middle."""
    shape = np.array(sample.image.shape[:2])
    pixel = rng.integers(shape)
    if sample.anchors is not None and rng.random() < _FOREGROUND_SHARE:
        pixel = np.array(divmod(rng.choice(sample.anchors), shape[1]))
    return tuple(np.clip(pixel - rng.integers(size, size=2), 0, shape - size).tolist())
