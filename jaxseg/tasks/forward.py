"""Running a network for inference, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import Array

from jaxseg.cores import cores
from jaxseg.models import Variables
from jaxseg.runtime import compiled

_CPU_CHUNK, _ACCELERATOR_CHUNK = 2, 16
_MOST_THREADS = 8


class Forward:
    """`function(variables, images)` for any number of images, through programs of at most two sizes.

    On a CPU each core takes its own chunk of images, which beats XLA's way of sharing each operation.
    """

    def __init__(self, function: Callable[[Variables, Array], Array], variables: Variables) -> None:
        on_cpu = jax.default_backend() == "cpu"
        self._chunk = _CPU_CHUNK if on_cpu else _ACCELERATOR_CHUNK
        self._threads = min(cores(), _MOST_THREADS) if on_cpu else 1
        self._function, self._variables = compiled(function, copies=self._threads), jax.device_put(variables)
        self._programs: dict[tuple[int, ...], Callable[..., Array]] = {}

    @property
    def batch_size(self) -> int:
        """Enough images to keep the device busy."""
        return 4 * self._chunk * self._threads

    def __call__(self, images: np.ndarray) -> np.ndarray:
        shape = (self._chunk, *images.shape[1:])
        if len(images) == 1 and shape not in self._programs:
            shape = images.shape
        chunks = np.resize(images, (-(-len(images) // shape[0]), *shape))
        if shape not in self._programs:
            self._programs[shape] = self._function.lower(self._variables, chunks[0]).compile()
        with ThreadPoolExecutor(self._threads) as pool:
            outputs = pool.map(lambda chunk: np.asarray(self._programs[shape](self._variables, chunk)), chunks)
            return np.concatenate(list(outputs))[: len(images)]
