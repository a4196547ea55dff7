"""How much a run can compute, by the measured rate of its devices."""

import time
from functools import cache

import jax
import numpy as np

from jaxseg.config import Config
from jaxseg.ops import conv2d
from jaxseg.runtime import accelerator
from jaxseg.training.data_parallel import SPLIT, DataParallel

_LAPTOP_FLOPS = 3.5e11  # the unit: two Zen 3 cores, counting the products that Winograd saves
_STEPS_PER_MINUTE = 600  # of that laptop, in a short run
_CHANNELS, _LAYERS, _TIMINGS = 64, 4, 5


def laptop_minutes(config: Config) -> float:
    """The time allowed, as minutes of a laptop's two cores. A number of steps counts as the time they take there."""
    if config.minutes:
        return config.minutes * _flops() * jax.process_count() / _LAPTOP_FLOPS
    return (config.steps or 0) / _STEPS_PER_MINUTE


@cache
def _flops() -> float:
    """Of a few convolutions on all of this process's devices."""
    parallel = DataParallel(jax.local_devices())
    side = 512 if accelerator.present() else 48
    images = np.ones((4 * len(parallel.devices), side, side, _CHANNELS), jax.numpy.dtype(accelerator.precision()))
    kernel = jax.numpy.full((3, 3, _CHANNELS, _CHANNELS), 1e-3, images.dtype)

    def layers(x: jax.Array) -> jax.Array:
        for _ in range(_LAYERS):
            x = jax.nn.relu(conv2d(x, kernel))
        return x

    run, batch, seconds = parallel.compile(layers, SPLIT, SPLIT), parallel.split(images), []
    for _ in range(1 + _TIMINGS):
        began = time.perf_counter()
        run(batch).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * _LAYERS * images.size * 9 * _CHANNELS / min(seconds)
