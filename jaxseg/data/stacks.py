"""Recognising a scan that was saved as a numbered picture for each slice.

Training, scoring and prediction all decide from names and pixels alone, so they agree on what a scan is.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import batched, chain, groupby, islice, pairwise

import numpy as np

from jaxseg.data.case import Case, Record, Stack
from jaxseg.data.groups import signature
from jaxseg.data.scans import natural_key

DEEPEST_STACK = 2000
_LEAST_DEPTH = 3
_GLANCE = 64  # about how many pixels of each side are looked at
_MOST_CHANGE = 0.7  # between neighbours, as a share of that between any two slices. Unrelated images have 1
_CUT = 0.3  # neighbours less alike than this show another patient or plane
_SUBSTANTIAL = 0.6  # of the brightest slice. Fainter slices, at the ends of a scan, are too noisy to show a cut


def stacked(cases: Iterable[Case], most: int) -> Iterator[Case]:
    """The cases in order, those that form a contiguous stack of up to `most` slices sharing a `Stack`."""
    if not most:
        yield from cases
        return
    for run in numbered_runs(cases, lambda case: case.record):
        first = list(islice(run, most + 1))
        yield from chain(first, run) if len(first) > most else _joined(first)


def scans[Item](items: Iterable[Item], case: Callable[[Item], Case]) -> Iterator[list[Item]]:
    """Group what belongs to one scan: a stack's slices, or else a case alone."""
    for stack, group in groupby(items, lambda item: case(item).stack):
        # Lone cases pass one by one, so that none waits for the next.
        yield from map(list, batched(group, len(stack.pixels) if stack else 1))


def numbered_runs[Item](items: Iterable[Item], record: Callable[[Item], Record]) -> Iterator[Iterator[Item]]:
    """Runs of one patient's files in one folder, whose names count up by one."""
    last, runs = None, 0

    def run_of(item: Item) -> int:
        nonlocal last, runs
        runs += not (last and follows(last, record(item)))
        last = record(item)
        return runs

    return (run for _, run in groupby(items, run_of))


def follows(earlier: Record, later: Record) -> bool:
    if not earlier.images or not later.images:
        return False
    first, second = earlier.images[0], later.images[0]
    names = natural_key(first.name)[0], natural_key(second.name)[0]
    if (earlier.patient, first.parent, len(names[0])) != (later.patient, second.parent, len(names[1])):
        return False
    changes = [isinstance(a, int) and b == a + 1 for a, b in zip(*names, strict=True) if a != b]
    return changes == [True]


def _joined(run: list[Case]) -> Iterator[Case]:
    layouts = {(case.geometry.shape, case.pixels.dtype) for case in run}
    if len(run) < _LEAST_DEPTH or len(layouts) > 1 or run[0].geometry.is_volume or not (pixels := _glances(run)).size:
        yield from run
        return
    for start, end in pairwise([0, *_cuts(pixels), len(run)]):
        stack = Stack(pixels[start:end]) if end - start >= _LEAST_DEPTH else None
        yield from (replace(case, stack=stack) for case in run[start:end])


def _glances(run: list[Case]) -> np.ndarray:
    """(D, h, w, C), or nothing where the channels differ by more than grey among colour."""
    step = -(-max(run[0].geometry.shape) // _GLANCE)
    channels = {case.pixels.shape[-1] for case in run}
    if len(channels - {1}) > 1:
        return np.empty(0)
    return np.stack(np.broadcast_arrays(*(case.pixels[0, ::step, ::step] for case in run)))


def _cuts(pixels: np.ndarray) -> list[int]:
    """The slices that do not continue the one before."""
    signatures = np.array([signature(plane) for plane in pixels], np.float32)
    unlike = 1 - signatures @ signatures.T
    neighbours = np.diagonal(unlike, 1)
    if np.median(neighbours) > _MOST_CHANGE * np.median(unlike[np.triu_indices(len(pixels), 2)]) + 1e-3:
        return list(range(1, len(pixels)))
    brightness = pixels.mean((1, 2, 3)) - pixels.min()
    telling = np.maximum(brightness[1:], brightness[:-1]) > _SUBSTANTIAL * brightness.max()
    return (np.flatnonzero(telling & (neighbours > 1 - _CUT)) + 1).tolist()
