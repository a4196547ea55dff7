import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

from jaxseg.ops import BatchNorm
from tests.arrays import assert_close, normal


@pytest.mark.parametrize("train", [True, False])
def test_it_matches_flax_in_output_statistics_and_gradients(train):
    x, shift = 3 * normal(2, 5, 4, 3) + 1, normal(3, seed=4)
    variables = {
        "params": {"scale": normal(3), "bias": normal(3, seed=1)},
        "batch_stats": {"mean": normal(3, seed=2), "var": normal(3, seed=3) ** 2},
    }

    def results(layer, x, **mode):
        def loss(params, x):
            y, changed = layer.apply(variables | {"params": params}, x, mutable="batch_stats", **mode)
            return jnp.sin(y).sum(), (y, changed)

        return jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables["params"], x)

    expected = results(nn.BatchNorm(not train, momentum=0.9), x)
    assert_close(results(BatchNorm(), x, train=train), expected)
    assert_close(results(BatchNorm(), x - shift[None, None, None], train=train, shift=shift), expected)
