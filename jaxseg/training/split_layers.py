"""Giving each device a share of a layer's weights, where those outweigh its batch.

With a share of the batch, every device would read, transform and update all the weights, and exchange their
gradients. A split layer exchanges only its input and output: each device computes some channels of every sample.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict
from jax import Array
from jax.sharding import PartitionSpec

from jaxseg.models import Model, Variables
from jaxseg.ops import BATCH_AXIS, Conv

# Below these, the exchanges cost more than they save.
_LEAST_WEIGHTS, _LEAST_WEIGHTS_PER_VALUE = 2**17, 1.5


@dataclass(frozen=True)
class SplitLayers:
    paths: frozenset[tuple[str, ...]] = frozenset()

    @classmethod
    def choose(
        cls, model: Model, variables: Variables, images: jax.ShapeDtypeStruct, devices: int, modules: Collection[str]
    ) -> Self:
        """Among the layers of `modules` that learn, for whole batches like `images`."""
        learning, paths = flatten_dict(model.partition(variables)[0]["params"]), set()

        def weigh(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            y, layer = call(*args, **kwargs), context.module
            if _is_splittable(context) and args and y.ndim > 1 and layer.features % devices == 0:
                kernel = learning.get((*layer.path, "kernel"))
                least = max(_LEAST_WEIGHTS, _LEAST_WEIGHTS_PER_VALUE * (args[0].size + y.size))
                if kernel is not None and layer.path[0] in modules and kernel.size >= least:
                    paths.add(layer.path)
            return y

        with nn.intercept_methods(weigh):
            jax.eval_shape(lambda *arguments: model.apply(*arguments), variables, images)
        return cls(frozenset(paths))

    def specs(self, tree: Any) -> Any:
        """How each leaf lies on the devices, for any tree that holds parameters or their moments."""

        def spec(path: tuple[Any, ...], leaf: Array) -> PartitionSpec:
            names = tuple(key.key for key in path if isinstance(key, jax.tree_util.DictKey) and key.key != "params")
            split = any(names[start:-1] in self.paths for start in range(len(names)))  # an optimiser adds its own keys
            return PartitionSpec(*[None] * (leaf.ndim - 1), BATCH_AXIS) if split else PartitionSpec()

        return jax.tree.map_with_path(spec, tree)

    def applied(self) -> AbstractContextManager:
        """Within this context, and a `shard_map` by `specs`, a model runs with its layers split."""
        return nn.intercept_methods(self._run)

    def _run(self, call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if not (_is_splittable(context) and layer.path in self.paths):
            return call(*args, **kwargs)
        share = layer.clone(features=layer.features // jax.lax.axis_size(BATCH_AXIS), parent=None)
        args, kwargs = jax.lax.all_gather((args, kwargs), BATCH_AXIS, tiled=True)
        y = share.apply(layer.variables, *args, method=context.method_name, **kwargs)
        return jax.lax.all_to_all(y, BATCH_AXIS, 0, y.ndim - 1, tiled=True)


def _is_splittable(context: Any) -> bool:
    layer = context.module
    dense = type(layer) is nn.Dense or (type(layer) is Conv and layer.groups == 1)
    return dense and context.method_name in ("__call__", "upsampled")
