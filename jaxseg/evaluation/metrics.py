"""Overlap scores as pure functions, usable alone under jit, vmap and grad.

The ratios take confusion counts (..., classes, classes), indexed [truth, predicted], and answer in the array
library they were given: JAX while training, NumPy for cases of ever-changing shape. Undefined means NaN.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


def confusion(predicted: ArrayLike, truth: ArrayLike, classes: int) -> jax.Array:
    """Count pairs of class indices of one shape. A truth outside range(classes) is ignored.

    >>> confusion(jnp.array([0, 1, 1, 1]), jnp.array([0, 0, 1, 255]), 2).tolist()
    [[1, 1], [0, 1]]
    """
    predicted, truth = jnp.asarray(predicted, jnp.int32), jnp.asarray(truth, jnp.int32)
    if predicted.shape != truth.shape:
        raise ValueError(f"predicted has shape {predicted.shape} but truth has {truth.shape}.")
    pairs = jnp.where((truth >= 0) & (truth < classes), truth * classes + predicted, classes**2)
    return jnp.bincount(pairs.ravel(), length=classes**2).reshape(classes, classes)


def dice[Counts: (jax.Array, np.ndarray)](counts: Counts) -> Counts:
    """2 TP / (2 TP + FP + FN) per class, (..., classes). Undefined where both masks are empty.

    >>> dice(np.array([[5, 1, 0], [1, 1, 0], [0, 0, 0]]))[1:].tolist()
    [0.5, nan]
    """
    hits, true, predicted = margins(counts)
    return _ratio(2 * hits, true + predicted)


def iou[Counts: (jax.Array, np.ndarray)](counts: Counts) -> Counts:
    """TP / (TP + FP + FN) per class, (..., classes). Undefined where both masks are empty.

    >>> iou(np.array([[3, 1], [0, 1]])).tolist()
    [0.75, 0.5]
    """
    hits, true, predicted = margins(counts)
    return _ratio(hits, true + predicted - hits)


def sensitivity[Counts: (jax.Array, np.ndarray)](counts: Counts) -> Counts:
    """TP / (TP + FN), or recall, per class, (..., classes). Undefined where the truth is empty.

    >>> sensitivity(np.array([[3, 1], [0, 0]])).tolist()
    [0.75, nan]
    """
    hits, true, _ = margins(counts)
    return _ratio(hits, true)


def precision[Counts: (jax.Array, np.ndarray)](counts: Counts) -> Counts:
    """TP / (TP + FP) per class, (..., classes). A miss scores 0, so that it cannot drop out of a mean.

    >>> precision(np.array([[3, 0], [1, 0]])).tolist()
    [0.75, 0.0]
    """
    hits, true, predicted = margins(counts)
    return _ratio(hits, counts.__array_namespace__().where(predicted > 0, predicted, true))


def ccr[Counts: (jax.Array, np.ndarray)](counts: Counts) -> Counts:
    """The correct classification ratio: the share of pixels given the right class, (...).

    >>> float(ccr(np.array([[6, 1], [1, 0]])))
    0.75
    """
    hits, true, _ = margins(counts)
    return _ratio(hits.sum(-1), true.sum(-1))


def background_ccr[Counts: (jax.Array, np.ndarray)](counts: Counts) -> Counts:
    """The CCR that an all-background prediction would get, (...).

    >>> float(background_ccr(np.array([[6, 1], [1, 0]])))
    0.875
    """
    _, true, _ = margins(counts)
    return _ratio(true[..., 0], true.sum(-1))


def soft_dice(
    probabilities: ArrayLike, targets: ArrayLike, weights: ArrayLike | None = None, *, smooth: float = 1e-5
) -> jax.Array:
    """Differentiable Dice, (2 sum(pt) + smooth) / (sum(p) + sum(t) + smooth), per class over all other axes.

    `probabilities` and one-hot `targets` are (..., classes); `weights` (...) is 0 at ignored pixels.

    >>> soft_dice(jnp.array([[0.5], [0.5]]), jnp.array([[1], [0]]), smooth=0).tolist()
    [0.5]
    """
    p, t = jnp.asarray(probabilities, jnp.float32), jnp.asarray(targets, jnp.float32)
    if p.shape != t.shape:
        raise ValueError(f"probabilities have shape {p.shape} but targets have {t.shape}.")
    weight = 1.0 if weights is None else jnp.asarray(weights, jnp.float32)[..., None]
    axes = tuple(range(p.ndim - 1))
    return (2 * (weight * p * t).sum(axes) + smooth) / ((weight * (p + t)).sum(axes) + smooth)


def margins[Counts: (jax.Array, np.ndarray)](counts: Counts) -> tuple[Counts, Counts, Counts]:
    """The correct, true and predicted pixels of each class, as floats (..., classes)."""
    counts = counts.astype(float)
    return counts.diagonal(axis1=-2, axis2=-1), counts.sum(-1), counts.sum(-2)


def _ratio[Counts: (jax.Array, np.ndarray)](part: Counts, whole: Counts) -> Counts:
    xp = whole.__array_namespace__()
    # The inner where keeps 0/0 out of gradients and NumPy's warnings.
    return xp.where(whole > 0, part / xp.where(whole > 0, whole, 1.0), xp.nan)
