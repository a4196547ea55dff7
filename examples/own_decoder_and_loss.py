"""Your own decoder, loss and optimiser on arrays, with jaxseg's planning, augmentation, scores and report."""

import tempfile

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxseg


class Hypercolumn(nn.Module):
    """The two finest levels of the encoder, brought to full size and mixed pixel by pixel."""

    outputs: int
    dtype: jax.typing.DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: dict[int, jax.Array], *, train: bool = False) -> jax.Array:
        mixed = 0
        for stride in sorted(features)[:2]:
            level = nn.Dense(16, dtype=self.dtype, name=f"stride{stride}")(features[stride])
            mixed += level.repeat(stride, 1).repeat(stride, 2)
        mixed = nn.Dropout(0.1, deterministic=not train)(nn.relu(mixed))
        return nn.Dense(self.outputs, dtype=self.dtype, name="head")(mixed)


def focal_loss(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """Logits (N, H, W, 1) and classes (N, H, W) -> a loss for each sample."""
    return optax.sigmoid_focal_loss(logits[..., 0], targets).mean((1, 2))


# Synthetic scans: a bright disc in noise.
rng = np.random.default_rng(0)
rows, columns = np.mgrid[:32, :32]
masks = np.array([np.hypot(rows - y, columns - x) < 7 for y, x in rng.uniform(8, 24, (20, 2))])
images = 100 * masks + rng.normal(100, 20, masks.shape)

jaxseg.register_decoder("hypercolumn", Hypercolumn)
with tempfile.TemporaryDirectory() as folder:
    run = jaxseg.train(
        data=jaxseg.Arrays(images, masks, patients=range(20)),
        decoder="hypercolumn",
        loss=focal_loss,
        optimizer=optax.adamw(1e-2),
        weights="none",
        size=32,
        steps=50,
        out=folder,
    )
    dice = run.metrics["test"]["dice"]
print(f"Dice on synthetic discs: {dice:.2f}")
