"""Steering XLA's matrix products onto their fast route on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

_FEW_ROWS = 4

_transpose = jax.jit(jnp.matrix_transpose)


def transposed(x: Array) -> Array:
    """`x.mT`, as a pass of its own.

    Folded into a product, it makes XLA choose a slow one. Fused with what computes `x`, it is not vectorised.
    """
    with set_xla_metadata(inlineable="false"):
        return _transpose(x)


def transposed_product(left: Array, right: Array) -> Array:
    """`left.T @ right`."""
    (rows, inputs), (_, outputs) = left.shape, right.shape
    if rows <= _FEW_ROWS:  # as outer products, it fuses into the optimiser's update and is never stored
        first, *rest = map(jnp.outer, left, right)
        return sum(rest, first)
    if rows * (inputs - outputs) > inputs * outputs:  # there is less to transpose
        return transposed(transposed(right) @ left)
    return transposed(left) @ right
