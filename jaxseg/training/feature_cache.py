"""Frozen encoders answer the same in every epoch, so their features are kept, as far as memory allows."""

import math
from collections.abc import Hashable, Sequence
from functools import cache, partial
from typing import Any

import jax
from jax import Array

from jaxseg.models import Model, Variables
from jaxseg.models.base import Features
from jaxseg.runtime.resources import free_memory
from jaxseg.training.data_parallel import SPLIT, WHOLE, DataParallel
from jaxseg.training.steps import encode_step

_WORKING_MEMORY = 3 * 2**30


class FeatureCache:
    """Keeps the smallest levels first: they are the deepest, and so also the dearest to compute again.

    Features always come from the same computation, kept or not, so no result depends on the budget.
    """

    def __init__(
        self, model: Model, frozen: Variables, parallel: DataParallel, image: Any, samples: int, budget: float
    ) -> None:
        """`image` is a batch of one, `samples` how many there will be, and `budget` in bytes."""
        self._frozen, self._parallel = frozen, parallel
        shapes = jax.eval_shape(partial(model.apply, method="encode"), frozen, image)
        sizes = {level: shape.size * shape.dtype.itemsize for level, shape in shapes.items()}
        self._room: dict[int, int] = {}
        self.bytes = 0
        for level in sorted(sizes, key=sizes.__getitem__):
            self._room[level] = min(samples, math.floor((budget - self.bytes) / sizes[level]))
            self.bytes += self._room[level] * sizes[level]
        self.share = self.bytes / (samples * sum(sizes.values()))
        self._kept: dict[int, dict[Hashable, Any]] = {level: {} for level in sizes}
        self._encoder = cache(
            lambda levels: parallel.compile(partial(encode_step, model, levels), (WHOLE, SPLIT), SPLIT)
        )

    def features(self, keys: Sequence[Hashable] | None, images: Array) -> Features:
        """The features of a batch. `keys` name its samples, or are None for images that never come again."""
        if keys is None:
            return self._encoder(tuple(self._kept))(self._frozen, images)
        missing = tuple(level for level, kept in self._kept.items() if any(key not in kept for key in keys))
        features = self._encoder(missing)(self._frozen, images) if missing else {}
        for level, kept in self._kept.items():
            if level not in missing:
                features[level] = self._parallel.stack([kept[key] for key in keys])
            elif len(kept.keys() | keys) <= self._room[level]:
                kept.update(zip(keys, self._parallel.unstack(features[level]), strict=True))
        return features


def default_budget() -> float:
    """Half of the memory that is free once training has what it needs, in bytes."""
    if stats := jax.local_devices()[0].memory_stats():
        free = stats["bytes_limit"] - stats["bytes_in_use"]
    else:
        free = free_memory()
    return max(free - _WORKING_MEMORY, 0) / 2
