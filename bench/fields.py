"""How much a run's Dice depends on the field of view and the pixel size. See bench/README.md."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import jaxseg
from bench.record import aligned
from jaxseg.data.case import Case, Geometry
from jaxseg.data.labels import LabelScheme
from jaxseg.data.read import read_case
from jaxseg.data.stacks import scans, stacked
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.run_folder import Run
from jaxseg.workflows.prepare import read_data

_MARGIN = 4  # pixels kept around the labels


@dataclass(frozen=True)
class Change:
    image: Callable[[np.ndarray], np.ndarray]  # of (D, H, W, C)
    mask: Callable[[np.ndarray], np.ndarray]  # of (D, H, W)
    pixel: float = 1.0  # the factor of the pixel size


def changes(truth: np.ndarray, is_volume: bool) -> Iterator[tuple[str, Change]]:
    def same(function: Callable[[np.ndarray], np.ndarray]) -> Change:
        return Change(function, function)

    def cropped(share: float, axes: tuple[int, ...]) -> Change:
        box = tuple(_span(truth, axis, share) if axis in axes else slice(None) for axis in range(3))
        return same(lambda array: array[box])

    def padded(array: np.ndarray) -> np.ndarray:
        margins = [(0, 0), *((side // 2, side // 2) for side in array.shape[1:3]), (0, 0)]
        return np.pad(array, margins[: array.ndim], constant_values=array.min())

    yield "cropped to 1/2", cropped(1 / 2, (1, 2))
    yield "cropped to 1/4", cropped(1 / 4, (1, 2))
    if is_volume:
        yield "fewer slices", cropped(1 / 2, (0,))
    yield "padded", same(padded)
    yield "tiled", same(lambda array: np.tile(array, (1, 2, 2, 1)[: array.ndim]))
    for name, pixel in (("half the pixel size", 0.5), ("double the pixel size", 2.0)):
        yield name, Change(partial(_resampled, pixel=pixel), partial(_resampled, pixel=pixel), pixel)


def _span(truth: np.ndarray, axis: int, share: float) -> slice:
    """That share of a side, about the labels. It grows to hold them, unless they lie all over the scan."""
    length = truth.shape[axis]
    used = np.flatnonzero(truth.any(tuple(other for other in range(3) if other != axis)))
    extent = used[-1] - used[0] + 1 + 2 * _MARGIN
    side = round(share * length) if axis and extent > 0.8 * length else min(max(round(share * length), extent), length)
    start = int(np.clip((used[0] + used[-1] + 1 - side) // 2, 0, length - side))
    return slice(start, start + side)


def _resampled(array: np.ndarray, pixel: float) -> np.ndarray:
    """A mask takes the class that fills most of each new pixel, since the nearest pixel lies half of one aside."""
    if array.ndim == 4:
        return ndimage.zoom(array, (1, 1 / pixel, 1 / pixel, 1), order=1, grid_mode=True, mode="nearest")
    classes = np.unique(array)[::-1]
    return classes[_resampled((array[..., None] == classes).astype(np.float32), pixel).argmax(-1)]


def changed(case: Case, change: Change) -> Case:
    pixels, spacing = change.image(case.pixels), case.geometry.spacing
    spacing = spacing and (spacing[0], *(step * change.pixel for step in spacing[1:]))
    return Case(case.record, pixels, Geometry(pixels.shape[:3], spacing), modality=case.modality)


def dice(found: np.ndarray, truth: np.ndarray, labels: LabelScheme) -> float:
    pairs = [(labels.covers(found, label), labels.covers(truth, label)) for label in labels.foreground]
    return float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs if b.any()] or [1]))


def measure(predictor: SegmentationPredictor, scan: list[Case]) -> Iterator[tuple[str, float, float]]:
    """For each change: the Dice of the whole scan's mask over the same region, and that of the changed scan's."""

    def predicted(cases: Sequence[Case]) -> np.ndarray:
        return np.concatenate([one.classes for one in predictor.predictions(cases)])

    labels = predictor.labels
    truth, whole = np.concatenate([labels.encode(case) for case in scan]), predicted(scan)
    for name, change in changes(truth, scan[0].geometry.is_volume) if truth.any() else ():
        found = predicted([changed(case, change) for case in scan])
        yield name, *(dice(mask, change.mask(truth), labels) for mask in (change.mask(whole), found))


def some_scans(run: Run, predictor: SegmentationPredictor, split: str, most: int) -> list[list[Case]]:
    cases = map(read_case, read_data(run.config).part(split))
    every = list(scans(stacked(cases, predictor.preprocessing.stack_depth), lambda case: case))
    return every[:: -(-len(every) // most)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fields", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder, whose data are still where it found them")
    parser.add_argument("--split", default="test", choices=["val", "test"])
    parser.add_argument("--scans", type=int, default=12, help="the most, from across the split")
    options = parser.parse_args(argv)
    predictor = replace(jaxseg.load(options.run), remark=lambda *_: None)
    assert isinstance(predictor, SegmentationPredictor)
    scores = defaultdict(list)
    for scan in some_scans(Run(options.run), predictor, options.split, options.scans):
        for name, *pair in measure(predictor, scan):
            scores[name].append(pair)
    lines = [["", "scans", "whole", "changed", "difference"]]
    for name, pairs in scores.items():
        whole, other = np.mean(pairs, axis=0)
        lines.append([name, str(len(pairs)), f"{whole:.3f}", f"{other:.3f}", f"{other - whole:+.3f}"])
    print(aligned(lines))


if __name__ == "__main__":
    try:
        main()
    except jaxseg.JaxsegError as error:
        sys.exit(str(error))
