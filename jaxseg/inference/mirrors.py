"""Averaging a network's answers for mirror images."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from jaxseg.inference.windows import Batched


def views(network: Callable[[Any], Any], images: Any, flips: tuple[int, ...], arrays: ModuleType) -> list[Any]:
    """The network's answer for the images, and for each mirror image of them turned back. In NumPy or JAX."""
    mirrors = [(), *((images.ndim - 3 + axis,) for axis in flips)]
    answers = network(arrays.concatenate([arrays.flip(images, axes) for axes in mirrors]))
    return [arrays.flip(part, axes) for part, axes in zip(arrays.split(answers, len(mirrors)), mirrors, strict=True)]


def average(answers: list[Any]) -> Any:
    return sum(answers[1:], answers[0]) / len(answers)


@dataclass(frozen=True, eq=False)
class Mirrored:
    """Mirrors outside the compiled network, so that one program serves every choice of flips."""

    plain: Batched
    flips: tuple[int, ...]
    with_plain: bool = False  # whether the plain outputs come too, before the averaged ones on the last axis

    @property
    def batch_size(self) -> int:
        return self.plain.batch_size

    def batch_size_for(self, shape: tuple[int, ...], channels: int) -> int:
        return self.plain.batch_size_for(shape, channels)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        answers = views(self.plain, images, self.flips, np)
        return np.concatenate([answers[0], average(answers)], -1) if self.with_plain else average(answers)
