"""XLA may stop heeding a hint or an option in any release, and no result would show it. Its compiled programs do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxseg.ops import conv2d
from jaxseg.ops.conv import matmul
from jaxseg.ops.xla_hints import stored
from jaxseg.runtime import xla
from tests.arrays import normal

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="The hints and options are for a CPU.")


def program(function, *arrays, **options):
    return xla.compiled(function, **options).lower(*arrays).compile()


def descend(layer):
    """A step of gradient descent through several layers."""

    def loss(kernels, x):
        for kernel in kernels:
            x = jnp.tanh(layer(x, kernel))
        return x.sum()

    return lambda kernels, x: jax.tree.map(jnp.subtract, kernels, jax.grad(loss)(kernels, x))


@pytest.fixture
def options(monkeypatch):
    """The table of options, for a test to change."""
    monkeypatch.setattr(xla, "_CPU_OPTIONS", dict(xla._CPU_OPTIONS))
    xla.cpu_options.cache_clear()
    yield xla._CPU_OPTIONS
    xla.cpu_options.cache_clear()


@pytest.mark.parametrize(("hint", "times"), [(stored, 1), (lambda x: x, 2)], ids=["stored", "unhinted"])
def test_what_is_stored_is_computed_once(hint, times):
    def two_uses(x):
        squares = hint(x * x)
        return squares[1:], -squares[:, 1:]

    assert program(two_uses, normal(64, 64)).as_text().count(" multiply(") == times


def test_xla_knows_every_option(options):
    assert xla.cpu_options() == options


def test_an_option_that_has_gone_is_left_out(options):
    known = dict(options)
    options["xla_cpu_gone"] = True
    assert xla.compiled(jnp.negative)(np.float32(1)) == -1
    assert xla.cpu_options() == known


def test_weights_are_updated_without_being_copied():
    step = program(descend(matmul), [normal(64, 64)] * 4, normal(2, 64), donate_argnums=0)
    assert " copy(" not in step.as_text()


def test_results_are_used_before_others_are_made(options):
    def scratch_bytes():
        step = program(descend(conv2d), [normal(3, 3, 16, 16)] * 6, normal(2, 16, 16, 16), donate_argnums=0)
        return step.memory_analysis().temp_size_in_bytes

    ours = scratch_bytes()
    del options["xla_cpu_scheduler_type"]
    xla.cpu_options.cache_clear()
    assert ours < 0.75 * scratch_bytes()
