"""Seeded arrays, and comparison relative to the largest value."""

import jax
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def quickly(function, **options):
    """`jax.jit` for a function that runs once on little data: unoptimised machine code compiles in half the time."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0}, **options)


def assert_close(actual, expected, tolerance=1e-4):
    def compare(a, e):
        assert a.shape == e.shape
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * np.abs(np.asarray(e)).max())

    jax.tree.map(compare, actual, expected)


def random_like(shapes):
    """Variables that keep activations near 1, made without compiling anything."""

    def draw(path, leaf):
        values = normal(*leaf.shape, seed=len(jax.tree_util.keystr(path)))
        return values / np.float32(np.sqrt(np.prod(leaf.shape[:-1]))) if leaf.ndim > 1 else 0.5 + abs(values) / 4

    return jax.tree_util.tree_map_with_path(draw, shapes)
