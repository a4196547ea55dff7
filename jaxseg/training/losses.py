"""Losses as pure functions of logits (..., K) and class indices (...). One logit means two classes.

A class outside the range, such as the ignore label, costs nothing.
"""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxseg.ops.xla_hints import stored

_MISS_WEIGHTS = {"dice": 0.5, "image_dice": 0.5, "tversky": 0.7}
_FOCUS = 2.0
_LEAST_PIXELS = 3  # of a class in an image. Fewer are the corner of a lesion that a crop has cut


def cross_entropy(logits: Array, classes: Array) -> Array:
    """-log p(class) for each pixel.

    >>> [round(loss, 3) for loss in cross_entropy(jnp.zeros((2, 1)), jnp.array([1, 255])).tolist()]
    [0.693, 0.0]
    """
    return _surprise(*_by_class(logits, classes))


def focal(logits: Array, classes: Array, gamma: float = _FOCUS) -> Array:
    """-(1 - p)^gamma log p for each pixel, p being that of its class (Lin et al., 2017).

    >>> round(focal(jnp.zeros(1), jnp.array(1)).item(), 3)
    0.173
    """
    return _focused(cross_entropy(logits, classes), gamma)


def tversky(logits: Array, classes: Array, miss_weight: float = _MISS_WEIGHTS["tversky"]) -> Array:
    """1 - TP / (TP + w FN + (1 - w) FP) over all pixels, averaged over the foreground classes (Salehi et al., 2017).

    One pixel is added to both sides of the ratio, so that a class that is neither there nor predicted costs 0.
    """
    hits, true, predicted = _volumes(*_by_class(logits[None], classes[None]))
    return _shortfall(hits[0], _extent(true[0], predicted[0], miss_weight))


def dice(logits: Array, classes: Array) -> Array:
    """1 - soft Dice: `tversky`, with a miss costing as much as a false alarm.

    >>> round(dice(jnp.zeros((1000, 1)), jnp.ones(1000, int)).item(), 2)
    0.33
    """
    return tversky(logits, classes, _MISS_WEIGHTS["dice"])


def image_dice(logits: Array, classes: Array) -> Array:
    """`dice` for each image (N, *space), over those that hold the class, so that a small lesion counts in full."""
    return _shortfall(*(part.sum(0) for part in _region_sums("image_dice", *_volumes(*_by_class(logits, classes)))))


def segmentation_sums(logits: Array, classes: Array, terms: Collection[str]) -> dict[str, Array]:
    """For each image (N, *space), the sums from which `total` makes the loss, however the batch is divided."""
    log_probabilities, hot = _by_class(logits, classes)
    surprise, volumes = _surprise(log_probabilities, hot), _volumes(log_probabilities, hot)
    by_pixel = [loss for name, loss in (("cross_entropy", surprise), ("focal", _focused(surprise))) if name in terms]
    sums = {"loss": sum(by_pixel, jnp.zeros_like(surprise)), "weight": (classes < len(hot)).astype(jnp.float32)}
    sums = {name: values.sum(tuple(range(1, classes.ndim))) for name, values in sums.items()}
    by_region = [_region_sums(name, *volumes) for name in _MISS_WEIGHTS if name in terms]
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


def _by_class(logits: Array, classes: Array) -> tuple[Array, Array]:
    """Log-probabilities and one-hot classes (K, ...). A CPU sums over a short last axis ten times as slowly."""
    planes = stored(jnp.moveaxis(logits, -1, 0))
    if len(planes) == 1:
        planes = jnp.concatenate([jnp.zeros_like(planes), planes])
    return jax.nn.log_softmax(planes, 0), jax.nn.one_hot(classes, len(planes), axis=0, dtype=planes.dtype)


def _surprise(log_probabilities: Array, hot: Array) -> Array:
    return (hot * -log_probabilities).sum(0)


def _focused(surprise: Array, gamma: float = _FOCUS) -> Array:
    return (-jnp.expm1(-surprise)).clip(min=1e-12) ** gamma * surprise


def _volumes(log_probabilities: Array, hot: Array) -> list[Array]:
    """The hit, the true and the predicted pixels of each image and foreground class."""
    predicted, true = jnp.exp(log_probabilities[1:]) * hot.sum(0, keepdims=True), hot[1:]
    return [part.sum(tuple(range(2, part.ndim))).T for part in (predicted * true, true, predicted)]


def _extent(true: Array, predicted: Array, miss_weight: float) -> Array:
    """The denominator of Tversky's index."""
    return miss_weight * true + (1 - miss_weight) * predicted


def _region_sums(name: str, hits: Array, true: Array, predicted: Array) -> tuple[Array, Array]:
    extent = _extent(true, predicted, _MISS_WEIGHTS[name])
    if name != "image_dice":
        return hits, extent
    present = (true >= _LEAST_PIXELS).astype(hits.dtype)
    return present * hits / extent.clip(min=1), present


def _shortfall(overlap: Any, extent: Any) -> Any:
    return 1 - ((overlap + 1) / (extent + 1)).mean(-1)


def mean_squared_error(logits: Array, images: Array) -> Array:
    """The mean of (sigmoid(logits) - images)² over each image (N, *space, C).

    >>> mean_squared_error(jnp.zeros((1, 2, 2, 3)), jnp.ones((1, 2, 2, 3))).tolist()
    [0.25]
    """
    return jnp.square(jax.nn.sigmoid(logits) - images).mean(tuple(range(1, logits.ndim)))
