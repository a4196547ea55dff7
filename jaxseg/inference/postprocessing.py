"""How a segmenter's outputs become a mask: chosen on the validation split, and saved with the model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxseg.data.components import Pieces
from jaxseg.data.labels import LabelScheme
from jaxseg.inference.clean_up import Evidence, Spared

AXES = ("vertical", "horizontal")


@dataclass(frozen=True)
class PostProcessing:
    flips: tuple[int, ...] = ()  # of `AXES`, those whose mirrored prediction is averaged in
    threshold: float = 0.5
    largest: tuple[int, ...] = ()  # the labels that lose their stray pieces
    in_3d: bool = False  # whether pieces are those of a scan, and not of each slice
    spared: dict[int, Spared] = field(default_factory=dict)  # by label. Models of format 2 spare none

    def parts(self, depth: int) -> Iterator[slice]:
        """Of a scan, each cleaned by itself. One slice of a 3D structure may show several pieces, and is left alone."""
        if not self.in_3d:
            yield from (slice(index, index + 1) for index in range(depth))
        elif depth > 1:
            yield slice(None)

    def removed(self, classes: np.ndarray, certainties: np.ndarray, voxel: float, labels: LabelScheme) -> np.ndarray:
        """The classes that clean-up takes from a scan (D, H, W), and 0 where it takes nothing."""
        removed = np.zeros_like(classes)
        for part in self.parts(len(classes)):
            for label in self.largest:
                pieces = Pieces.of(labels.covers(classes[part], label))
                strays = pieces.where(Evidence.of(pieces, certainties[part], voxel).strays(self.spared.get(label)))
                removed[part][strays] = classes[part][strays]
        return removed

    def describe(self, labels: LabelScheme) -> list[str]:
        mirrors = " and ".join(AXES[axis] for axis in self.flips)
        names = ", ".join(labels.names[index] for index in self.largest)
        where = "each scan, in 3D; a lone slice is left as it is" if self.in_3d else "each slice"
        return [
            *([f"Predictions are averaged with those of the {mirrors} mirror image."] if mirrors else []),
            f"The threshold is {self.threshold:g}.",
            *([f"Small or doubtful pieces of label {names} are removed from {where}."] if names else []),
        ]


def consensus(members: Sequence[PostProcessing]) -> PostProcessing:
    """For an ensemble: what most of its members chose. It spares what any of them does."""

    def majority(choices: list[tuple[int, ...]]) -> tuple[int, ...]:
        votes = Counter(choice for some in choices for choice in some)
        return tuple(sorted(choice for choice, count in votes.items() if 2 * count > len(choices)))

    largest, spared = majority([member.largest for member in members]), {}
    for label in largest:
        if floors := [member.spared[label] for member in members if label in member.spared]:
            spared[label] = Spared(min(one.size for one in floors), min(one.certainty for one in floors))
    flips, in_3d = majority([member.flips for member in members]), any(member.in_3d for member in members)
    return PostProcessing(flips, float(np.median([member.threshold for member in members])), largest, in_3d, spared)
