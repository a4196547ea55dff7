"""What the training images and masks say about how to train on them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from statistics import geometric_mean, median

import numpy as np

from jaxseg.data.case import Case, Record
from jaxseg.data.components import pieces
from jaxseg.data.labels import IGNORE, LabelScheme
from jaxseg.data.read import read_case
from jaxseg.data.stacks import numbered_runs, scans, stacked
from jaxseg.runtime.resources import cores

_MOST_PATIENTS, _MOST_THREADS, _DEEPEST_STACK, _VALUES = 200, 4, 2000, 500
_STACKED_SHARE = 0.7  # of patients whose slices form one stack, for a data set to count as stacked
_LEAST_SCANS = 5  # fewer say nothing about the next scan
_OFF_CENTRE, _CONSISTENT = 0.04, 0.9
_SIDE = re.compile(r"(?<![a-z])(left|right|[lr])(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Fingerprint:
    stack_depth: int  # of the deepest scan, where scans are stacks of pictures; otherwise 0
    thickness: float  # of a typical structure, as a share of the image's longer side
    sided: tuple[bool, bool]  # whether labels tell top from bottom, and left from right
    single: tuple[int, ...]  # the classes that form one lesion in each scan
    values: np.ndarray  # (n, C): some labelled pixels, as many for each class of each scan


@dataclass(frozen=True)
class _Structure:
    """One class in one scan."""

    sizes: np.ndarray  # of its pieces
    offset: np.ndarray  # of its centre from the image's, (down, right), as shares of the sides
    thickness: float
    values: np.ndarray


_Scan = dict[int, _Structure]


def fingerprint(records: Sequence[Record], labels: LabelScheme, *, patients_known: bool) -> Fingerprint:
    by_patient = defaultdict(list)
    for record in records:
        by_patient[record.patient].append(record)
    patients = list(by_patient.values())[:: -(-len(by_patient) // _MOST_PATIENTS)]
    runs = [len(list(run)) for run in numbered_runs(records, lambda record: record)]

    def read(depth: int) -> list[list[tuple[int, _Scan]]]:
        def measure(patient: list[Record]) -> list[tuple[int, _Scan]]:
            found = scans(stacked(map(read_case, patient), depth), lambda case: case)
            return [(len(scan), _structures(scan, labels)) for scan in found]

        with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
            return list(pool.map(measure, patients))

    # Names alone rule stacks out for most data, which then need reading only once.
    depth = max(runs) if patients_known and 1 < max(runs) <= _DEEPEST_STACK and len(runs) < 1.5 * len(by_patient) else 0
    found = read(depth)
    if depth and np.mean([len(patient) == 1 and patient[0][0] > 1 for patient in found]) < _STACKED_SHARE:
        depth, found = 0, read(0)
    return _summarise([scan for patient in found for _, scan in patient], labels, depth)


def _structures(scan: list[Case], labels: LabelScheme) -> _Scan:
    classes = np.concatenate([labels.encode(case) for case in scan if case.mask is not None])
    present = {index for plane in classes for index in np.unique(plane[plane > 0]).tolist()} - {IGNORE}
    planes = [plane for case in scan for plane in case.pixels]
    channels = max(plane.shape[-1] for plane in planes)
    found = {}
    for index in sorted(present):
        mask = classes == index
        used = np.flatnonzero(mask.any((1, 2)))
        mask = mask[used[0] : used[-1] + 1]
        area, sides = np.count_nonzero(mask), np.array(mask.shape[1:])
        places = np.flatnonzero(mask)[np.linspace(0, area - 1, _VALUES).astype(int)]
        depths, rows, columns = np.unravel_index(places, mask.shape)
        edges = np.count_nonzero(mask[:, 1:] != mask[:, :-1]) + np.count_nonzero(mask[..., 1:] != mask[..., :-1])
        values = np.empty((_VALUES, channels), np.float32)
        for depth in np.unique(depths):
            values[depths == depth] = planes[used[0] + depth][rows[depths == depth], columns[depths == depth]]
        offset = (np.array([rows.mean(), columns.mean()]) + 0.5) / sides - 0.5
        # Twice the area over the outline is a line's width, and about a disc's radius.
        found[index] = _Structure(pieces(mask)[1], offset, float(2 * area / (edges or 1) / sides.max()), values)
    return found


def _summarise(found: list[_Scan], labels: LabelScheme, depth: int) -> Fingerprint:
    by_class = {index: [scan[index] for scan in found if index in scan] for index in range(1, labels.count)}
    by_class = {index: structures for index, structures in by_class.items() if structures}
    offsets = [[one.offset for one in structures] for structures in by_class.values()] + [
        [scan[a].offset - scan[b].offset for scan in found if a in scan and b in scan]
        for a, b in combinations(by_class, 2)
    ]
    vertical, horizontal = (any(_one_sided(offset[axis] for offset in some) for some in offsets) for axis in (0, 1))
    values = [one.values for structures in by_class.values() for one in structures]
    channels = max((some.shape[1] for some in values), default=1)
    thicknesses = [median(one.thickness for one in structures) for structures in by_class.values()]
    return Fingerprint(
        stack_depth=depth,
        thickness=geometric_mean(thicknesses or [1]),
        sided=(vertical, horizontal or any(map(_SIDE.search, labels.titles))),
        single=tuple(index for index, structures in by_class.items() if _single(structures)),
        values=np.concatenate([np.empty((0, channels)), *(np.broadcast_to(v, (_VALUES, channels)) for v in values)]),
    )


def _one_sided(offsets: Iterable[float]) -> bool:
    found = np.fromiter(offsets, float)
    return len(found) > 1 and any(np.mean(side * found > _OFF_CENTRE) >= _CONSISTENT for side in (1, -1))


def _single(structures: list[_Structure]) -> bool:
    """One piece in most scans, and beside it at most a stray stroke of the pen in nearly all."""
    alone = np.mean([len(one.sizes) == 1 for one in structures])
    dominant = np.mean([one.sizes.max() >= 0.9 * one.sizes.sum() for one in structures])
    return bool(len(structures) >= _LEAST_SCANS and alone >= 0.8 and dominant >= 0.98)
