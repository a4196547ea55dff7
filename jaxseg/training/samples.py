"""A part of the data as training sees it, and the order in which it is drawn."""

from dataclasses import dataclass

import numpy as np

from jaxseg.training.store import SliceStore


@dataclass(frozen=True, eq=False)
class Samples:
    store: SliceStore
    targets: np.ndarray  # one for each record, used where the store has no masks

    def __len__(self) -> int:
        return len(self.store)

    def batch(
        self, indices: np.ndarray, rng: np.random.Generator | None, rows: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        images, masks = self.store.batch(indices, rng, rows)
        return images, self.targets[self.store.owners[indices[rows]]] if masks is None else masks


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
    share = max(foreground, 1 - empty.mean())
    return np.where(empty, (1 - share) / max(empty.sum(), 1), share * weights / weights.sum())


def draw(likelihoods: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices in random order. Each comes as often as it is expected to, give or take one."""
    order = rng.permutation(len(likelihoods))
    running = np.cumsum(likelihoods[order])
    return rng.permutation(order[np.searchsorted(running, (np.arange(count) + rng.random()) / count * running[-1])])
