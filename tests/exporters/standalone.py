"""Masks from an exported segmenter and its statement, with NumPy and Pillow only."""

from itertools import product
from math import ceil

import numpy as np
from PIL import Image


def predict(network, statement, volume, spacing=(1.0, 1.0), stack=False):
    """The mask (D, H, W) and the probabilities (D, H, W, K) of raw values (D, H, W, C).

    `stack` says that each slice was a picture of its own.
    """
    prepared, decision = statement["preprocessing"], statement["decision"]
    if any(rule["kind"] != "8-bit" for rule in prepared["scalings"]):
        thin = ceil(max(volume.shape[1:3]) / 64) if stack else 1
        volume = np.stack([scale(volume[..., i], rule, thin) for i, rule in enumerate(prepared["scalings"])], -1)
    probabilities = np.stack([predict_slice(network, prepared, plane, spacing) for plane in volume])
    threshold, count = decision["threshold"], probabilities.shape[-1]
    odds = [threshold / (1 - threshold)] + [1] * (count - 1)
    classes = (probabilities[..., 0] > threshold).astype(int) if count == 1 else (probabilities * odds).argmax(-1)
    p = probabilities[..., min(count - 1, 1) :].max(-1).astype(float).clip(0.5, 1 - 1e-9)
    weights = np.round(20 * np.log(p / (1 - p)).clip(0, 12)) ** 4
    for index in decision["largest"]:
        for part in [...] * (len(classes) > 1) if decision["in_3d"] else range(len(classes)):
            keep_largest(classes[part], weights[part], index)
    return np.array([label["value"] for label in statement["labels"]])[classes], probabilities


def scale(channel, rule, thin):
    low, high = rule["low"], rule["high"]
    if rule["kind"] in ("relative", "body"):
        slices = channel[:: ceil(len(channel) / 32), ::thin, ::thin]
        step = ceil((slices.size / 200_000) ** 0.5)
        sample = slices[:, ::step, ::step].astype(float)
        low = np.percentile(sample, 0.5, method="lower")
        if sample.max() == low:
            high = channel.max() if channel.max() > low else low + max(1, abs(low))
        elif rule["kind"] == "body":
            high = low + (sample[sample > sample.mean()].mean() - low) / 0.4
        else:
            high = np.percentile(sample[sample > low], 99.5)
    return ((channel - low) / (high - low)).clip(*rule["clip"]).astype(np.float32)


def keep_largest(classes, weights, index):
    """Number the pixels, and let each take the highest number beside it until a piece has only one."""
    inside = classes == index
    before, pieces = None, inside * np.arange(1, inside.size + 1).reshape(inside.shape)
    while not np.array_equal(before, pieces):
        around = np.lib.stride_tricks.sliding_window_view(np.pad(pieces, 1), (3,) * inside.ndim)
        before, pieces = pieces, inside * around.max(tuple(range(-inside.ndim, 0)))
    sizes = np.bincount(pieces[inside], weights[inside], minlength=1)
    classes[inside & (2 * sizes[pieces] < sizes.max())] = 0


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
