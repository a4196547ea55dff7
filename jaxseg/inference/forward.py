"""Running a network for inference, on all cores."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import Array

from jaxseg.models import Variables
from jaxseg.runtime import accelerator
from jaxseg.runtime.resources import cores
from jaxseg.runtime.xla import compiled

# The most images and pixels in a chunk. More images share the cost of reading the weights.
_ON_CPU, _ON_ACCELERATOR = (8, 450_000), (16, 2**21)
_MOST_THREADS, _MOST_OUTPUT_BYTES = 8, 2**27
_REMEDY = "Free the device of other programs, set JAX_PLATFORMS=cpu, or train with a lower --size and --patches."


class Forward:
    """`function(variables, images)` for any number of images, in chunks of few sizes.

    On a CPU each core takes its own chunk, which beats XLA's way of sharing each operation. On an accelerator
    a second thread copies one chunk while another runs.
    """

    def __init__(self, function: Callable[[Variables, Array], Array], variables: Variables) -> None:
        self._chunk, self._pixels = _ON_ACCELERATOR if accelerator.present() else _ON_CPU
        self._threads = 2 if accelerator.present() else min(cores(), _MOST_THREADS)
        self._function, self._variables = compiled(function), jax.device_put(variables)
        self._programs: dict[tuple[int, ...], Callable[..., Array]] = {}

    @property
    def batch_size(self) -> int:
        """Enough images to keep the device busy."""
        return self._chunk * self._threads * (4 if accelerator.present() else 1)

    def batch_size_for(self, shape: tuple[int, ...], channels: int) -> int:
        """The same, or fewer where a network has so many outputs that a batch of them would fill the memory."""
        image = jax.ShapeDtypeStruct((1, *shape, channels), np.float32)
        output_bytes = 4 * self._function.trace(self._variables, image).out_info.size
        return max(min(self.batch_size, _MOST_OUTPUT_BYTES // output_bytes), 1)

    @accelerator.explaining_memory(_REMEDY)
    def __call__(self, images: np.ndarray) -> np.ndarray:
        count, shape = len(images), self._chunk_shape(*images.shape)
        whole = -(-count // shape[0])
        chunks = np.resize(images, (whole, *shape)) if count % shape[0] else images.reshape(whole, *shape)
        if shape not in self._programs:
            self._programs[shape] = self._function.lower(self._variables, chunks[0]).compile()
        with ThreadPoolExecutor(self._threads) as pool:
            outputs = pool.map(lambda chunk: np.asarray(self._programs[shape](self._variables, chunk)), chunks)
            return np.concatenate(list(outputs))[:count]

    def _chunk_shape(self, count: int, *image: int) -> tuple[int, ...]:
        """A power of two images: few enough to give each core some, unless more are already compiled."""
        share = count if accelerator.present() else -(-count // self._threads)
        most = max(min(self._chunk, self._pixels // math.prod(image[:-1])), 1).bit_length() - 1
        shapes = [(1 << power, *image) for power in range(most + 1)]
        enough = shapes[min((share - 1).bit_length(), most) :]
        return next((shape for shape in enough if shape in self._programs), enough[0])
