"""What a segmenter's logits are held against, where labels overlap or were not drawn in every case."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.labels import IGNORE, LabelScheme

_CERTAIN = 20.0  # a logit


def drawn_only(labels: LabelScheme, logits: Array, classes: Array, drawn: Array) -> tuple[Array, Array]:
    """Logits (N, *space, K) and their classes, such that only the labels that are `drawn` (N, labels) cost anything.

    Where labels overlap, the classes have a last axis of labels, and hold 0, 1 or IGNORE. A `drawn` without columns
    says that all are.

    >>> labels, logits = LabelScheme((0, 1, 2)), jnp.log(jnp.array([[[0.2, 0.3, 0.5]]]))
    >>> logits, _ = drawn_only(labels, logits, jnp.zeros((1, 1), int), jnp.array([[1, 0]]))
    >>> [round(probability, 3) for probability in jax.nn.softmax(logits).ravel().tolist()]
    [0.7, 0.3, 0.0]
    """
    if labels.overlapping:
        table = np.full((IGNORE + 1, labels.outputs), IGNORE, np.uint8)
        table[: labels.count] = labels.membership
        classes = jnp.asarray(table)[classes]
    if not drawn.size:
        return logits, classes
    drawn = jnp.expand_dims(drawn > 0, range(1, logits.ndim - 1))
    if labels.sigmoid:
        return logits, jnp.where(drawn if labels.overlapping else drawn[..., 0], classes, IGNORE)
    # An undrawn label lies somewhere in what the mask calls background, so the two are one class.
    background, foreground = logits[..., :1], logits[..., 1:]
    undrawn = jnp.concatenate([background, jnp.where(drawn, -jnp.inf, foreground)], -1)
    background = jax.nn.logsumexp(undrawn, -1, keepdims=True)
    never = jax.lax.stop_gradient(background) - _CERTAIN
    return jnp.concatenate([background, jnp.where(drawn, foreground, never)], -1), classes


def without_ignored(labels: LabelScheme, logits: Array, classes: Array) -> tuple[Array, Array]:
    """For a user's loss, which need not know of ignored pixels: it sees background there, predicted with certainty."""
    ignored = classes == IGNORE
    if labels.overlapping:
        logits = jnp.where(ignored, -_CERTAIN, logits)
    else:
        background = jnp.full(logits.shape[-1], -_CERTAIN).at[0].multiply(1 if logits.shape[-1] == 1 else -1)
        logits = jnp.where(ignored[..., None], jnp.broadcast_to(background, logits.shape), logits)
    return logits, jnp.where(ignored, 0, classes).astype(jnp.int32)
