"""Hints that keep XLA from the fusions and matrix products that are slow on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

_FEW_ROWS = 4


def apart(x: Array) -> Array:
    """`x`, computed in a pass of its own. An optimisation barrier would be gone by the time XLA fuses."""
    with set_xla_metadata(inlineable="false"):
        return jax.jit(jnp.copy)(x)


def stored(x: Array) -> Array:
    """`x`, computed once on a CPU and not again wherever it is used."""
    return jax.lax.platform_dependent(x, cpu=apart, default=jnp.copy)


def transposed_product(left: Array, right: Array) -> Array:
    """`left.T @ right`."""
    if len(left) <= _FEW_ROWS:  # as outer products, it fuses into the optimiser's update and is never stored
        first, *rest = map(jnp.outer, left, right)
        return sum(rest, first)
    return jnp.tensordot(left, right, (0, 0))
