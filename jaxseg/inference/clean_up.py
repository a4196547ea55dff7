"""Which pieces of a predicted label are false alarms."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from jaxseg.data.components import Pieces

RIVAL = 0.5  # a piece this near the heaviest may well be the structure, and losing that costs the whole patient
POWER = 4  # of a pixel's certainty, for its weight: a false alarm may be larger than the structure, but is less sure
STEPS_PER_LOG_ODDS, MOST_LOG_ODDS = 20, 12


def certainty(probabilities: np.ndarray) -> np.ndarray:
    """The log-odds of the likeliest label in (..., labels), from 0 to 12, as uint8 in twentieths.

    >>> certainty(np.array([[0.2, 0.1], [0.1, 0.9], [1.0, 0.0]])).tolist()
    [0, 44, 240]
    """
    probability = reduce(np.maximum, np.moveaxis(probabilities, -1, 0))  # `max` is slow along a short last axis
    found, likely = np.zeros(probability.shape, np.uint8), probability > 0.5
    odds = probability[likely] / (1 - probability[likely]).clip(min=1e-9)
    found[likely] = np.rint(STEPS_PER_LOG_ODDS * np.log(odds).clip(max=MOST_LOG_ODDS))
    return found


@dataclass(frozen=True)
class Spared:
    """A piece this large, with a pixel this sure, is like the true structures that the run met, and always stays."""

    size: float  # in the network's voxels
    certainty: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """About each piece of one label in one scan."""

    sizes: np.ndarray  # in the network's voxels. Infinite where the scan's edge cuts the piece, and so hides its size
    peaks: np.ndarray  # of certainty
    weights: np.ndarray

    @classmethod
    def of(cls, pieces: Pieces, certainties: np.ndarray, voxel: float) -> Self:
        cut = np.zeros(len(pieces.numbers), bool)
        for along, length in zip(pieces.places, certainties.shape, strict=True):
            if length > 1:
                cut |= (along == 0) | (along == length - 1)
        sure = certainties[pieces.places]
        sizes = np.where(pieces.sums(cut) > 0, np.inf, pieces.sizes * voxel)
        return cls(sizes, pieces.peaks(sure), pieces.sums(sure.astype(float) ** POWER))

    def strays(self, spared: Spared | None) -> np.ndarray:
        """Whether each piece is removed.

        >>> found = Evidence(np.array([90, 30, 30, 2]), peaks=np.array([9, 9, 2, 9]), weights=np.array([9, 3, 1, 1]))
        >>> found.strays(Spared(size=20, certainty=5)).tolist()
        [False, False, True, True]
        """
        light = self.weights < RIVAL * self.weights.max(initial=0)
        return light & ((self.sizes < spared.size) | (self.peaks < spared.certainty)) if spared else light
