"""Batch normalisation whose statistics span a batch that is split over devices."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

BATCH_AXIS = "batch"


def batch_axes() -> tuple[str, ...]:
    """BATCH_AXIS inside a `shard_map` over it, and otherwise no axis."""
    return (BATCH_AXIS,) if BATCH_AXIS in jax.sharding.get_abstract_mesh().manual_axes else ()


class BatchNorm(nn.Module):
    """`flax.linen.BatchNorm` with the same variables, as one multiply-add, which halves the passes over `x`.

    Attributes:
        scale: where the learnt scale starts.
    """

    epsilon: float = 1e-5
    momentum: float = 0.9
    scale: float = 1.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False, shift: Array | float = 0.0) -> Array:
        """Normalise `x + shift`. A layer's bias, given as `shift`, costs no pass over `x`."""
        shape, pixels = x.shape[-1:], tuple(range(x.ndim - 1))
        scale = self.param("scale", nn.initializers.constant(self.scale), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)
        x, mean, var = x.astype(jnp.float32), running_mean.value - shift, running_var.value
        if train:
            mean, square = jax.lax.pmean((x.mean(pixels), (x * x).mean(pixels)), batch_axes())
            var = jnp.maximum(square - mean * mean, 0)
            if not self.is_initializing():
                for running, value in ((running_mean, mean + shift), (running_var, var)):
                    running.value = self.momentum * running.value + (1 - self.momentum) * value
        gain = scale * jax.lax.rsqrt(var + self.epsilon)
        return (x * jnp.expand_dims(gain, pixels) + jnp.expand_dims(bias - mean * gain, pixels)).astype(self.dtype)
