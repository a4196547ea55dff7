"""How a segmenter's outputs become a mask: chosen on the validation split, and saved with the model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.components import certainty, strays
from jaxseg.data.labels import LabelScheme
from jaxseg.data.stacks import scans
from jaxseg.inference.windows import Prediction, classify

AXES = ("vertical", "horizontal")


@dataclass(frozen=True)
class Decision:
    flips: tuple[int, ...] = ()  # the image axes, 0 and 1, whose mirrored prediction is averaged in
    threshold: float = 0.5
    largest: tuple[int, ...] = ()  # the classes that lose their `strays`
    in_3d: bool = False  # whether that is the largest of a scan, and not of each slice

    def views(self, network: Callable[[Array], Array], images: Array) -> list[Array]:
        """The network's answer for the images, and for each mirror image of them turned back."""
        mirrors = [(), *((axis + 1,) for axis in self.flips)]
        answers = network(jnp.concatenate([jnp.flip(images, axes) for axes in mirrors]))
        return [jnp.flip(part, axes) for part, axes in zip(jnp.split(answers, len(mirrors)), mirrors, strict=True)]

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """The classes of (..., K), stacked with their certainty if `clean` needs it."""
        classes = classify(probabilities, self.threshold)
        return np.stack([classes, certainty(probabilities)], -1) if self.largest else classes

    def clean(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Finish what `choose` began."""
        if not self.largest:
            yield from predictions
            return
        for scan in scans(predictions, lambda prediction: prediction.case):
            classes, sure = np.moveaxis(np.concatenate([prediction.classes for prediction in scan]), -1, 0)
            removed = classes * np.logical_or.reduce([self.strays(classes == index, sure) for index in self.largest])
            classes = classes - removed
            for one, kept, lost in zip(scan, np.split(classes, len(scan)), np.split(removed, len(scan)), strict=True):
                yield replace(one, classes=kept, removed=lost)

    def strays(self, mask: np.ndarray, certainties: np.ndarray) -> np.ndarray:
        """What clean-up takes from one class of a scan (D, H, W). One slice of a 3D lesion may show several pieces."""
        if self.in_3d:
            return strays(mask, certainties) if len(mask) > 1 else np.zeros_like(mask)
        return np.stack(list(map(strays, mask, certainties)))

    def describe(self, labels: LabelScheme) -> list[str]:
        mirrors = " and ".join(AXES[axis] for axis in self.flips)
        names = ", ".join(labels.names[index] for index in self.largest)
        where = "each scan, in 3D; a lone slice is left as it is" if self.in_3d else "each slice"
        return [
            *([f"Predictions are averaged with those of the {mirrors} mirror image."] if mirrors else []),
            f"The threshold is {self.threshold:g}.",
            *([f"Small or doubtful pieces of label {names} are removed from {where}."] if names else []),
        ]


def consensus(decisions: list[Decision]) -> Decision:
    """For an ensemble: what most of its members chose."""

    def majority(choices: list[tuple[int, ...]]) -> tuple[int, ...]:
        return tuple(
            sorted({one for some in choices for one in some if 2 * sum(one in c for c in choices) > len(choices)})
        )

    return Decision(
        majority([decision.flips for decision in decisions]),
        float(np.median([decision.threshold for decision in decisions])),
        majority([decision.largest for decision in decisions]),
        any(decision.in_3d for decision in decisions),
    )
