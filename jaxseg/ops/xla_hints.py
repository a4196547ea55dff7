"""Hints that keep XLA from the fusions and matrix products that are slow on a CPU."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

_FEW_ROWS = 4


def _unfused(function: Callable[..., Array], *arrays: Array) -> Array:
    """Call `function` as a pass of its own. An optimisation barrier would be gone by the time XLA fuses."""
    with set_xla_metadata(inlineable="false"):
        return jax.jit(function)(*arrays)


def apart(x: Array) -> Array:
    """`x`, computed in a pass of its own."""
    return _unfused(jnp.copy, x)


def stored(x: Array) -> Array:
    """`x`, computed once on a CPU and not again wherever it is used."""
    return jax.lax.platform_dependent(x, cpu=apart, default=jnp.copy)


def transposed(x: Array) -> Array:
    """`x.mT`. Folded into a product, it makes that a slow one. Fused with what computes `x`, it is not vectorised."""
    return _unfused(jnp.matrix_transpose, x)


def transposed_product(left: Array, right: Array) -> Array:
    """`left.T @ right`."""
    (rows, inputs), (_, outputs) = left.shape, right.shape
    if rows <= _FEW_ROWS:  # as outer products, it fuses into the optimiser's update and is never stored
        first, *rest = map(jnp.outer, left, right)
        return sum(rest, first)
    if rows * (inputs - outputs) > inputs * outputs:  # there is less to transpose
        return transposed(transposed(right) @ left)
    return transposed(left) @ right
