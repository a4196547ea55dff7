from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

from jaxseg.ops import Conv, conv3d, direct, shifted, winograd
from jaxseg.ops.tiles import Tile
from jaxseg.ops.windows import WindowGeometry
from tests.arrays import assert_close, normal
from tests.ops.test_conv import TRANSFORMS, gradient, gradients

X, KERNEL = normal(1, 9, 7, 10, 16), normal(3, 3, 3, 16, 17) / 21
ROUNDING = 3e-4


def plain(x, kernel, stride=(1, 1, 1), padding="SAME", groups=1):
    return jax.lax.conv_general_dilated(x, kernel, stride, padding, None, None, ("NDHWC", "DHWIO", "NDHWC"), groups)


@pytest.mark.parametrize(("side", "shape"), [(2, (2, 5, 1, 6)), (3, (1, 7, 8, 2)), (4, (2, 37, 21, 18))])
def test_winograd_matches(side, shape):
    x, kernel, cotangent = normal(*shape, 3), normal(3, 3, 3, 3, 2), normal(*shape, 2)
    y, pull_back = jax.vjp(plain, x, kernel)
    assert_close(jax.jit(winograd.convolve, static_argnums=2)(x, kernel, Tile(side)), y, ROUNDING)
    assert_close(gradients(winograd, x, kernel, cotangent, Tile(side)), pull_back(cotangent), ROUNDING)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms_match_the_plain_form(transform):
    assert_close(jax.jit(transform(conv3d))(X, KERNEL), jax.jit(transform(plain))(X, KERNEL), ROUNDING)


@pytest.mark.parametrize(
    ("window", "stride", "padding", "channels", "groups"),
    [
        ((3, 3, 3), (2, 2, 2), "SAME", 16, 1),
        ((1, 3, 3), (1, 1, 1), "SAME", 16, 1),
        ((3, 3, 3), (1, 2, 2), ((1, 1), (0, 2), (1, 0)), 8, 1),
        ((3, 3, 3), (1, 1, 1), "VALID", 16, 1),
        ((1, 1, 1), (1, 1, 1), "SAME", 16, 1),
        ((3, 3, 3), (1, 1, 1), "SAME", 2, 1),
        ((2, 3, 1), (2, 1, 3), "SAME", 16, 16),
    ],
)
def test_kernels_and_strides_for_each_axis_match(window, stride, padding, channels, groups):
    x, kernel = X[..., :channels], normal(*window, channels // groups, 16) / 20
    fast, slow = (partial(conv, stride=stride, padding=padding, groups=groups) for conv in (conv3d, plain))
    assert_close(jax.jit(gradient(fast))(x, kernel), jax.jit(gradient(slow))(x, kernel), ROUNDING)


def test_accelerators_get_the_native_convolution():
    for_gpu = jax.export.export(jax.jit(gradient(conv3d)), platforms=["cuda"])(X, KERNEL).mlir_module()
    assert for_gpu.count("stablehlo.convolution") == 3 and "dot_general" not in for_gpu


def test_the_layer_loads_flax_parameters():
    theirs = nn.Conv(5, (1, 3, 3), bias_init=nn.initializers.ones)
    variables = theirs.init(jax.random.key(0), jnp.ones_like(X))
    assert_close(Conv(5, (1, 3, 3)).apply(variables, X), theirs.apply(variables, X), ROUNDING)


@pytest.mark.parametrize(
    ("image", "window", "stride", "padding", "channels"),
    [
        ((12, 7, 6), (3, 3, 3), 2, "SAME", 8),
        ((9, 5, 6), (1, 3, 2), (3, 1, 2), "VALID", 9),
        ((16, 9), (3, 3), 2, 1, 8),
        ((11, 8), (7, 7), 2, 3, 3),
        ((10, 6), (2, 3), (3, 1), ((0, 2), (1, 0)), 8),
    ],
)
def test_shifted_copies_match_in_strips(image, window, stride, padding, channels, monkeypatch):
    monkeypatch.setattr(shifted, "_MOST_COPIED", 0)
    monkeypatch.setattr(shifted, "_STRIP_PIXELS", 16)
    geometry = WindowGeometry(image, window, stride, padding)
    x, kernel, cotangent = normal(2, *image, channels), normal(*window, channels, 5), normal(2, *geometry.output, 5)
    y, pull_back = jax.vjp(partial(direct.convolve, geometry=geometry), x, kernel)
    assert "scan" in str(jax.make_jaxpr(shifted.input_gradient, 2)(cotangent, kernel, geometry))
    assert_close(jax.jit(shifted.convolve, static_argnums=2)(x, kernel, geometry), y)
    assert_close(gradients(shifted, x, kernel, cotangent, geometry), pull_back(cotangent))
