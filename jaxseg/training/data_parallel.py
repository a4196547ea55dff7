"""Splitting each batch over devices.

A device is a GPU, or a core of a CPU, in this process or another. XLA spreads one small matrix product badly over
cores, whereas a share of the batch on each keeps every core busy and its data in its own cache.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxseg.ops import BATCH_AXIS
from jaxseg.runtime import accelerator, processes
from jaxseg.runtime.xla import compiled

SPLIT, WHOLE = PartitionSpec(BATCH_AXIS), PartitionSpec()

_stack = jax.jit(jnp.stack)


class DataParallel:
    def __init__(self, devices: Sequence[Any]) -> None:
        self.devices = list(devices)
        self._mesh = Mesh(np.array(self.devices), (BATCH_AXIS,))
        self._split, self._whole = (NamedSharding(self._mesh, spec) for spec in (SPLIT, WHOLE))
        self.local = self._split.is_fully_addressable  # whether they all belong to this process
        if not self.local:  # their first exchange times out if one is late, so it must not follow a long compilation
            processes.wait_for_all()
            add_up = self.compile(partial(jax.lax.psum, axis_name=BATCH_AXIS), SPLIT, WHOLE)
            add_up(self.split(np.zeros(len(self._split.addressable_devices), np.float32))).block_until_ready()

    @classmethod
    def choose(cls, batch_size: int) -> "DataParallel":
        """As many of each process's devices as can have equal shares of a batch."""
        groups = [jax.local_devices(index) for index in range(jax.process_count())]
        share = batch_size // len(groups)
        count = max(n for n in range(1, min(map(len, groups)) + 1) if share % n == 0)
        return cls([device for group in groups for device in group[:count]])

    def compile(self, function: Callable[..., Any], inputs: Any, outputs: Any, **options: Any) -> Callable[..., Any]:
        """Run `function` on every device. `inputs` and `outputs` say which values are SPLIT and which WHOLE."""
        if len(self.devices) > 1:  # summing gradients over one device would still copy them
            function = jax.shard_map(function, mesh=self._mesh, in_specs=inputs, out_specs=outputs)
        if not self.local:  # every process gets all the results
            options["out_shardings"] = self._whole
        return compiled(function, **options)

    def copy(self, tree: Any, specs: Any = WHOLE) -> Any:
        """A copy on the devices, which may be donated."""
        shardings = jax.tree.map(partial(NamedSharding, self._mesh), specs)
        return jax.make_array_from_process_local_data(shardings, jax.tree.map(np.array, tree))

    def gather(self, tree: Any) -> Any:
        """All of it on every device."""
        return jax.device_put(tree, self._whole)

    def rows(self, batch_size: int) -> slice:
        """This process's share of a batch."""
        if self.local:
            return slice(batch_size)
        share, index = batch_size // jax.process_count(), jax.process_index()
        return slice(share * index, share * (index + 1))

    def split(self, tree: Any) -> Any:
        """A whole batch, from each process's `rows` of it."""
        return jax.make_array_from_process_local_data(self._split, tree)

    def unstack(self, batch: Array) -> list[Any]:
        """A split batch's samples. On a CPU they are views, which any device can read without a copy."""
        shards = [shard.data for shard in batch.addressable_shards]
        return [sample for shard in shards for sample in (shard if accelerator.present() else np.asarray(shard))]

    def stack(self, samples: Sequence[Any]) -> Array:
        """Undo `unstack`, each device gathering its own share."""
        share = len(samples) // len(self.devices)
        shards = [
            _stack(jax.device_put(list(samples[index * share : (index + 1) * share]), device))
            for index, device in enumerate(self.devices)
        ]
        return jax.make_array_from_single_device_arrays((len(samples), *samples[0].shape), self._split, shards)
