import jax
import numpy as np
import optax
import pytest

from jaxseg.training.muon import muon, orthogonal


@pytest.mark.parametrize("shape", [(3, 3, 3, 16, 32), (1, 1, 8, 24), (64, 64)])
@pytest.mark.parametrize("rank", [0, 2, None])
def test_it_matches_the_plain_iteration_whatever_the_rank(shape, rank):
    rng, rows = np.random.default_rng(0), np.prod(shape[:-1])
    matrix = 1e-4 * rng.normal(size=(rows, 99))[:, :rank] @ rng.normal(size=(99, shape[-1]))[:rank]
    plain = matrix / (np.linalg.norm(matrix) + 1e-30)
    for _ in range(5):
        gram = plain.T @ plain
        plain = 3.4445 * plain + plain @ (-4.775 * gram + 2.0315 * gram @ gram)
    found = jax.jit(orthogonal)(matrix.reshape(shape).astype(np.float32))
    np.testing.assert_allclose(found.reshape(plain.shape), plain * max(plain.shape) ** 0.5, atol=0.02)


def test_adam_keeps_all_but_the_hidden_kernels():
    shapes = {"stem": (3, 3, 1, 8), "hidden": (3, 3, 8, 8), "head": (1, 1, 8, 8)}
    params = {name: {"kernel": np.ones(shape), "bias": np.ones(8)} for name, shape in shapes.items()}
    optimiser = muon(optax.sgd(7), 1, 0.9)
    updates = optimiser.update(params, optimiser.init(params), params)[0]
    others = [(name, part) for name, own in updates.items() for part, update in own.items() if (update != -7).any()]
    assert others == [("hidden", "kernel")]
