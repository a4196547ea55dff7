"""Models under JAX's transforms, with values."""

import jax
import jax.numpy as jnp
import pytest
from jax.flatten_util import ravel_pytree

from jaxseg.decoders import DECODERS
from jaxseg.encoders import ENCODERS
from jaxseg.ops import plain_forms
from tests.arrays import assert_close, normal, quickly, random_like
from tests.miniatures import miniatures

BATCHES = normal(2, 3, 16, 16, 3)


def curvature(model, variables, batches):
    """For each batch, the logits, the gradient and its derivative along the batch: vmap of jvp of grad."""

    def gradient(images):
        def loss(params):
            logits, _ = model.apply(variables | {"params": params}, images, train=True, mutable="batch_stats")
            return jnp.sin(logits).mean(), logits

        gradients, logits = jax.grad(loss, has_aux=True)(variables["params"])
        return logits, ravel_pytree(gradients)[0]

    (logits, first), (_, second) = jax.vmap(lambda images: jax.jvp(gradient, (images,), (images**2,)))(batches)
    return logits, first, second


def test_the_miniatures_hold_every_kind_of_encoder_and_decoder():
    encoders = [encoder for model in miniatures().values() for encoder in model.encoders.values()]
    assert all(any(isinstance(one, type(make())) for one in encoders) for make in ENCODERS.values())
    assert set(DECODERS.values()) <= {type(getattr(model, "decoder", None)) for model in miniatures().values()}


@pytest.mark.parametrize("name", miniatures())
def test_second_derivatives_and_bfloat16_agree_with_the_plain_forms(name):
    model, halved = miniatures()[name], miniatures(jnp.bfloat16)[name]
    variables = random_like(jax.eval_shape(model.init, jax.random.key(0), BATCHES[0]))
    with plain_forms():
        expected = quickly(lambda *given: curvature(model, *given))(variables, BATCHES)
    assert all(values.std() > 0 for values in expected)
    with jax.numpy_rank_promotion("raise"):
        assert_close(quickly(lambda *given: curvature(model, *given))(variables, BATCHES), expected, 1e-3)
        logits, _ = quickly(lambda *given: halved.apply(*given, train=True, mutable=True))(variables, BATCHES[0])
        shapes = jax.eval_shape(lambda *given: curvature(halved, *given), variables, BATCHES)
    assert_close(logits, expected[0][0], 0.05)
    assert {leaf.dtype.name for leaf in shapes} == {"float32"}
