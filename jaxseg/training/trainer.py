"""Passes over the data: batches in, a changed state and per-sample measures out."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import Any

import jax
import numpy as np
import optax

from jaxseg.errors import JaxsegError
from jaxseg.models import Model, Variables
from jaxseg.models.base import merge
from jaxseg.runtime import accelerator
from jaxseg.runtime.prefetch import ahead
from jaxseg.training.augment import Augmentation
from jaxseg.training.data_parallel import SPLIT, WHOLE, Lanes
from jaxseg.training.feature_cache import FeatureCache, default_budget
from jaxseg.training.samples import Samples, chances, draw
from jaxseg.training.split_layers import SplitLayers
from jaxseg.training.steps import Batch, Measure, State, train_step, validation_step

Measures = dict[str, np.ndarray]

_STEPS_PER_VALIDATION_BATCH = 8  # at least, where an epoch is a number of steps
# An accelerator must never wait for the host. A CPU is the host, and gains nothing from more.
_BATCHES_AHEAD, _STEPS_AHEAD = 4, 16


class DivergedError(JaxsegError):
    """The loss or the weights are no longer finite."""


class Trainer:
    """An epoch is one pass over `train`, or `epoch_steps` batches. See `samples.chances` for `foreground`."""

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
        epoch_steps: int | None = None,
        foreground: float | None = None,
        augment: Augmentation | None = None,
        cache_bytes: float | None = None,
    ) -> None:
        self._train, self._val, self._batch_size, self._seed = train, val, batch_size, seed
        self.steps_per_epoch = epoch_steps or -(-len(train) // batch_size)
        self._chances = np.ones(len(train)) if epoch_steps else None
        if foreground:
            self._chances = chances(train.store.present, foreground)
        most = max(epoch_steps // _STEPS_PER_VALIDATION_BATCH, 1) * batch_size if epoch_steps else len(val)
        self._val_order = np.sort(np.random.default_rng(0).permutation(len(val))[:most])
        self._augments = augment is not None

        learning, frozen = model.partition(variables)
        image, _ = train.batch(np.arange(1), None)
        lanes, split = Lanes.choose(batch_size), SplitLayers()
        if lanes.local and len(lanes.devices) > 1 and not accelerator.present():
            sides = (augment.crop,) * 2 if augment and augment.crop else image.shape[1:3]
            images = jax.ShapeDtypeStruct((batch_size, *sides, image.shape[3]), np.float32)
            split = SplitLayers.choose(model, variables, images, len(lanes.devices))
        state = State(learning, jax.jit(optimiser.init)(learning["params"]))
        self._lanes, self._frozen, self._specs = lanes, lanes.copy(frozen), split.specs(state)
        self.restore(state)
        step = partial(train_step, model, measure, optimiser, augment, split)
        self._step = lanes.compile(step, (self._specs, WHOLE, SPLIT, WHOLE), (self._specs, SPLIT), donate_argnums=0)
        self._validate = lanes.compile(partial(validation_step, model, measure), (WHOLE, SPLIT), SPLIT)
        self.cache = None
        if model.encoders_frozen and not augment and lanes.local:
            samples = len(self._val_order) + len(train) * train.store.fixed
            budget = default_budget() if cache_bytes is None else cache_bytes
            self.cache = FeatureCache(model, self._frozen, lanes, image, samples, budget)

    @property
    def variables(self) -> Variables:
        return merge(self._frozen, self._lanes.gather(self.state.variables))

    @property
    def steps_done(self) -> int:
        return int(optax.tree.get(self.state.optimiser, "count"))

    @property
    def devices(self) -> list[Any]:
        return self._lanes.devices

    def restore(self, state: State) -> None:
        self.state: State = self._lanes.copy(state, self._specs)

    def compile(self) -> None:
        """Compile both steps now, side by side, and change nothing."""
        batch = next(self._batches(self._train, np.arange(1), np.random.default_rng(0)))
        val = next(self._batches(self._val, self._val_order, None))
        steps = (self._step, self.state, self._frozen, batch, np.float32(0)), (self._validate, self.variables, val)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda step: step[0].lower(*step[1:]).compile(), steps))

    def train(self, epoch: int, rates: Iterable[float] | None = None) -> Measures:
        """One epoch, in an order that depends only on the seed and `epoch`. It ends early if `rates` do."""
        rng = np.random.default_rng([self._seed, epoch])
        if self._chances is None:
            order = rng.permutation(len(self._train))
        else:
            order = draw(self._chances, self.steps_per_epoch * self._batch_size, rng)

        def steps() -> Iterator[Any]:
            batches = self._batches(self._train, order, rng)
            for rate, batch in zip(repeat(1.0) if rates is None else rates, batches, strict=False):
                self.state, measures = self._step(self.state, self._frozen, batch, np.float32(rate))
                yield measures

        return _collect(steps(), len(order))

    def validate(self) -> Measures:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(self.state.variables))):
            raise DivergedError("The weights turned NaN")
        variables, batches = self.variables, self._batches(self._val, self._val_order, None)
        return _collect((self._validate(variables, batch) for batch in batches), len(self._val_order))

    def _batches(self, samples: Samples, order: np.ndarray, rng: np.random.Generator | None) -> Iterator[Batch]:
        """Full batches only, so that one program serves all: the last is filled from the first."""
        rows = self._lanes.rows(self._batch_size)

        def read(indices: np.ndarray) -> tuple[np.ndarray, Any]:
            seeds = rng.integers(2**32, size=len(indices), dtype=np.uint32)[rows] if rng and self._augments else None
            return indices, self._lanes.split((*samples.batch(indices, rng, rows), seeds))

        batches = map(read, np.resize(order, (-(-len(order) // self._batch_size), self._batch_size)))
        for indices, (images, targets, seeds) in ahead(batches, _BATCHES_AHEAD) if accelerator.present() else batches:
            keys = [(samples, index) for index in indices.tolist()] if rng is None or samples.store.fixed else None
            yield Batch(images, targets, self.cache.features(keys, images) if self.cache else None, seeds)


def _collect(steps: Iterator[Any], samples: int) -> Measures:
    """Fetch each step's measures while later ones run, and drop those of the filling."""
    fetched: list[Measures] = []

    def fetch(measures: Any) -> None:
        fetched.append(jax.device_get(measures))
        if not np.isfinite(fetched[-1]["loss"]).all():
            raise DivergedError("The loss turned NaN")

    running: deque[Any] = deque()
    for measures in steps:
        running.append(jax.copy_to_host_async(measures))
        if len(running) > (_STEPS_AHEAD if accelerator.present() else 1):
            fetch(running.popleft())
    for measures in running:
        fetch(measures)
    return {key: np.concatenate([step[key] for step in fetched])[:samples] for key in fetched[0]}
