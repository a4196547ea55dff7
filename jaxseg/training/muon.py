"""Muon (Jordan et al., 2024): a kernel's update moves it equally along all its directions, the weak ones too."""

import math
from collections.abc import Collection

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map
from jax import Array

_POLYNOMIAL, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # of Newton and Schulz's kind: it draws singular values to 1
_ADAM_RMS = 0.2  # about that of Adam's updates, so that one learning rate serves both
_LEAST_WIDTH = 8


def muon(
    adam: optax.GradientTransformation, learning_rate: float, momentum: float, spared: Collection[str] = ()
) -> optax.GradientTransformation:
    """For hidden kernels. `adam` updates biases, scales, a narrow first layer, the head, and the modules `spared`."""

    def rule(path: tuple[object, ...], weights: Array) -> str:
        hidden = weights.ndim > 1 and min(weights.shape[-2:]) >= _LEAST_WIDTH and "head" not in path
        return "muon" if hidden and path[0] not in spared else "adam"

    steps = optax.trace(momentum, nesterov=True), optax.stateless_with_tree_map(lambda update, _: orthogonal(update))
    rules = {"muon": optax.chain(*steps, optax.scale(-learning_rate * _ADAM_RMS)), "adam": adam}
    return optax.partition(rules, lambda params: path_aware_map(rule, params))


def orthogonal(update: Array) -> Array:
    """With its singular values, as a matrix (inputs, outputs), made about equal, and its entries of about size 1.

    The iteration runs on the small Gram matrix, which leaves two large products where there would be ten.

    >>> orthogonal(jnp.diag(jnp.array([1.0, 0.01]))).round().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    matrix = update.reshape(-1, update.shape[-1])
    if len(matrix) < matrix.shape[1]:
        return orthogonal(matrix.T).T.reshape(update.shape)
    with jax.default_matmul_precision("highest"):  # the Gram matrix squares any rounding
        gram = matrix.T @ matrix
        square_norm, identity = jnp.trace(gram) + 1e-30, jnp.eye(len(gram))
        gram, product = gram / square_norm, identity * math.sqrt(len(matrix)) * jax.lax.rsqrt(square_norm)

        def iterate(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
            (gram, product), (constant, linear, square) = state, _POLYNOMIAL
            factor = constant * identity + linear * gram + square * (gram @ gram)
            return factor @ gram @ factor, product @ factor

        return (matrix @ jax.lax.fori_loop(0, _ITERATIONS, iterate, (gram, product))[1]).reshape(update.shape)
