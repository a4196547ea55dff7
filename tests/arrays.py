"""Seeded arrays, and comparison relative to the largest value."""

import jax
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    def compare(a, e):
        assert a.shape == e.shape
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * np.abs(np.asarray(e)).max())

    jax.tree.map(compare, actual, expected)
