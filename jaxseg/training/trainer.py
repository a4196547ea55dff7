"""Passes over the data: batches in, a changed state and per-sample measures out."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from jaxseg.runtime.heap import HeapTrimmer
from jaxseg.runtime.prefetch import ahead
from jaxseg.training.augment import Augmentation
from jaxseg.training.averaging import Average
from jaxseg.training.data_parallel import SPLIT, WHOLE, DataParallel
from jaxseg.training.feature_cache import FeatureCache, default_budget
from jaxseg.training.objectives import Objective
from jaxseg.training.sampler import Places, Sampler
from jaxseg.training.split_layers import SplitLayers
from jaxseg.training.steps import Batch, State, train_step, validation_step

Measures = dict[str, np.ndarray]

# An accelerator must never wait for the host. A CPU is the host, and gains nothing from more.
_BATCHES_AHEAD, _STEPS_AHEAD = 4, 16


class DivergedError(JaxsegError):
    """The loss or the weights are no longer finite."""


class Trainer:
    def __init__(
        self,
        model: Model,
        variables: Variables,
        objective: Objective,
        optimiser: optax.GradientTransformation,
        train: Sampler,
        val: Sampler,
        *,
        augment: Augmentation | None = None,
        averages: bool = False,
        cache_bytes: float | None = None,
        splittable: Collection[str] | None = None,
    ) -> None:
        """`splittable` names the modules whose layers a CPU may share out by their channels. By default, all."""
        self.objective, self.steps_per_epoch = objective, train.steps_per_epoch
        self._train, self._val, self._val_places = train, val, val.validation()
        self._sampling, self._augments = train.sampling, augment is not None
        self._trim_heap = HeapTrimmer()

        learning, frozen = model.partition(variables)
        image = train.read(train.windows[:1], training=False)[0]
        parallel, split = DataParallel.choose(self._sampling.batch_size), SplitLayers()
        splittable = learning["params"].keys() if splittable is None else splittable
        if splittable and parallel.local and len(parallel.devices) > 1 and not accelerator.present():
            shape = (self._sampling.batch_size, *train.patch[2 - image.ndim :], image.shape[-1])
            images = jax.ShapeDtypeStruct(shape, np.float32)
            split = SplitLayers.choose(model, variables, images, len(parallel.devices), splittable)
        key = jax.random.key_data(jax.random.fold_in(jax.random.key(self._sampling.seed), 1))
        average = Average.of(learning) if averages else None
        state = State(learning, jax.jit(optimiser.init)(learning["params"]), np.int32(0), key, average)
        self._parallel, self._frozen, self._specs = parallel, parallel.copy(frozen), split.specs(state)
        self.restore(state)
        step = partial(train_step, model, objective.measure, optimiser, augment, split)
        self._step = parallel.compile(step, (self._specs, WHOLE, SPLIT, WHOLE), (self._specs, SPLIT), donate_argnums=0)
        self._validate = parallel.compile(partial(validation_step, model, objective.measure), (WHOLE, SPLIT), SPLIT)
        self.cache = None
        if model.encoders_frozen and not augment and parallel.local:
            samples = len(self._val_places) + len(train.windows) * train.fixed
            budget = default_budget() if cache_bytes is None else cache_bytes
            self.cache = FeatureCache(model, self._frozen, parallel, image, samples, budget)

    @property
    def variables(self) -> Variables:
        return merge(self._frozen, self._parallel.gather((self.state.average or self.state).variables))

    @property
    def validates(self) -> bool:
        return bool(len(self._val_places))

    @property
    def steps_done(self) -> int:
        return int(self.state.step)

    @property
    def devices(self) -> list[Any]:
        return self._parallel.devices

    def restore(self, state: State) -> None:
        self.state: State = self._parallel.copy(state, self._specs)

    def compile(self) -> None:
        """Compile both steps now, side by side, and change nothing."""
        batch = next(self._batches(self._train, self._train.windows[:1], np.random.default_rng(0)))
        steps: list[Any] = [(self._step, self.state, self._frozen, batch, np.float32(0))]
        if self.validates:
            steps.append((self._validate, self.variables, next(self._batches(self._val, self._val_places, None))))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda step: step[0].lower(*step[1:]).compile(), steps))

    def train(
        self, epoch: int, rates: Iterable[float] | None = None, false_alarms: Sequence[Sequence[int]] = ()
    ) -> Measures:
        """One epoch, which ends early if `rates` do. Its order depends only on the seed and the other arguments."""
        rng = np.random.default_rng([self._sampling.seed, epoch])
        places = self._train.epoch(rng, false_alarms)

        def steps() -> Iterator[Any]:
            batches = self._batches(self._train, places, rng)
            for rate, batch in zip(repeat(1.0) if rates is None else rates, batches, strict=False):
                self.state, measures = self._step(self.state, self._frozen, batch, np.float32(rate))
                yield measures
                self._trim_heap()

        measures = _collect(steps(), len(places))
        return measures | {"place": places[: len(measures["loss"])]}

    def false_alarms(self, measures: Measures) -> list[list[int]]:
        """The places of those in the second half of an epoch. The model has since mended many of the first."""
        late = slice(len(measures["place"]) // 2, None)
        wrong = self.objective.false_alarms(measures)[late] & bool(self._sampling.revisits)
        return np.unique(measures["place"][late][wrong], axis=0).tolist()

    def validate(self) -> Measures:
        """Empty where no case is held out."""
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(self.state.variables))):
            raise DivergedError("The weights turned NaN")
        variables, batches = self.variables, self._batches(self._val, self._val_places, None)
        return _collect((self._validate(variables, batch) for batch in batches), len(self._val_places))

    def _batches(self, sampler: Sampler, places: Places, rng: np.random.Generator | None) -> Iterator[Batch]:
        """For training if there is an `rng`. All are full, so that one program serves: the first fills the last."""
        size, training = self._sampling.batch_size, rng is not None
        rows = self._parallel.rows(size)

        def read(some: Places) -> tuple[Places, Any]:
            seeds = rng.integers(2**32, size=size, dtype=np.uint32)[rows] if rng and self._augments else None
            return some, self._parallel.split((*sampler.read(some[rows], training=training), seeds))

        batches = map(read, np.resize(places, (math.ceil(len(places) / size), size, places.shape[1])))
        for some, (images, masks, targets, seeds) in (
            ahead(batches, _BATCHES_AHEAD) if accelerator.present() else batches
        ):
            keys = [(sampler, *place) for place in some.tolist()] if sampler.fixed or not training else None
            yield Batch(images, masks, targets, self.cache.features(keys, images) if self.cache else None, seeds)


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
    return {key: np.concatenate([step[key] for step in fetched])[:samples] for key in (fetched or [{}])[0]}
