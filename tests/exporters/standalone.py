"""Masks from an exported segmenter and its statement, with NumPy and Pillow only."""

from itertools import product
from math import ceil

import numpy as np
from PIL import Image


def predict(network, statement, volume, spacing=(1.0, 1.0)):
    """The mask (D, H, W) and the probabilities (D, H, W, K) of raw values (D, H, W, C)."""
    prepared = statement["preprocessing"]
    if any(rule["kind"] != "8-bit" for rule in prepared["scalings"]):
        volume = np.stack([scale(volume[..., i], rule) for i, rule in enumerate(prepared["scalings"])], -1)
    probabilities = np.stack([predict_slice(network, prepared, plane, spacing) for plane in volume])
    binary = probabilities.shape[-1] == 1
    classes = probabilities[..., 0] > statement["decision"]["threshold"] if binary else probabilities.argmax(-1)
    return np.array([label["value"] for label in statement["labels"]])[classes.astype(int)], probabilities


def scale(channel, rule):
    low, high = rule["low"], rule["high"]
    if rule["kind"] == "relative":
        slices = channel[:: ceil(len(channel) / 32)]
        step = ceil((slices.size / 200_000) ** 0.5)
        sample = slices[:, ::step, ::step].astype(float)
        low = np.percentile(sample, 0.5, method="lower")
        high = np.percentile(sample[sample > low], 99.5) if sample.max() > low else channel.max()
        high = high if high > low else low + max(1, abs(low))
    return ((channel - low) / (high - low)).clip(*rule["clip"]).astype(np.float32)


def predict_slice(network, prepared, plane, spacing):
    size, extents = prepared["size"], np.multiply(plane.shape[:2], spacing)
    pixel = prepared["spacing"] or (min(spacing) if prepared["patches"] else max(extents) / size)
    shape = [max(1, round(extent / pixel)) for extent in extents]
    content = tuple(slice(max(size - n, 0) // 2, max(size - n, 0) // 2 + n) for n in shape)
    padded = np.zeros((*np.maximum(shape, size), plane.shape[-1]), np.float32)
    padded[content] = resize(plane, shape) / (255 if plane.dtype == np.uint8 else 1)

    def spans(length):
        n = ceil((length - size) / (size * (1 - prepared["windows"]["overlap"])))
        starts = [round(i * (length - size) / max(n, 1)) for i in range(n + 1)]
        return [slice(start, start + size) for start in starts]

    windows = list(product(*map(spans, padded.shape[:2])))
    outputs = network(np.stack([padded[window] for window in windows]))
    bell = np.exp(-0.5 * (np.linspace(-0.5, 0.5, size) / prepared["windows"]["sigma"]) ** 2)
    weight = np.outer(bell, bell)[..., None]
    total, weights = np.zeros((2, *padded.shape[:2], outputs.shape[-1]))
    for window, output in zip(windows, outputs, strict=True):
        total[window] += weight * output
        weights[window] += weight
    return resize((total / weights)[content].astype(np.float32), plane.shape[:2])


def resize(plane, shape):
    channels = (Image.fromarray(channel) for channel in np.moveaxis(plane, -1, 0))
    return np.stack([channel.resize(tuple(shape[::-1]), Image.Resampling.BILINEAR) for channel in channels], -1)
