"""Passes over the data: batches in, a changed state and per-sample measures out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from jaxseg.data.store import SliceStore
from jaxseg.errors import JaxsegError
from jaxseg.models import Model, Variables
from jaxseg.models.architecture import count
from jaxseg.models.base import merge
from jaxseg.training.feature_cache import FeatureCache, default_budget
from jaxseg.training.lanes import SPLIT, WHOLE, Lanes
from jaxseg.training.steps import Batch, Measure, State, train_step, validation_step

Measures = dict[str, np.ndarray]


class DivergedError(JaxsegError):
    """The loss or the weights are no longer finite."""


@dataclass(frozen=True, eq=False)
class Samples:
    store: SliceStore
    targets: np.ndarray  # one for each record, used where the store has no masks

    def __len__(self) -> int:
        return len(self.store)

    def batch(self, indices: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        images, masks = self.store.batch(indices, rng)
        return images, self.targets[self.store.owners[indices]] if masks is None else masks


class Trainer:
    def __init__(
        self,
        model: Model,
        variables: Variables,
        measure: Measure,
        optimiser: optax.GradientTransformation,
        train: Samples,
        val: Samples,
        *,
        batch_size: int,
        seed: int = 0,
        cache_bytes: float | None = None,
    ) -> None:
        self._train, self._val, self._batch_size, self._seed = train, val, batch_size, seed
        learning, frozen = model.partition(variables)
        image, _ = train.batch(np.arange(1), None)
        lanes = self._lanes = Lanes.choose(batch_size, image.shape[1], count(learning["params"]))
        self._frozen = lanes.copy(frozen)
        self.state: State = lanes.copy(State(learning, jax.jit(optimiser.init)(learning["params"])))
        step = partial(train_step, model, measure, optimiser)
        self._step = lanes.compile(step, (WHOLE, WHOLE, SPLIT), (WHOLE, SPLIT), donate_argnums=0)
        self._validate = lanes.compile(partial(validation_step, model, measure), (WHOLE, SPLIT), SPLIT)
        self.cache = None
        if model.encoders_frozen:
            samples = len(val) + len(train) * train.store.fixed
            budget = default_budget() if cache_bytes is None else cache_bytes
            self.cache = FeatureCache(model, self._frozen, lanes, image, samples, budget)

    @property
    def variables(self) -> Variables:
        return merge(self._frozen, self.state.variables)

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self._train) // self._batch_size)

    def restore(self, state: State) -> None:
        self.state = self._lanes.copy(state)

    def train(self, epoch: int, on_step: Callable[[], Any] = lambda: None) -> Measures:
        """One epoch, in an order that depends only on the seed and `epoch`."""
        rng = np.random.default_rng([self._seed, epoch])

        def steps() -> Iterator[Any]:
            for batch in self._batches(self._train, rng.permutation(len(self._train)), rng):
                self.state, measures = self._step(self.state, self._frozen, batch)
                yield measures
                on_step()

        measures = _collect(steps(), len(self._train))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(self.state.variables))):
            raise DivergedError("The weights turned NaN")
        return measures

    def validate(self) -> Measures:
        variables, batches = self.variables, self._batches(self._val, np.arange(len(self._val)), None)
        return _collect((self._validate(variables, batch) for batch in batches), len(self._val))

    def _batches(self, samples: Samples, order: np.ndarray, rng: np.random.Generator | None) -> Iterator[Batch]:
        """Full batches only, so that one program serves all: the last is filled from the first."""
        for indices in np.resize(order, (-(-len(order) // self._batch_size), self._batch_size)):
            images, targets = self._lanes.split(samples.batch(indices, rng))
            keys = [(samples, index) for index in indices.tolist()] if rng is None or samples.store.fixed else None
            yield Batch(images, targets, self.cache.features(keys, images) if self.cache else None)


def _collect(steps: Iterator[Any], samples: int) -> Measures:
    """Fetch each step's measures while the next one runs, and drop those of the filling."""
    fetched: list[Measures] = []

    def fetch(measures: Any) -> None:
        fetched.append(jax.device_get(measures))
        if not np.isfinite(fetched[-1]["loss"]).all():
            raise DivergedError("The loss turned NaN")

    running = next(steps)
    for following in steps:
        fetch(running)
        running = following
    fetch(running)
    return {key: np.concatenate([step[key] for step in fetched])[:samples] for key in fetched[0]}
