"""The pure steps. Each runs on one lane's share of a batch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import optax
from jax import Array

from jaxseg.models import Model, Variables
from jaxseg.models.base import Features, merge
from jaxseg.ops.norm import batch_axes
from jaxseg.training.augment import Augmentation
from jaxseg.training.losses import total
from jaxseg.training.split_layers import SplitLayers


class Batch(NamedTuple):
    images: Array
    targets: Array
    features: Features | None = None  # of frozen encoders
    seeds: Array | None = None  # of each sample's augmentation, which so does not depend on the lanes


# (logits, batch) -> arrays with a row per sample, from whose sums `losses.total` makes the loss.
Measure = Callable[[Array, Batch], dict[str, Array]]


class State(NamedTuple):
    """Everything that training changes."""

    variables: Variables
    optimiser: optax.OptState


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
        masks = batch.targets if batch.targets.ndim == 3 else None
        images, masks = jax.vmap(augment)(jax.vmap(jax.random.key)(batch.seeds), batch.images, masks)
        batch = Batch(images, batch.targets if masks is None else masks)

    def objective(params: Variables) -> tuple[Array, tuple[Variables, dict[str, Array]]]:
        variables = merge(frozen, state.variables | {"params": params})
        with split.applied():
            logits, changed = model.apply(
                variables, batch.images, train=True, features=batch.features, mutable=["batch_stats"]
            )
        measures = measure(logits, batch)
        sums = jax.lax.psum({name: values.sum(0) for name, values in measures.items()}, batch_axes())
        return total(sums), (model.partition(changed)[0], measures)

    params = state.variables["params"]
    gradients, (statistics, measures) = jax.grad(objective, has_aux=True)(params)
    updates, optimiser_state = optimiser.update(gradients, state.optimiser, params)
    updates = optax.tree.scale(rate, updates)
    # Layers from other libraries keep statistics for each lane.
    statistics = jax.lax.pmean(statistics, batch_axes())
    return State({"params": optax.apply_updates(params, updates), **statistics}, optimiser_state), measures


def validation_step(model: Model, measure: Measure, variables: Variables, batch: Batch) -> dict[str, Array]:
    return measure(model.apply(variables, batch.images, features=batch.features), batch)


def encode_step(model: Model, levels: tuple[int, ...], frozen: Variables, images: Array) -> Features:
    """Some of the frozen encoders' outputs. What only the others need is never computed."""
    features = model.apply(frozen, images, method="encode")
    return {level: features[level] for level in levels}
