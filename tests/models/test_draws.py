import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxseg.models.draws import evaluate


def evaluated(function):
    program = jax.make_jaxpr(function)(jax.random.key(3))
    return evaluate(program.jaxpr, program.consts, jax.random.key(3))


def test_the_values_are_those_of_jax():
    def draw(key):
        return [
            nn.initializers.he_normal()(jax.random.fold_in(key, 1), (300, 250)),
            nn.initializers.glorot_uniform()(key, (3, 4, 5)),
            nn.initializers.normal(0.01)(key, (7, 2)),
            nn.initializers.constant(0.1)(key, (5,)),
            jax.random.uniform(key, (2, 3), minval=np.arange(3.0), maxval=4),
            nn.relu(jax.random.normal(key, (4,), jnp.bfloat16)).astype(np.float32),
        ]

    for fast, plain in zip(evaluated(draw), draw(jax.random.key(3)), strict=True):
        np.testing.assert_allclose(fast, plain, rtol=1e-6, strict=True)


def test_a_new_shape_compiles_nothing(caplog):
    def layer(*shape):
        return lambda key: [nn.initializers.he_normal()(key, shape), jnp.zeros(shape[-1])]

    evaluated(layer(3, 3, 4, 5))
    with jax.log_compiles():
        evaluated(layer(3, 3, 3, 7, 11))
    assert "Compiling" not in caplog.text
