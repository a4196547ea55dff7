import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxseg.ops import avg_pool, max_pool, upsample
from tests.arrays import assert_close, normal

PAIRS = {
    "max 2x2": (max_pool, lambda x: nn.max_pool(x, (2, 2), (2, 2))),
    "max 3x3": (lambda x: max_pool(x, 3, 2, 1), lambda x: nn.max_pool(x, (3, 3), (2, 2), [(1, 1)] * 2)),
    "mean": (avg_pool, lambda x: nn.avg_pool(x, (2, 2), (2, 2))),
    "upsample": (upsample, lambda x: x.repeat(2, 1).repeat(2, 2)),
}


@pytest.mark.parametrize(("fast", "plain"), PAIRS.values(), ids=PAIRS)
@pytest.mark.parametrize("shape", [(2, 8, 6, 3), (1, 7, 9, 2)])
def test_values_and_gradients_match_even_with_ties(fast, plain, shape):
    x = np.round(normal(*shape))

    def both(f):
        return jax.jit(lambda x: (f(x), jax.grad(lambda x: jnp.sin(f(x)).sum())(x)))(x)

    assert_close(both(fast), both(plain))
