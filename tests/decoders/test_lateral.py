import jax
import jax.numpy as jnp
import pytest
from jax.flatten_util import ravel_pytree

from jaxseg.decoders import LateralDecoder
from jaxseg.ops import plain_forms
from tests.arrays import assert_close, normal, random_like


@pytest.mark.parametrize(("outputs", "strides"), [(1, (1, 2, 4, 8)), (3, (2, 8))])
def test_the_folded_decoder_is_the_plain_one(outputs, strides):
    features = {stride: normal(2, 16 // stride, 24 // stride, 32) for stride in strides}
    folded, plain = LateralDecoder(outputs), LateralDecoder(outputs, fold=False)
    shapes = jax.eval_shape(plain.init, jax.random.key(0), features)
    assert shapes == jax.eval_shape(folded.init, jax.random.key(0), features)
    variables = random_like(shapes)

    def results(decoder):
        def loss(params):
            logits, changed = decoder.apply(variables | {"params": params}, features, train=True, mutable=True)
            return jnp.sin(logits).mean(), (logits, changed["batch_stats"])

        gradients, others = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
        # A bias before batch norm has no gradient, so each layer is judged as a whole.
        return {name: ravel_pytree(layer)[0] for name, layer in gradients.items()}, others

    with plain_forms():
        expected = results(plain)
    assert_close(results(folded), expected, 3e-4)
