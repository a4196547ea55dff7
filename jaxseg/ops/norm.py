"""Batch normalisation whose statistics span a batch that is split over devices."""

import flax.linen as nn
import jax
from jax import Array
from jax.typing import DTypeLike

BATCH_AXIS = "batch"


def batch_axes() -> tuple[str, ...]:
    """BATCH_AXIS inside a `shard_map` over it, and otherwise no axis."""
    return (BATCH_AXIS,) if BATCH_AXIS in jax.sharding.get_abstract_mesh().manual_axes else ()


def batch_norm(
    x: Array, *, train: bool, name: str, dtype: DTypeLike, epsilon: float = 1e-5, scale: float = 1.0
) -> Array:
    """Apply a new layer in a compact method. In `shard_map`, an axis named BATCH_AXIS is part of the batch."""
    return nn.BatchNorm(
        use_running_average=not train,
        momentum=0.9,
        epsilon=epsilon,
        scale_init=nn.initializers.constant(scale),
        axis_name=batch_axes() or None,
        dtype=dtype,
        name=name,
    )(x)
