"""Losses as pure functions of logits (..., K) and class indices (...). One logit means two classes.

A class outside the range, such as the ignore label, costs nothing.
"""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

_MISS_WEIGHTS = {"dice": 0.5, "image_dice": 0.5, "tversky": 0.7}
_LEAST_PIXELS = 3  # of a class in an image. Fewer are the corner of a lesion that a crop has cut


def cross_entropy(logits: Array, classes: Array) -> Array:
    """-log p(class) for each pixel.

    >>> [round(loss, 3) for loss in cross_entropy(jnp.zeros((2, 1)), jnp.array([1, 255])).tolist()]
    [0.693, 0.0]
    """
    if logits.shape[-1] == 1:
        # As two logits, this takes log and not log1p, which XLA does not vectorise on a CPU.
        against = jnp.where(classes == 1, -logits[..., 0], logits[..., 0])
        top = jax.lax.stop_gradient(against.clip(min=0))
        return jnp.where(classes < 2, top + jnp.log(jnp.exp(-top) + jnp.exp(against - top)), 0)
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(classes, logits.shape[-1]))


def focal(logits: Array, classes: Array, gamma: float = 2.0) -> Array:
    """-(1 - p)^gamma log p for each pixel, p being that of its class (Lin et al., 2017).

    >>> round(focal(jnp.zeros(1), jnp.array(1)).item(), 3)
    0.173
    """
    surprise = cross_entropy(logits, classes)
    return (-jnp.expm1(-surprise)).clip(min=1e-12) ** gamma * surprise


def tversky(logits: Array, classes: Array, miss_weight: float = _MISS_WEIGHTS["tversky"]) -> Array:
    """1 - TP / (TP + w FN + (1 - w) FP) over all pixels, averaged over the foreground classes (Salehi et al., 2017).

    One pixel is added to both sides of the ratio, so that a class that is neither there nor predicted costs 0.
    """
    return _shortfall(*(part.sum(tuple(range(classes.ndim))) for part in _overlaps(logits, classes, miss_weight)))


def dice(logits: Array, classes: Array) -> Array:
    """1 - soft Dice: `tversky`, with a miss costing as much as a false alarm.

    >>> round(dice(jnp.zeros((1000, 1)), jnp.ones(1000, int)).item(), 2)
    0.33
    """
    return tversky(logits, classes, _MISS_WEIGHTS["dice"])


def image_dice(logits: Array, classes: Array) -> Array:
    """`dice` for each image (N, *space), over those that hold the class, so that a small lesion counts in full."""
    return _shortfall(*(part.sum(0) for part in _region_sums("image_dice", logits, classes)))


def segmentation_sums(logits: Array, classes: Array, terms: Collection[str]) -> dict[str, Array]:
    """For each image (N, *space), the sums from which `total` makes the loss, however the batch is divided."""
    known = classes < max(logits.shape[-1], 2)
    by_pixel = [loss(logits, classes) for loss in (cross_entropy, focal) if loss.__name__ in terms]
    sums = {"loss": sum(by_pixel, jnp.zeros_like(known, logits.dtype)), "weight": known.astype(jnp.float32)}
    by_region = [_region_sums(name, logits, classes) for name in _MISS_WEIGHTS if name in terms]
    sums = {name: values.sum(_spatial_axes(classes)) for name, values in sums.items()}
    for name, parts in zip(("overlap", "extent"), zip(*by_region, strict=True), strict=False):
        sums[name] = jnp.stack(parts, 1)
    return sums


def overlapping_sums(logits: Array, classes: Array, terms: Collection[str]) -> dict[str, Array]:
    """`segmentation_sums` where each logit (N, *space, L) has two classes (N, *space, L) of its own."""
    each = jax.vmap(lambda logit, own: segmentation_sums(logit[..., None], own, terms), -1, -1)(logits, classes)
    return {name: sums.sum(-1) if sums.ndim == 2 else sums[..., 0, :] for name, sums in each.items()}


def total(sums: Mapping[str, Any]) -> Any:
    """The loss of a batch or an epoch, from its samples' measures added up, in JAX or NumPy."""
    mean = sums["loss"] / sums["weight"].clip(min=1e-6)
    return mean + _shortfall(sums["overlap"], sums["extent"]).sum() if "overlap" in sums else mean


def _region_sums(name: str, logits: Array, classes: Array) -> tuple[Array, Array]:
    axes = _spatial_axes(classes)
    overlap, extent = (part.sum(axes) for part in _overlaps(logits, classes, _MISS_WEIGHTS[name]))
    if name != "image_dice":
        return overlap, extent
    true = jax.nn.one_hot(classes, overlap.shape[-1] + 1)[..., 1:].sum(axes)
    present = (true >= _LEAST_PIXELS).astype(overlap.dtype)
    return present * overlap / extent.clip(min=1), present


def _overlaps(logits: Array, classes: Array, miss_weight: float) -> tuple[Array, Array]:
    """Each pixel's part of the numerator and denominator of Tversky's index, for each foreground class."""
    count = max(logits.shape[-1], 2)
    predicted = jax.nn.sigmoid(logits) if logits.shape[-1] == 1 else jax.nn.softmax(logits)[..., 1:]
    predicted, true = jnp.where(classes[..., None] < count, predicted, 0), jax.nn.one_hot(classes, count)[..., 1:]
    return predicted * true, miss_weight * true + (1 - miss_weight) * predicted


def _spatial_axes(classes: Array) -> tuple[int, ...]:
    return tuple(range(1, classes.ndim))


def _shortfall(overlap: Any, extent: Any) -> Any:
    return 1 - ((overlap + 1) / (extent + 1)).mean(-1)


def mean_squared_error(logits: Array, images: Array) -> Array:
    """The mean of (sigmoid(logits) - images)² over each image (N, *space, C).

    >>> mean_squared_error(jnp.zeros((1, 2, 2, 3)), jnp.ones((1, 2, 2, 3))).tolist()
    [0.25]
    """
    return jnp.square(jax.nn.sigmoid(logits) - images).mean(tuple(range(1, logits.ndim)))
