"""All that surrounds an exported network, as data and in words: enough to repeat `predict` without jaxseg."""

import json
from dataclasses import asdict
from typing import Any

import jax
import numpy as np

import jaxseg
from jaxseg.data.grid import ALIKE, Grid
from jaxseg.data.intensity import BODY, TISSUE_CUT, TISSUE_ROUNDS, Scaling
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.tiling import MARGIN, OVERLAP, SIGMA
from jaxseg.inference.clean_up import POWER, RIVAL
from jaxseg.inference.predictor import Predictor
from jaxseg.inference.segmentation import SegmentationPredictor

FORMAT_VERSION = 2
_BILINEAR = "Pillow's BILINEAR, a channel at a time"
_LINEAR = "(value - low) / (high - low), clipped to {clip}"
_FIXED = f"{_LINEAR}, with low = {{low:g}} and high = {{high:g}}."
_OWN = (
    f"values become {_LINEAR}. low is the 0.5th percentile (NumPy's method 'lower') of the scan's sample. {{high}} If "
    "no value of the sample is above low, high is the scan's maximum; if that is not either, low + max(1, |low|)."
)
_TISSUE = (
    f"high is low + m / {BODY}. m starts as the mean of the sample's values above low, each less low, and is "
    f"{TISSUE_ROUNDS} times replaced by the mean of those above {TISSUE_CUT} m. Sample the smallest box of the scan "
    "outside which every value is that of its first corner."
)
_SCALINGS = {
    "8-bit": "8-bit values are divided by 255. If every channel is 8-bit, resize and pad them as uint8 first.",
    "ct": f"Hounsfield units become {_FIXED}",
    "window": f"values become {_FIXED}",
    "relative": _OWN.replace("{high}", "high is the 99.5th percentile of the sample's values above low."),
    "tissue": _OWN.replace("{high}", f"If low is above 0, it becomes 0. {_TISSUE}"),
    "offset": _OWN.replace("{high}", _TISSUE),
    "body": _OWN.replace(
        "{high}", f"high is low + (m - low) / {BODY}, where m is the mean of the sample's values above its mean."
    ),
}
_TRIMMING = (
    " Cut them only from a box of the resized scan. Along each axis, first and last bound its values that are not 0 "
    f"(or else its first voxel), with {MARGIN} more at each end within the scan, and n is that of last - first. The "
    f"box is min(side + floor(n * {1 - OVERLAP:g} * side), length) long, and starts at (first + last - that) // 2, "
    "moved to fit. Outside it, the outputs are those at side // 2 for a window of zeros."
)
_CLEAN_UP = (
    "Pixels that touch at a corner are connected. With p a pixel's largest foreground probability, it weighs "
    f"round(20 * clip(log(p / (1 - p)), 0, 12)) ** {POWER}. A piece whose pixels weigh less than {RIVAL} times those "
    "of its class's heaviest piece becomes class 0."
)
_SPARED = (
    "But a piece stays if the round(20 * ...) of one of its pixels reaches its class's spared certainty, and it either "
    "touches the scan's edge or has the spared size. That counts resized pixels, and for a volume of known spacing "
    "is multiplied by the distance between its slices over the grid's."
)


def describe_export(predictor: Predictor) -> dict[str, Any]:
    """Strict JSON. "steps" says in words what to do with the other entries."""
    prepared = predictor.preprocessing
    image = jax.ShapeDtypeStruct((1, *prepared.grid.input_shape, prepared.channels), np.float32)
    result = jax.eval_shape(predictor.apply, predictor.variables, image)
    output = "reconstructions" if predictor.spec.task == "reconstruction" else "probabilities"
    scalings = [_scaling(rule) for rule in prepared.scalings]
    layout = f"N{'DHW'[-prepared.grid.axes :]}C"
    meaning, after = _meaning(predictor)
    return {
        "format_version": FORMAT_VERSION,
        "jaxseg": jaxseg.__version__,
        "model": predictor.spec.name,
        "task": predictor.spec.task,
        "members": predictor.members,
        "input": {"name": "images", "dtype": "float32", "layout": layout, "shape": ["batch", *image.shape[1:]]},
        "output": {"name": output, "dtype": "float32", "shape": ["batch", *result.shape[1:]]},
        "preprocessing": asdict(prepared)
        | _resizing(prepared.grid)
        | {"scalings": scalings, "windows": {"overlap": OVERLAP, "sigma": SIGMA, "margin": MARGIN}},
        **meaning,
        "steps": [
            *_reading(prepared),
            *_scans(prepared),
            *_scaling_steps(scalings),
            *_fitting(prepared),
            f"Run the network on float32 images of {image.shape[1:]}. It does any further normalisation itself.",
            *after,
        ],
    }


def _scaling(rule: Scaling) -> dict[str, Any]:
    applied = rule.for_values(np.zeros((1, 1, 1), np.uint8))
    return asdict(rule) | {"clip": applied(np.array([-np.inf, np.inf])).tolist()}


def _scaling_steps(scalings: list[dict[str, Any]]) -> list[str]:
    words = [_SCALINGS[rule["kind"]].format(**rule) for rule in scalings]
    if len(set(words)) == 1:
        return [f"In each channel, {words[0]}"]
    return [f"In channel {index}, {text}" for index, text in enumerate(words)]


def _reading(prepared: Preprocessing) -> list[str]:
    channels = "red, green and blue; repeat grey" if prepared.colour else "in the order of the training data"
    return [
        f"Read each slice as (rows, columns, {prepared.channels}) at its full depth. Channels are {channels}.",
        "Turn a scan as a radiologist views it: axial slices, with columns running to the patient's left and rows "
        "to the back (LPS). A lone or thick-sliced coronal or sagittal scan keeps its plane, with rows running to "
        "the feet and columns to the left or the back.",
    ]


def _scans(prepared: Preprocessing) -> list[str]:
    """What scaling and clean-up take as one scan."""
    stacks = (
        f"A scan is a volume, a lone picture, or 3 to {prepared.stack_depth} pictures that are its consecutive slices. "
        "jaxseg takes pictures as such where they share a folder and a shape, are numbered in turn and resemble their "
        "neighbours. Before sampling such a stack, keep every ceil(longer side / 64)-th row and column."
    )
    sample = (
        "A scan's sample, for each channel, is every ceil(depth / 32)-th slice, and of those every "
        "ceil(sqrt(their pixels / 200000))-th row and column."
    )
    sampled = any(rule.kind in ("relative", "tissue", "offset", "body") for rule in prepared.scalings)
    return [stacks if prepared.stack_depth else "A scan is a volume or a lone picture.", *[sample] * sampled]


def _resizing(grid: Grid) -> dict[str, Any]:
    spacing = grid.spacing[-1] if grid.spacing and grid.basis == "spacing" else None
    return {"size": grid.patch[-1], "spacing": spacing, "patches": grid.basis == "pixel"}


def _has_windows(grid: Grid) -> bool:
    return grid.adaptive or grid.basis != "field"


def _fitting(prepared: Preprocessing) -> list[str]:
    grid, window = prepared.grid, " x ".join(map(str, prepared.grid.input_shape))
    by_field, by_pixel = (
        f"the longer side's extent / {grid.field}",
        f"the smaller of the two pixel spacings / {grid.zoom}",
    )
    pixel = {"field": by_field, "pixel": by_pixel, "spacing": f"{_resizing(grid)['spacing']} mm"}[grid.basis]
    if grid.adaptive:
        unsure = "Without a true spacing" if grid.basis == "spacing" else "For a scan of an unusual size"
        pixel += (
            f". {unsure}, it is {by_pixel} for a crop at the training scans' pixel size, or {by_field} for their field "
            "of view at another resolution"
        )
    steps = [
        f"Resize each side to max(1, round(extent / pixel)) with {_BILINEAR}, where extent is the side's pixels "
        f"times their spacing (1 if unknown), and pixel is {pixel}. Halves round to even.",
        *([_resizing_depth(grid)] if grid.axes == 3 else []),
        f"The window is {window}. Where its side is longer, pad with zeros: (side - length) // 2 of them before, and "
        "the rest after.",
    ]
    windows = (
        f"Cut windows. An axis has n + 1 of them, n = ceil((length - side) / ({1 - OVERLAP:g} * side)), and window i "
        "starts at round(i * (length - side) / max(n, 1))."
    )
    windows += _TRIMMING * prepared.trims
    return [*steps, windows] if _has_windows(prepared.grid) else steps


def _resizing_depth(grid: Grid) -> str:
    factor = f"{grid.depth_zoom}"
    if grid.spacing:
        factor = (
            f"the distance between its slices / {grid.spacing[0]} mm, or 1 if that lies between 1 / {ALIKE} and "
            f"{ALIKE}. Without a true spacing, it is {factor}"
        )
    return f"Then resize the depth likewise, to max(1, round(slices * factor)), where factor is {factor}."


def _restoring(prepared: Preprocessing) -> list[str]:
    blend = (
        "Where windows overlap, take the mean of their outputs weighted by the outer product of "
        f"exp(-0.5 * (linspace(-0.5, 0.5, side) / {SIGMA}) ** 2) along each axis."
    )
    restore = f"Crop the padding, and resize the float32 outputs to the slice's own shape with {_BILINEAR}."
    if prepared.grid.axes == 3:
        restore += " Interpolate the scan's slices linearly, with the slices' centres aligned as Pillow aligns pixels."
    return [blend, restore] if _has_windows(prepared.grid) else [restore]


def _meaning(predictor: Predictor) -> tuple[dict[str, Any], list[str]]:
    """The entries and the steps that turn the network's outputs into the task's answer."""
    if isinstance(predictor, SegmentationPredictor):
        entries, last = _labels(predictor.labels)
        steps = [*_restoring(predictor.preprocessing), *_deciding(predictor), last]
        return entries | {"decision": json.loads(json.dumps(asdict(predictor.postprocessing)))}, steps
    if predictor.class_names:
        names = ", ".join(predictor.class_names)
        step = f"Average a case's outputs. They are the probabilities of {names}, in that order."
        return {"class_names": list(predictor.class_names)}, [step]
    size = predictor.spec.size
    step = (
        f"The outputs are images in [0, 1]. Resize them bilinearly to {size} x {size}; for grey, average the channels."
    )
    return {}, [step, *_restoring(predictor.preprocessing)]


def _labels(labels: LabelScheme) -> tuple[dict[str, Any], str]:
    """An entry for each class, and the step that writes them."""
    values = labels.decode(np.arange(labels.count)).tolist()
    names = [" + ".join(labels.names[label] for label in found or (0,)) for found in labels.class_labels]
    entries: dict[str, Any] = {"labels": [{"name": a, "value": b} for a, b in zip(names, values, strict=True)]}
    if labels.overlapping:
        entries |= {"outputs": labels.names[1:], "class_outputs": labels.membership.tolist()}
    if labels.layered:
        return entries, "A label's mask is where a pixel's class has that label's flag in class_outputs."
    return entries, f"In the mask, write class {', '.join(f'{index} as {v}' for index, v in enumerate(values))}."


def _deciding(predictor: SegmentationPredictor) -> list[str]:
    """How probabilities become classes."""
    decision, threshold = predictor.postprocessing, predictor.postprocessing.threshold
    rule = f"A pixel is of class 1 where its probability is above {threshold:g}, and otherwise of class 0."
    if predictor.labels.overlapping:
        rule = (
            "The labels overlap, and each has its own output. A pixel's class is the first row of class_outputs that "
            f"has the largest sum of (probability - {threshold:g}) over its flagged outputs."
        )
    elif predictor.labels.outputs > 1:
        odds = "" if threshold == 0.5 else f", once the first is multiplied by {threshold:g} / {1 - threshold:g}"
        rule = f"A pixel's class is the index of its largest probability{odds}."
    return [
        rule,
        *decision.describe(predictor.labels),
        *["The network averages the mirror images itself."] * bool(decision.flips),
        *[_CLEAN_UP] * bool(decision.largest),
        *[_SPARED] * bool(decision.spared),
    ]
