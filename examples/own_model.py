"""A pretrained encoder's features inside your own model and training loop."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxseg.encoders import ENCODERS
from jaxseg.pretrained import load_encoder

pretrained = load_encoder("resnet18")


class Brightness(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        levels = ENCODERS["resnet18"](frozen=5, name="encoder")(pretrained.normalisation(images))
        return nn.Dense(1, name="head")(levels[4].mean((1, 2)))[:, 0]


images = jax.random.uniform(jax.random.key(0), (8, 32, 32, 3)) * jnp.linspace(0.1, 1, 8)[:, None, None, None]
targets = images.mean((1, 2, 3))
head, optimiser = {"kernel": jnp.zeros((64, 1)), "bias": jnp.zeros(1)}, optax.adam(1e-3)


@jax.jit
def step(head, state, encoder):
    def loss(head):
        variables = {
            "params": {"encoder": encoder["params"], "head": head},
            "batch_stats": {"encoder": encoder["batch_stats"]},
        }
        return jnp.mean((Brightness().apply(variables, images) - targets) ** 2)

    value, gradients = jax.value_and_grad(loss)(head)
    updates, state = optimiser.update(gradients, state)
    return optax.apply_updates(head, updates), state, value


state, losses = optimiser.init(head), []
for _ in range(50):
    head, state, loss = step(head, state, pretrained.variables)
    losses.append(float(loss))
print(f"loss {losses[0]:.4f} -> {losses[-1]:.4f}")
