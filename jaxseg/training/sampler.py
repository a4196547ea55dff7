"""Which patches are drawn, and in what order. A place is a row (case, z, y, x): the first corner of a patch."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxseg.data.grid import Grid
from jaxseg.data.tiling import Tiling
from jaxseg.training.store import SliceStore

Places = np.ndarray

_OFF_CENTRE = 0.35  # how far a labelled pixel may lie from its patch's middle, as a share of the side
_STEPS_PER_VALIDATION_BATCH = 8
_MOST_REVISITS = 4  # of one false alarm in an epoch


@dataclass(frozen=True)
class Sampling:
    batch_size: int
    seed: int = 0
    epoch_steps: int = 0  # 0 for one pass over the data
    foreground: float = 0  # the least share of the slices drawn that hold a label
    crop: tuple[int, ...] = ()  # (D, H, W) of a training patch, if it is not the network's input
    margin: int = 0  # pixels read around a patch's rows and columns, for augmentation to turn and zoom into
    centred: float = 0  # the share of patches that lie around a labelled pixel. With 0, all are prediction's windows
    revisits: float = 0  # the share of an epoch that is spent on the last one's false alarms


class Sampler:
    """Over one part of the data. `targets` has a row for each case."""

    def __init__(self, store: SliceStore, grid: Grid, sampling: Sampling, targets: np.ndarray) -> None:
        self.store, self.targets, self._grid, self.sampling = store, targets, grid, sampling
        self._shapes = np.array([store.shape(case) for case in range(len(store.index))]).reshape(-1, 3)
        self.windows: Places = np.array(
            [place for case in range(len(store.index)) for place in self._windows(case)]
        ).reshape(-1, 4)
        self._depths: dict[tuple[int, int], dict[int, list[int]]] = {}
        self.patch = sampling.crop or grid.patch
        # Whether each place drawn is one of `windows`, and so the same in every epoch.
        self.fixed = not sampling.centred or bool(
            self.patch == grid.patch and (self._shapes[:, -grid.axes :] <= grid.input_shape).all()
        )
        self.steps_per_epoch = sampling.epoch_steps or -(-len(self.windows) // sampling.batch_size)

    def epoch(self, rng: np.random.Generator, false_alarms: Sequence[Sequence[int]] = ()) -> Places:
        sampling, count = self.sampling, self.steps_per_epoch * self.sampling.batch_size
        present = [tuple(sorted(self._anchored(case, z).keys() - {0})) for case, z in self.windows[:, :2].tolist()]
        if sampling.foreground:
            order = draw(chances(present, sampling.foreground), count, rng)
        else:
            order = draw(np.ones(len(present)), count, rng) if sampling.epoch_steps else rng.permutation(len(present))
        places = self.windows[order] if self.fixed else self._placed(self.windows[order], rng)
        if revisits := min(int(sampling.revisits * len(places)), _MOST_REVISITS * len(false_alarms)):
            # They take the turns of slices without a label first, which are the least instructive.
            labelled = np.array([bool(present[index]) for index in order])
            turns = np.argsort(labelled + rng.random(len(order)))[:revisits]
            places[turns] = np.array(false_alarms)[draw(np.ones(len(false_alarms)), revisits, rng)]
        return places

    def validation(self) -> Places:
        """As many windows as an epoch can afford. Each class is in its share of half of them, however rare it is."""
        smaller = min(2 * math.prod(self.patch) / math.prod(self._grid.patch), 1)  # a crop costs less than a window
        batches = int(smaller * self.sampling.epoch_steps / _STEPS_PER_VALIDATION_BATCH)
        count = max(batches, 1) * self.sampling.batch_size
        if not self.sampling.epoch_steps or count >= len(self.windows):
            return self.windows
        order, holding = np.random.default_rng(0).permutation(len(self.windows)).tolist(), defaultdict(list)
        for window in order:
            case, z, *corner = self.windows[window].tolist()
            for index, depths in self._anchored(case, z).items():
                inside = np.concatenate([self.store.index[case][depth].places(index) for depth in depths]) - corner
                if index and ((inside >= 0) & (inside < self._grid.patch[1:])).all(1).any():
                    holding[index].append(window)
        each = max(count // (2 * len(holding) or 1), 1)
        chosen = dict.fromkeys([window for windows in holding.values() for window in windows[:each]] + order)
        return self.windows[sorted(list(chosen)[: max(count, len(holding))])]

    def read(self, places: Places, *, training: bool) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Images, their classes if there are any, and their cases' targets, over the network's own axes."""
        margin = np.array([0, 1, 1]) * self.sampling.margin * training
        shape = (np.array(self.patch if training else self._grid.patch) + 2 * margin).tolist()
        corners = (places[:, 1:] - margin).tolist()
        images, masks = zip(*map(self.store.read, places[:, 0].tolist(), corners, [shape] * len(places)), strict=True)
        batch = (len(places), *shape[-self._grid.axes :])
        classes = None if masks[0] is None else np.array(masks).reshape(batch)
        return np.array(images).reshape(*batch, -1), classes, self.targets[places[:, 0]]

    def _windows(self, case: int) -> list[tuple[int, ...]]:
        shape = self.store.shape(case)
        return [(case, *corner) for corner in Tiling(shape, shape, self._grid.patch).corners]

    def _anchored(self, case: int, z: int) -> dict[int, list[int]]:
        """For each class, the slices that show it, among those of a window that starts at `z`."""
        if (case, z) not in self._depths:
            found = self._depths.setdefault((case, z), {})
            for depth, one in enumerate(self.store.index[case][max(z, 0) : z + self._grid.patch[0]], max(z, 0)):
                for index in one.anchors:
                    found.setdefault(index, []).append(depth)
        return self._depths[case, z]

    def _placed(self, windows: Places, rng: np.random.Generator) -> Places:
        """A patch in each window's slices: around any of their labels, however small, or else around some tissue."""
        patch, shapes, count = np.array(self.patch), self._shapes[windows[:, 0]], len(windows)
        centres = rng.random(shapes.shape) * shapes
        centres[:, 0] = windows[:, 1] + rng.random(count) * self._grid.patch[0]
        jitter = rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, shapes.shape) * (patch - 1)
        centred, choices = rng.random(count) < self.sampling.centred, rng.integers(2**31, size=(count, 3)).tolist()
        for row, (case, z) in enumerate(windows[:, :2].tolist()):
            anchored = self._anchored(case, z)
            classes = [index for index in anchored if index and centred[row]] or anchored.keys() & {0}
            if classes:
                index = _pick(list(classes), choices[row][0])
                depth = _pick(anchored[index], choices[row][1])
                anchor = _pick(self.store.index[case][depth].places(index), choices[row][2])
                centres[row] = np.array([depth, *anchor]) + 0.5 + jitter[row]
        room = shapes - patch
        corners = np.where(room < 0, room * rng.random(room.shape), (centres - patch / 2).clip(0, room.clip(min=0)))
        return np.column_stack([windows[:, 0], np.rint(corners)]).astype(int)


def _pick(options: Any, number: int) -> Any:
    return options[number % len(options)]


def chances(present: list[tuple[int, ...]], foreground: float) -> np.ndarray:
    """How likely each sample is to be drawn, given its classes, so that at least `foreground` of the draws have one.

    Those draws are shared equally between the classes, so that a rare one is seen as often as a common one.

    >>> chances([(), (), (1,), (1,), (2,)], 0.8).round(2).tolist()
    [0.1, 0.1, 0.2, 0.2, 0.4]
    """
    counts = np.bincount([index for classes in present for index in classes])
    weights = np.array([sum(1 / counts[index] for index in classes) for classes in present])
    empty = weights == 0
    if empty.all():
        return empty / empty.sum()
    share = max(foreground, 1 - float(empty.mean()))
    return np.where(empty, (1 - share) / max(int(empty.sum()), 1), share * weights / weights.sum())


def draw(likelihoods: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices in random order. Each comes as often as it is expected to, give or take one."""
    order = rng.permutation(len(likelihoods))
    running = np.cumsum(likelihoods[order])
    return rng.permutation(order[np.searchsorted(running, (np.arange(count) + rng.random()) / count * running[-1])])
