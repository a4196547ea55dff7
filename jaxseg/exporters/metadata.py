"""All that surrounds an exported network, as data and in words: enough to repeat `predict` without jaxseg."""

from dataclasses import asdict
from typing import Any

import jax
import numpy as np

import jaxseg
from jaxseg.data.components import POWER, RIVAL
from jaxseg.data.intensity import BODY, Scaling
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.tiling import OVERLAP, SIGMA
from jaxseg.tasks import Classification, Segmentation, Task

FORMAT_VERSION = 1
_BILINEAR = "Pillow's BILINEAR, a channel at a time"
_LINEAR = "(value - low) / (high - low), clipped to {clip}"
_FIXED = f"{_LINEAR}, with low = {{low:g}} and high = {{high:g}}."
_OWN = (
    f"values become {_LINEAR}. low is the 0.5th percentile (NumPy's method 'lower') of the scan's sample. {{high}} If "
    "no value of the sample is above low, high is the scan's maximum; if that is not either, low + max(1, |low|)."
)
_SCALINGS = {
    "8-bit": "8-bit values are divided by 255. If every channel is 8-bit, resize and pad them as uint8 first.",
    "ct": f"Hounsfield units become {_FIXED}",
    "window": f"values become {_FIXED}",
    "relative": _OWN.replace("{high}", "high is the 99.5th percentile of the sample's values above low."),
    "body": _OWN.replace(
        "{high}", f"high is low + (m - low) / {BODY}, where m is the mean of the sample's values above its mean."
    ),
}
_CLEAN_UP = (
    "Pixels that touch at a corner are connected. With p a pixel's largest foreground probability, it weighs "
    f"round(20 * clip(log(p / (1 - p)), 0, 12)) ** {POWER}. A piece whose pixels weigh less than {RIVAL} times those "
    "of its class's heaviest piece becomes class 0."
)


def statement(task: Task) -> dict[str, Any]:
    """Strict JSON. "steps" says in words what to do with the other entries."""
    prepared = task.preprocessing
    image = jax.ShapeDtypeStruct((1, prepared.size, prepared.size, prepared.channels), np.float32)
    result = jax.eval_shape(task.apply, task.variables, image)
    output = "reconstructions" if task.architecture.entry.task == "reconstruction" else "probabilities"
    scalings = [_scaling(rule) for rule in prepared.scalings]
    meaning, after = _meaning(task)
    return {
        "format_version": FORMAT_VERSION,
        "jaxseg": jaxseg.__version__,
        "model": task.architecture.name,
        "task": task.architecture.entry.task,
        "members": task.members,
        "input": {"name": "images", "dtype": "float32", "layout": "NHWC", "shape": ["batch", *image.shape[1:]]},
        "output": {"name": output, "dtype": "float32", "shape": ["batch", *result.shape[1:]]},
        "preprocessing": asdict(prepared) | {"scalings": scalings, "windows": {"overlap": OVERLAP, "sigma": SIGMA}},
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
    sampled = any(rule.kind in ("relative", "body") for rule in prepared.scalings)
    return [stacks if prepared.stack_depth else "A scan is a volume or a lone picture.", *[sample] * sampled]


def _fitting(prepared: Preprocessing) -> list[str]:
    size, pixel = prepared.size, f"the longer side's extent / {prepared.size}"
    if prepared.spacing or prepared.patches:
        pixel = f"{prepared.spacing} mm" if prepared.spacing else "the smaller of the two pixel spacings"
    steps = [
        f"Resize each side to max(1, round(extent / pixel)) with {_BILINEAR}, where extent is the side's pixels "
        f"times their spacing (1 if unknown), and pixel is {pixel}. Halves round to even.",
        f"Pad a side shorter than {size} with zeros, ({size} - length) // 2 of them before it and the rest after.",
    ]
    windows = (
        f"Cut windows of {size} x {size}. A side has n + 1 of them, n = ceil((length - {size}) / "
        f"{size * (1 - OVERLAP):g}), and window i starts at round(i * (length - {size}) / max(n, 1))."
    )
    return [*steps, windows] if prepared.spacing or prepared.patches else steps


def _restoring(prepared: Preprocessing) -> list[str]:
    blend = (
        "Where windows overlap, take the mean of their outputs weighted by the outer product of "
        f"exp(-0.5 * (linspace(-0.5, 0.5, {prepared.size}) / {SIGMA}) ** 2) with itself."
    )
    restore = f"Crop the padding, and resize the float32 outputs to the slice's own shape with {_BILINEAR}."
    return [blend, restore] if prepared.spacing or prepared.patches else [restore]


def _meaning(task: Task) -> tuple[dict[str, Any], list[str]]:
    """The entries and the steps that turn the network's outputs into the task's answer."""
    if isinstance(task, Segmentation):
        values = task.labels.decode(np.arange(task.labels.count)).tolist()
        labels = [{"name": name, "value": value} for name, value in zip(task.labels.names, values, strict=True)]
        listed = ", ".join(f"{index} as {value}" for index, value in enumerate(values))
        steps = [*_restoring(task.preprocessing), *_deciding(task), f"In the mask, write class {listed}."]
        return {"labels": labels, "decision": asdict(task.decision)}, steps
    if isinstance(task, Classification):
        step = f"Average a case's outputs. They are the probabilities of {', '.join(task.class_names)}, in that order."
        return {"class_names": list(task.class_names)}, [step]
    size = task.preprocessing.size
    step = (
        f"The outputs are images in [0, 1]. Resize them bilinearly to {size} x {size}; for grey, average the channels."
    )
    return {}, [step, *_restoring(task.preprocessing)]


def _deciding(task: Segmentation) -> list[str]:
    """How probabilities become classes."""
    decision, threshold = task.decision, task.decision.threshold
    rule = f"A pixel is of class 1 where its probability is above {threshold:g}, and otherwise of class 0."
    if task.architecture.outputs > 1:
        odds = "" if threshold == 0.5 else f", once the first is multiplied by {threshold:g} / {1 - threshold:g}"
        rule = f"A pixel's class is the index of its largest probability{odds}."
    return [
        rule,
        *decision.describe(task.labels),
        *["The network averages the mirror images itself."] * bool(decision.flips),
        *[_CLEAN_UP] * bool(decision.largest),
    ]
