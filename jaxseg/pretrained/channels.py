"""Fitting weights trained on RGB to any number of input channels."""

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxseg.pretrained.convert import Variables
from jaxseg.pretrained.normalisation import Normalisation


def colour_mix(channels: int) -> np.ndarray:
    """(3, channels): red, green and blue are the means of the first, middle and last third of the channels.

    >>> colour_mix(2).tolist()
    [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    """
    return np.eye(channels).repeat(3, axis=0).reshape(3, channels, channels).mean(axis=1)


def adapt(
    variables: Variables, rgb: Normalisation, stem: tuple[str, str | None], channels: int
) -> tuple[Variables, Normalisation]:
    """Weights that answer an image as the given ones answer its `colour_mix`, but for the padded border."""
    conv, norm = stem
    flat = flatten_dict(variables)
    mean, std = float(np.mean(rgb.mean)), float(np.mean(rgb.std))
    per_unit = flat["params", "stage1", conv, "kernel"] / np.reshape(rgb.std, (3, 1))
    kernel = std * np.einsum("hwco,cn->hwno", per_unit, colour_mix(channels))
    # One mean now stands for three. The difference is a constant, which the next shift absorbs.
    offset = np.einsum("hwco,c->o", per_unit, mean - np.array(rgb.mean))
    shift = ("batch_stats", "stage1", norm, "mean") if norm else ("params", "stage1", conv, "bias")
    flat[shift] = (flat[shift] + (-offset if norm else offset)).astype(np.float32)
    flat["params", "stage1", conv, "kernel"] = kernel.astype(np.float32, order="C")
    return variables | unflatten_dict(flat), Normalisation((mean,) * channels, (std,) * channels)
