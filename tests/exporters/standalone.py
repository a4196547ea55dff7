"""Masks from an exported segmenter and its metadata, with NumPy and Pillow only."""

from functools import reduce
from itertools import product
from math import ceil

import numpy as np
from PIL import Image


def predict(network, metadata, volume, spacing=(1.0, 1.0, 1.0), stack=False):
    """The mask (D, H, W) and the probabilities (D, H, W, K) of raw values (D, H, W, C).

    `stack` says that each slice was a picture of its own.
    """
    prepared, decision = metadata["preprocessing"], metadata["decision"]
    if any(rule["kind"] != "8-bit" for rule in prepared["scalings"]):
        thin = ceil(max(volume.shape[1:3]) / 64) if stack else 1
        volume = np.stack([scale(volume[..., i], rule, thin) for i, rule in enumerate(prepared["scalings"])], -1)
    shape = resized_shape(prepared["grid"], volume.shape[:3], spacing)
    resized = resize(volume, shape) / (255 if volume.dtype == np.uint8 else 1)
    window = metadata["input"]["shape"][1:-1]
    run = blend_content if prepared["trims"] else blend
    blocks = [
        run(network, block, window, prepared["windows"]) for block in (resized if len(window) == 2 else [resized])
    ]
    probabilities = resize(interpolate(np.reshape(blocks, (*shape, -1)), len(volume)), volume.shape[:3])

    classes, labels = decide(probabilities, metadata), metadata.get("outputs", metadata["labels"][1:])
    p = probabilities[..., -len(labels) :].max(-1).astype(float).clip(0.5, 1 - 1e-9)
    certainty, voxel = np.round(20 * np.log(p / (1 - p)).clip(0, 12)), np.prod(shape) / classes.size
    for index in decision["largest"]:
        for part in [...] * (len(classes) > 1) if decision["in_3d"] else range(len(classes)):
            clean_up(classes[part], certainty[part], index, decision["spared"].get(str(index)), voxel)
    return np.array([label["value"] for label in metadata["labels"]])[classes], probabilities


def decide(probabilities, metadata):
    threshold, count = metadata["decision"]["threshold"], probabilities.shape[-1]
    if "class_outputs" in metadata:
        return ((probabilities - threshold) @ np.transpose(metadata["class_outputs"])).argmax(-1)
    odds = [threshold / (1 - threshold)] + [1] * (count - 1)
    return (probabilities[..., 0] > threshold).astype(int) if count == 1 else (probabilities * odds).argmax(-1)


def scale(channel, rule, thin):
    low, high, kind = rule["low"], rule["high"], rule["kind"]
    if kind in ("relative", "body", "tissue", "offset"):
        box = channel
        if kind in ("tissue", "offset"):
            box = channel[tuple(slice(used.min(), used.max() + 1) for used in np.nonzero(channel != channel.flat[0]))]
        slices = box[:: ceil(len(box) / 32), ::thin, ::thin]
        step = ceil((slices.size / 200_000) ** 0.5)
        sample = slices[:, ::step, ::step].astype(float)
        low = np.percentile(sample, 0.5, method="lower")
        low = min(low, 0) if kind == "tissue" else low
        if sample.max() == low:
            high = channel.max() if channel.max() > low else low + max(1, abs(low))
        elif kind == "body":
            high = low + (sample[sample > sample.mean()].mean() - low) / 0.4
        elif kind == "relative":
            high = np.percentile(sample[sample > low], 99.5)
        else:
            above = sample[sample > low] - low
            high = low + reduce(lambda m, _: above[above > 0.4 * m].mean(), range(10), above.mean()) / 0.4
    return ((channel - low) / (high - low)).clip(*rule["clip"]).astype(np.float32)


def clean_up(classes, certainty, index, spared, voxel):
    """Number the pixels, and let each take the highest number beside it until a piece has only one."""
    inside = classes == index
    before, pieces = None, inside * np.arange(1, inside.size + 1).reshape(inside.shape)
    while not np.array_equal(before, pieces):
        around = np.lib.stride_tricks.sliding_window_view(np.pad(pieces, 1), (3,) * inside.ndim)
        before, pieces = pieces, inside * around.max(tuple(range(-inside.ndim, 0)))
    weights = np.bincount(pieces[inside], certainty[inside] ** 4, minlength=1)
    for number in np.unique(pieces[inside & (2 * weights[pieces] < weights.max())]):
        piece = pieces == number
        at_edge = piece.sum() > piece[(slice(1, -1),) * piece.ndim].sum()
        large = spared and (at_edge or piece.sum() * voxel >= spared["size"])
        if not (large and certainty[piece].max() >= spared["certainty"]):
            classes[piece] = 0


def resized_shape(grid, shape, spacing):
    extents, depth = np.multiply(shape[1:], spacing[1:]), 1
    pixel = {"field": max(extents) / grid["field"], "pixel": min(spacing[1:]) / grid["zoom"]}.get(grid["basis"])
    if grid["patch"][0] > 1:
        depth = spacing[0] / grid["spacing"][0]
        depth = 1 if 1 / 1.12 <= depth <= 1.12 else depth
    return [max(1, round(length)) for length in (shape[0] * depth, *extents / (pixel or grid["spacing"][-1]))]


def blend_content(network, block, window, rule):
    box = []
    for used, length, side in zip(block.any(-1).nonzero(), block.shape, window, strict=False):
        used, step = used if used.size else [0], side * (1 - rule["overlap"])
        first, last = max(min(used) - rule["margin"], 0), min(max(used) + 1 + rule["margin"], length)
        reach = min(side + int(max(ceil((last - first - side) / step), 0) * step), length)
        start = np.clip((first + last - reach) // 2, 0, length - reach)
        box.append(slice(start, start + reach))
    empty = network(np.zeros((1, *window, block.shape[-1]), np.float32))[0, *np.floor_divide(window, 2)]
    outputs = np.tile(np.asarray(empty), (*block.shape[:-1], 1))
    outputs[*box] = blend(network, block[*box], window, rule)
    return outputs


def blend(network, block, window, rule):
    shape = block.shape[:-1]
    content = tuple(
        slice(max(side - n, 0) // 2, max(side - n, 0) // 2 + n) for n, side in zip(shape, window, strict=True)
    )
    padded = np.zeros((*np.maximum(shape, window), block.shape[-1]), np.float32)
    padded[content] = block

    def spans(length, side):
        n = ceil((length - side) / (side * (1 - rule["overlap"])))
        return [slice(start, start + side) for start in (round(i * (length - side) / max(n, 1)) for i in range(n + 1))]

    boxes = list(product(*map(spans, padded.shape, window)))
    outputs = network(np.stack([padded[box] for box in boxes]))
    bells = (np.exp(-0.5 * (np.linspace(-0.5, 0.5, side) / rule["sigma"]) ** 2) for side in window)
    weight = reduce(np.multiply.outer, bells)[..., None]
    total, weights = np.zeros((2, *padded.shape[:-1], outputs.shape[-1]))
    for box, output in zip(boxes, outputs, strict=True):
        total[box] += weight * output
        weights[box] += weight
    return (total / weights)[content].astype(np.float32)


def interpolate(volume, slices):
    places = (np.arange(slices) + 0.5) * len(volume) / slices - 0.5
    return np.apply_along_axis(lambda line: np.interp(places, range(len(line)), line), 0, volume).astype(np.float32)


def resize(volume, shape):
    def plane(values, height, width):
        return np.asarray(Image.fromarray(values).resize((width, height), Image.Resampling.BILINEAR))

    channels = (np.stack([plane(one, *shape[1:]) for one in channel]) for channel in np.moveaxis(volume, -1, 0))
    columns = (plane(one.reshape(len(one), -1), shape[0], one[0].size).reshape(shape) for one in channels)
    return np.stack(list(columns), -1)
