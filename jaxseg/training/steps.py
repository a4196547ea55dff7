"""The pure steps. Each runs on one device's share of a batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from jaxseg.models import Model, Variables
from jaxseg.models.base import Features, merge
from jaxseg.ops.norm import batch_axes
from jaxseg.training.augment import Augmentation
from jaxseg.training.averaging import Average
from jaxseg.training.losses import total
from jaxseg.training.split_layers import SplitLayers


class Batch(NamedTuple):
    images: Array
    masks: Array | None  # the classes of their pixels
    targets: Array  # a row for each image, from its whole case
    features: Features | None = None  # of frozen encoders
    seeds: Array | None = None  # of each sample's augmentation, which so does not depend on the devices


# (logits, batch) -> arrays with a row per sample, from whose sums `losses.total` makes the loss.
Measure = Callable[[Array, Batch], dict[str, Array]]


class State(NamedTuple):
    """Everything that training changes."""

    variables: Variables
    optimiser: optax.OptState
    step: Any  # how many have been taken
    key: Any  # the data of a random key. With the step, it makes the key of each dropout
    average: Average | None = None  # what validation and the model file get, if it is kept


def train_step(
    model: Model,
    measure: Measure,
    optimiser: optax.GradientTransformation,
    augment: Augmentation | None,
    split: SplitLayers,
    state: State,
    frozen: Variables,
    batch: Batch,
    rate: Array,
) -> tuple[State, dict[str, Array]]:
    """`rate` multiplies the optimiser's updates, so that no schedule is compiled in."""
    if augment and batch.seeds is not None:
        images, masks = jax.vmap(augment)(jax.vmap(jax.random.key)(batch.seeds), batch.images, batch.masks)
        batch = Batch(images, masks, batch.targets)
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    for axis in batch_axes():
        key = jax.random.fold_in(key, jax.lax.axis_index(axis))
    # Flax draws from the "params" stream for any other that a layer names.
    options = {"rngs": {"params": key, "dropout": key}, "mutable": sorted(state.variables.keys() - {"params"})}

    def objective(params: Variables) -> tuple[Array, tuple[Variables, dict[str, Array]]]:
        variables = merge(frozen, state.variables | {"params": params})
        with split.applied():
            logits, changed = model.apply(variables, batch.images, train=True, features=batch.features, **options)
        measures = measure(logits, batch)
        sums = jax.lax.psum({name: values.sum(0) for name, values in measures.items()}, batch_axes())
        return total(sums), (model.partition(changed)[0], measures)

    params = state.variables["params"]
    (loss, (changed, measures)), gradients = jax.value_and_grad(objective, has_aux=True)(params)
    updates, optimiser_state = optax.with_extra_args_support(optimiser).update(
        gradients, state.optimiser, params, value=loss, grad=gradients, value_fn=lambda params: objective(params)[0]
    )
    # Layers from other libraries keep statistics for each device.
    changed = jax.tree.map(lambda leaf: jax.lax.pmean(leaf, batch_axes()).astype(leaf.dtype), changed)
    variables = {"params": optax.apply_updates(params, optax.tree.scale(rate, updates)), **changed}
    average = state.average and state.average.updated(variables, rate)
    return State(variables, optimiser_state, state.step + 1, state.key, average), measures


def validation_step(model: Model, measure: Measure, variables: Variables, batch: Batch) -> dict[str, Array]:
    return measure(model.apply(variables, batch.images, features=batch.features), batch)


def encode_step(model: Model, levels: tuple[int, ...], frozen: Variables, images: Array) -> Features:
    """Some of the frozen encoders' outputs. What only the others need is never computed."""
    features = model.apply(frozen, images, method="encode")
    return {level: features[level] for level in levels}
