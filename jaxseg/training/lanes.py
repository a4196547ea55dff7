"""Splitting each batch over devices.

XLA spreads one small matrix product badly over a CPU's cores. A share of the batch on each core, as a
device of its own, keeps every core busy and its data in its own cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxseg.ops import BATCH_AXIS
from jaxseg.runtime import compiled

SPLIT, WHOLE = PartitionSpec(BATCH_AXIS), PartitionSpec()
# Every lane repeats the optimiser's work. Past this many weights per pixel of a batch, that costs more.
_MOST_WEIGHTS_PER_PIXEL = 300

_stack = jax.jit(jnp.stack)


class Lanes:
    def __init__(self, devices: Sequence[Any]) -> None:
        self.devices = list(devices)
        self._mesh = Mesh(np.array(self.devices), (BATCH_AXIS,))
        self._split = NamedSharding(self._mesh, SPLIT)

    @classmethod
    def choose(cls, batch_size: int, size: int, trainable: int) -> "Lanes":
        devices = jax.local_devices()
        if devices[0].platform != "cpu" or trainable > _MOST_WEIGHTS_PER_PIXEL * batch_size * size**2:
            return cls(devices[:1])
        return cls(devices[: max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)])

    def compile(self, function: Callable[..., Any], inputs: Any, outputs: Any, **options: Any) -> Callable[..., Any]:
        """Run `function` on every lane. `inputs` and `outputs` say which values are SPLIT and which WHOLE."""
        if len(self.devices) > 1:  # summing gradients over one lane would still copy them
            function = jax.shard_map(function, mesh=self._mesh, in_specs=inputs, out_specs=outputs)
        return compiled(function, copies=len(self.devices), **options)

    def copy(self, tree: Any) -> Any:
        """A copy on every lane, which may be donated."""
        return jax.device_put(jax.tree.map(jnp.array, tree), NamedSharding(self._mesh, WHOLE))

    def split(self, tree: Any) -> Any:
        return jax.device_put(tree, self._split)

    def unstack(self, batch: Array) -> list[Any]:
        """A split batch's samples. On a CPU they are views, which any lane can read without a copy."""
        shards = [shard.data for shard in batch.addressable_shards]
        on_cpu = self.devices[0].platform == "cpu"
        return [sample for shard in shards for sample in (np.asarray(shard) if on_cpu else shard)]

    def stack(self, samples: Sequence[Any]) -> Array:
        """Undo `unstack`, each lane gathering its own share."""
        share = len(samples) // len(self.devices)
        shards = [
            _stack(jax.device_put(list(samples[lane * share : (lane + 1) * share]), device))
            for lane, device in enumerate(self.devices)
        ]
        return jax.make_array_from_single_device_arrays((len(samples), *samples[0].shape), self._split, shards)
