"""Keeping a few examples from a stream of scores."""

from bisect import bisect
from collections.abc import Callable

import numpy as np


class Gallery[Example]:
    """At most `size` (two or more) examples: the lowest score, the highest, and a spread between them.

    >>> gallery = Gallery(3)
    >>> for score in (5, 1, 2, 9, 8):
    ...     gallery.offer(score, lambda: f"scored {score}")
    >>> gallery.examples
    ['scored 1', 'scored 5', 'scored 9']
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._scores: list[float] = []
        self.examples: list[Example] = []

    def offer(self, score: float, make: Callable[[], Example]) -> None:
        """Call `make` now if the example is worth keeping, at the cost of the one that adds least."""
        place = bisect(self._scores, score)
        self._scores.insert(place, score)
        if len(self._scores) <= self._size:
            self.examples.insert(place, make())
            return
        gaps = np.diff(self._scores)
        dropped = 1 + int(np.argmin(gaps[:-1] * gaps[1:]))
        del self._scores[dropped]
        if dropped != place:
            self.examples.insert(place, make())
            del self.examples[dropped]


class Lowest[Example]:
    """The examples with the `size` lowest scores, in order.

    >>> lowest = Lowest(2)
    >>> for score in (5, 1, 9, 2):
    ...     lowest.offer(score, lambda: f"scored {score}")
    >>> lowest.examples
    ['scored 1', 'scored 2']
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._scores: list[float] = []
        self.examples: list[Example] = []

    def offer(self, score: float, make: Callable[[], Example]) -> None:
        """Call `make` now if the example is among them so far."""
        if (place := bisect(self._scores, score)) < self._size:
            self._scores.insert(place, score)
            self.examples.insert(place, make())
            del self._scores[self._size :], self.examples[self._size :]
