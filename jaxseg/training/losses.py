"""Losses as pure functions of logits. Each gives one value per pixel or image, for the caller to average."""

import jax
import jax.numpy as jnp
import optax
from jax import Array


def cross_entropy(logits: Array, classes: Array) -> Array:
    """-log p(class), for logits (..., K) and class indices (...). One logit means two classes.

    A class outside the range, such as the ignore label, costs 0.

    >>> [round(loss, 3) for loss in cross_entropy(jnp.zeros((2, 1)), jnp.array([1, 255])).tolist()]
    [0.693, 0.0]
    """
    if logits.shape[-1] == 1:
        return jnp.where(classes < 2, optax.sigmoid_binary_cross_entropy(logits[..., 0], classes == 1), 0)
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(classes, logits.shape[-1]))


def mean_squared_error(logits: Array, images: Array) -> Array:
    """The mean of (sigmoid(logits) - images)² over each image (..., H, W, C).

    >>> mean_squared_error(jnp.zeros((1, 2, 2, 3)), jnp.ones((1, 2, 2, 3))).tolist()
    [0.25]
    """
    return jnp.square(jax.nn.sigmoid(logits) - images).mean((-3, -2, -1))
