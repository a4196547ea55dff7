"""Running a network for inference, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import Array

from jaxseg import accelerator
from jaxseg.cores import cores
from jaxseg.models import Variables
from jaxseg.runtime import compiled

_CPU_CHUNK, _ACCELERATOR_CHUNK = 2, 16
_MOST_PIXELS = 2**21  # in a chunk
_MOST_THREADS = 8
_REMEDY = "Free the device of other programs, set JAX_PLATFORMS=cpu, or train with a lower --size and --patches."


class Forward:
    """`function(variables, images)` for any number of images, in chunks of few sizes.

    On a CPU each core takes its own chunk, which beats XLA's way of sharing each operation. On an accelerator
    a second thread copies one chunk while another runs.
    """

    def __init__(self, function: Callable[[Variables, Array], Array], variables: Variables) -> None:
        self._chunk = _ACCELERATOR_CHUNK if accelerator.present() else _CPU_CHUNK
        self._threads = 2 if accelerator.present() else min(cores(), _MOST_THREADS)
        self._function, self._variables = compiled(function, copies=self._threads), jax.device_put(variables)
        self._programs: dict[tuple[int, ...], Callable[..., Array]] = {}

    @property
    def batch_size(self) -> int:
        """Enough images to keep the device busy."""
        return 4 * self._chunk * self._threads

    @accelerator.explaining_memory(_REMEDY)
    def __call__(self, images: np.ndarray) -> np.ndarray:
        count, height, width, _ = images.shape
        shape = (max(min(self._chunk, _MOST_PIXELS // (height * width)), 1), *images.shape[1:])
        if shape not in self._programs:  # a few images need not pay for a full chunk
            shape = (min(shape[0], 1 << (count - 1).bit_length()), *shape[1:])
        whole = -(-count // shape[0])
        chunks = (np.resize if count % shape[0] else np.reshape)(images, (whole, *shape))
        if shape not in self._programs:
            self._programs[shape] = self._function.lower(self._variables, chunks[0]).compile()
        with ThreadPoolExecutor(self._threads) as pool:
            outputs = pool.map(lambda chunk: np.asarray(self._programs[shape](self._variables, chunk)), chunks)
            return np.concatenate(list(outputs))[:count]
