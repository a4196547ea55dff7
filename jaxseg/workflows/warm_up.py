"""Work for the end of a run, done on the core that compiling the training step leaves idle."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module

import jax
import numpy as np

from jaxseg.inference.predictor import Predictor
from jaxseg.runtime import accelerator
from jaxseg.runtime.resources import cores

_LIBRARIES = ("orbax.checkpoint", "matplotlib.figure", "scipy.spatial")


@contextmanager
def warming_up(predictor: Predictor) -> Iterator[None]:
    """Nothing depends on it: whatever fails here is tried again, and reported, where it is needed."""
    with ThreadPoolExecutor(1) as pool:
        if cores() > 1 and not accelerator.present():
            # Its own copy of the weights, as training gives their memory away.
            pool.submit(
                _fill_the_compilation_cache, replace(predictor, variables=jax.tree.map(np.array, predictor.variables))
            )
            for name in _LIBRARIES:
                pool.submit(import_module, name)
        yield


def _fill_the_compilation_cache(predictor: Predictor) -> None:
    shape, channels = predictor.preprocessing.grid.input_shape, predictor.preprocessing.channels
    predictor.forward(np.zeros((predictor.forward.batch_size_for(shape, channels), *shape, channels), np.float32))
