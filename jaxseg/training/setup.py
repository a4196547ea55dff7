"""What a plan says about training, and the trainer that follows it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.traverse_util import path_aware_map

from jaxseg.data.arrays import Arrays
from jaxseg.inference.predictor import Predictor
from jaxseg.models import Model, Variables
from jaxseg.training.augment import Augmentation
from jaxseg.training.muon import muon
from jaxseg.training.objectives import Loss, objective_for
from jaxseg.training.sampler import Sampler, Sampling
from jaxseg.training.schedule import Length
from jaxseg.training.store import SliceStore
from jaxseg.training.trainer import Trainer


@dataclass(frozen=True)
class Adam:
    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


@dataclass(frozen=True)
class TrainingPlan:
    """Plain data, which the leader of several processes sends to the others."""

    sampling: Sampling
    length: Length
    adam: Adam
    muon: bool = False
    averages: bool = False  # the last weights
    encoder_rate: float | None = None  # the share of each update that the encoder's kernels get
    loss: tuple[str, ...] = ("cross_entropy",)
    augmentation: Augmentation | None = None
    cache_bytes: float | None = None  # by default, as memory allows


@dataclass(frozen=True)
class OwnParts:
    """What the user gave as Python objects, in place of settings."""

    data: Arrays | None = None
    model: nn.Module | None = None
    loss: Loss | None = None
    optimizer: optax.GradientTransformation | None = None
    callbacks: Sequence[Callable[[dict[str, Any]], object]] = ()


Part = tuple[SliceStore, np.ndarray]  # with the objective's targets


def make_trainer(
    plan: TrainingPlan, predictor: Predictor, own: OwnParts, train: Part, val: Part, kind: type[Trainer] = Trainer
) -> Trainer:
    samplers = (Sampler(store, predictor.preprocessing.grid, plan.sampling, targets) for store, targets in (train, val))
    return kind(
        predictor.model,
        predictor.variables,
        objective_for(predictor, plan.loss, own.loss, pooled=bool(plan.sampling.centred)),
        optimiser(plan, predictor.model, own.optimizer),
        *samplers,
        augment=plan.augmentation,
        averages=plan.averages,
        cache_bytes=plan.cache_bytes,
        splittable=_splittable(plan, predictor.model, own),
    )


def _splittable(plan: TrainingPlan, model: Model, own: OwnParts) -> Collection[str] | None:
    """Only what Adam updates. An optimiser that sees some of a layer's weights might get their norm wrong."""
    if own.optimizer is not None or own.model is not None:
        return ()
    return _spared_by_muon(plan, model) if plan.muon else None


def _spared_by_muon(plan: TrainingPlan, model: Model) -> Collection[str]:
    """It gains little for a pretrained encoder, whose wide layers would cost most."""
    return () if plan.encoder_rate is None else model.encoders


def optimiser(
    plan: TrainingPlan, model: Model, own: optax.GradientTransformation | None = None
) -> optax.GradientTransformation:
    def encoder_kernels(params: Variables) -> optax.Params:
        return path_aware_map(lambda path, value: path[0] in model.encoders and value.ndim > 1, params)

    adam = plan.adam
    base = _with_plain_state(own) if own else optax.adam(adam.learning_rate, adam.beta1, adam.beta2, adam.epsilon)
    if plan.muon:
        base = muon(base, adam.learning_rate, adam.beta1, _spared_by_muon(plan, model))
    if plan.encoder_rate is None:
        return base
    return optax.chain(base, optax.masked(optax.scale(plan.encoder_rate), encoder_kernels))


def _with_plain_state(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """The same, holding any random key as its data, which can be copied to the host and saved."""

    def is_key(leaf: Any) -> bool:
        return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

    def plain(state: Any) -> Any:
        return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(jax.numpy.asarray(leaf)) else leaf, state)

    def update(gradients: Any, state: Any, params: Any = None, **extras: Any) -> tuple[Any, Any]:
        like = jax.eval_shape(inner.init, params)
        state = jax.tree.map(lambda leaf, kind: jax.random.wrap_key_data(leaf) if is_key(kind) else leaf, state, like)
        updates, state = optax.with_extra_args_support(inner).update(gradients, state, params, **extras)
        return updates, plain(state)

    return optax.GradientTransformationExtraArgs(lambda params: plain(inner.init(params)), update)
