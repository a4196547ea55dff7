"""What the training images and masks say about how to train on them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from jaxseg.data.case import Case, Geometry, Record
from jaxseg.data.components import Pieces, width
from jaxseg.data.labels import IGNORE, LabelScheme
from jaxseg.data.read import read_case
from jaxseg.data.stacks import DEEPEST_STACK, numbered_runs, scans, stacked
from jaxseg.planning.brightness import Brightness, measure_brightness
from jaxseg.runtime.resources import cores

_MOST_PATIENTS, _MOST_THREADS, _VALUES = 200, 4, 500
_STACKED_SHARE = 0.7  # of patients whose slices form one stack, for a data set to count as stacked
_LEAST_SCANS = 5  # fewer say nothing about the next scan
_OFF_CENTRE, _CONSISTENT = 0.04, 0.9
_SIDE = re.compile(r"(?<![a-z])(left|right|[lr])(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Structure:
    """One label in one scan."""

    geometry: Geometry
    sizes: np.ndarray  # of its pieces, in the scan's voxels
    offset: np.ndarray  # of its centre from the image's, (down, right), as shares of the sides
    width: float  # in the scan's pixels
    values: np.ndarray  # (n, C): some of its pixels


@dataclass(frozen=True, eq=False)
class Fingerprint:
    stack_depth: int  # of the deepest scan, where scans are stacks of pictures; otherwise 0
    sided: tuple[bool, bool]  # whether labels tell top from bottom, and left from right
    structures: dict[int, list[Structure]]  # by label, for those that occur
    brightness: list[Brightness]  # of each scan that has a label

    @property
    def single(self) -> tuple[int, ...]:
        """The labels that form one piece in each scan."""
        return tuple(label for label, structures in self.structures.items() if _single(structures))

    def values(self, channel: int, label: int | None = None) -> np.ndarray:
        """Some pixels of one label or of all, as many for each label of each scan."""
        found = (one.values for index in ([label] if label else self.structures) for one in self.structures[index])
        return np.concatenate([np.empty(0), *(values[:, channel % values.shape[1]] for values in found)])


@dataclass(frozen=True, eq=False)
class _Scan:
    cases: int
    structures: dict[int, Structure]
    brightness: Brightness | None


def fingerprint(records: Sequence[Record], labels: LabelScheme, *, patients_known: bool) -> Fingerprint:
    by_patient = defaultdict(list)
    for record in records:
        by_patient[record.patient].append(record)
    patients = list(by_patient.values())[:: -(-len(by_patient) // _MOST_PATIENTS)]
    runs = [len(list(run)) for run in numbered_runs(records, lambda record: record)]

    def read(depth: int) -> list[list[_Scan]]:
        def measure(patient: list[Record]) -> list[_Scan]:
            return [
                _measure(scan, labels) for scan in scans(stacked(map(read_case, patient), depth), lambda case: case)
            ]

        with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
            return list(pool.map(measure, patients))

    # Names alone rule stacks out for most data, which then need reading only once.
    depth = max(runs) if patients_known and 1 < max(runs) <= DEEPEST_STACK and len(runs) < 1.5 * len(by_patient) else 0
    found = read(depth)
    if depth and np.mean([len(patient) == 1 and patient[0].cases > 1 for patient in found]) < _STACKED_SHARE:
        depth, found = 0, read(0)
    return _summarise([scan for patient in found for scan in patient], labels, depth)


def _measure(scan: list[Case], labels: LabelScheme) -> _Scan:
    classes = np.concatenate([labels.encode(case) for case in scan])
    pixels = np.concatenate(np.broadcast_arrays(*(case.pixels for case in scan))) if scan[1:] else scan[0].pixels
    used = np.flatnonzero(((classes > 0) & (classes != IGNORE)).any((1, 2)))
    if not used.size:
        return _Scan(len(scan), {}, None)
    labelled, structures = slice(used[0], used[-1] + 1), {}
    for label in labels.foreground:
        mask = labels.covers(classes[labelled], label)
        pieces = Pieces.of(mask)
        if pieces.sizes.size:
            some = np.linspace(0, len(pieces.numbers) - 1, _VALUES).astype(int)
            depths, rows, columns = (along[some] for along in pieces.places)
            offset = (np.array([rows.mean(), columns.mean()]) + 0.5) / mask.shape[1:] - 0.5
            values = pixels[labelled][depths, rows, columns].astype(np.float32)
            structures[label] = Structure(scan[0].geometry, pieces.sizes, offset, width(mask), values)
    centre = 0.5 + np.mean([one.offset for one in structures.values()], axis=0)
    return _Scan(len(scan), structures, measure_brightness(pixels, centre))


def _summarise(found: list[_Scan], labels: LabelScheme, depth: int) -> Fingerprint:
    each = [scan.structures for scan in found]
    by_label = {label: [scan[label] for scan in each if label in scan] for label in labels.foreground}
    by_label = {label: structures for label, structures in by_label.items() if structures}
    offsets = [[one.offset for one in structures] for structures in by_label.values()] + [
        [scan[a].offset - scan[b].offset for scan in each if a in scan and b in scan]
        for a, b in combinations(by_label, 2)
    ]
    offsets = [some for some in offsets if len(some) >= min(len(found), 2)]  # one scan counts only if there is no other
    vertical, horizontal = (any(_one_sided(offset[axis] for offset in some) for some in offsets) for axis in (0, 1))
    sided = vertical, horizontal or any(map(_SIDE.search, labels.titles))
    return Fingerprint(depth, sided, by_label, [scan.brightness for scan in found if scan.brightness])


def _one_sided(offsets: Iterable[float]) -> bool:
    found = np.fromiter(offsets, float)
    return any(np.mean(side * found > _OFF_CENTRE) >= _CONSISTENT for side in (1, -1))


def _single(structures: list[Structure]) -> bool:
    """One piece in most scans, and beside it at most a stray stroke of the pen in nearly all."""
    alone = np.mean([len(one.sizes) == 1 for one in structures])
    dominant = np.mean([one.sizes.max() >= 0.9 * one.sizes.sum() for one in structures])
    return bool(len(structures) >= _LEAST_SCANS and alone >= 0.8 and dominant >= 0.98)
