"""The mean of a run's last weights, which has less of their batches' noise than any one of them."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.models import Variables

_LOW_RATE = 0.5  # of the full one


class Average(NamedTuple):
    """Over the steps since the learning rate was last high. While it is high, just the latest variables.

    >>> average = Average.of({"weight": 0.0})
    >>> for weight, rate in [(9.0, 1.0), (2.0, 0.4), (4.0, 0.2)]:
    ...     average = average.updated({"weight": jnp.array(weight)}, rate)
    >>> average.variables["weight"].item()
    3.0
    """

    variables: Variables
    steps: Any

    @classmethod
    def of(cls, variables: Variables) -> Self:
        return cls(variables, np.int32(0))

    def updated(self, variables: Variables, rate: Array) -> "Average":
        steps = jnp.where(rate < _LOW_RATE, self.steps + 1, 0)
        kept = 1 - 1 / jnp.maximum(steps, 1).astype(jnp.float32)

        def mean(before: Array, latest: Array) -> Array:
            if not jnp.issubdtype(latest.dtype, jnp.floating):
                return latest
            return latest + kept.astype(latest.dtype) * (before - latest)

        return Average(jax.tree.map(mean, self.variables, variables), steps)
