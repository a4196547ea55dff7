"""A jaxseg model in a Flax NNX training loop."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

import jaxseg
from jaxseg.training.losses import cross_entropy

images = jax.random.uniform(jax.random.key(0), (2, 16, 16, 1))
masks = (images[..., 0] > 0.5).astype(jnp.uint8)

model = nnx.bridge.ToNNX(jaxseg.create_model("unet_1x4"), rngs=nnx.Rngs(0)).lazy_init(images)
optimiser = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)


@nnx.jit
def step(model, optimiser):
    loss, gradients = nnx.value_and_grad(lambda model: cross_entropy(model(images, train=True), masks).mean())(model)
    optimiser.update(model, gradients)
    return loss


losses = [float(step(model, optimiser)) for _ in range(40)]
print(f"loss {losses[0]:.4f} -> {losses[-1]:.4f}")
