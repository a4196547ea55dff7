from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxseg.errors import JaxsegError
from jaxseg.ops import Conv, conv2d, depthwise, forms, plain_forms, shifted, upsample, winograd
from jaxseg.ops.conv import matmul
from jaxseg.ops.tiles import Tile
from jaxseg.ops.windows import WindowGeometry
from tests.arrays import assert_close, normal, random_like

X, KERNEL = normal(2, 19, 14, 32), normal(3, 3, 32, 33) / 17


def energy(conv):
    return lambda x, kernel: jnp.sin(conv(x, kernel)).sum()


def gradient(conv):
    return jax.grad(energy(conv), (0, 1))


def plain(x, kernel, stride=1, padding="SAME", groups=1):
    edges = padding if isinstance(padding, str) else [(padding, padding)] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), edges, None, None, layout, groups)


def for_cpu(jitted, x):
    return jitted.trace(x, KERNEL).lower(lowering_platforms=("cpu",)).as_text()


def gradients(form, x, kernel, cotangent, *geometry):
    def both(x, kernel, cotangent):
        return form.input_gradient(cotangent, kernel, *geometry), form.kernel_gradient(x, cotangent, *geometry)

    return jax.jit(both)(x, kernel, cotangent)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(1, 70), st.integers(1, 5), st.integers(1, 5)))
@pytest.mark.parametrize("tile", [Tile(2), Tile(3), Tile(4)], ids=str)
def test_winograd_matches_at_any_shape(tile, shape):
    *pixels, inputs, outputs = shape
    x, kernel, cotangent = normal(*pixels, inputs), normal(3, 3, inputs, outputs), normal(*pixels, outputs)
    y, pull_back = jax.vjp(plain, x, kernel)
    assert_close(jax.jit(winograd.convolve, static_argnums=2)(x, kernel, tile), y)
    assert_close(gradients(winograd, x, kernel, cotangent, tile), pull_back(cotangent))


@settings(max_examples=24, derandomize=True, deadline=None)
@given(
    st.tuples(st.integers(4, 13), st.integers(4, 13)),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.integers(1, 3),
    st.sampled_from(["SAME", "VALID", 0, 1, 3]),
    st.sampled_from([1, 3]),
)
def test_shifted_copies_match_for_any_geometry(image, window, stride, padding, groups):
    geometry = WindowGeometry(image, window, stride, padding, groups)
    x, kernel, cotangent = normal(2, *image, 3), normal(*window, 3 // groups, 3), normal(2, *geometry.output, 3)
    y, pull_back = jax.vjp(lambda x, k: plain(x, k, stride, padding, groups), x, kernel)
    assert_close(jax.jit(forms.convolve, static_argnums=2)(x, kernel, geometry), y)
    assert_close(gradients(depthwise if groups > 1 else shifted, x, kernel, cotangent, geometry), pull_back(cotangent))


def test_strips_that_overhang_the_map_match():
    x = normal(3, 75, 61, 32)
    assert "while" in for_cpu(jax.jit(conv2d), x)
    assert_close(jax.jit(gradient(conv2d))(x, KERNEL), gradient(plain)(x, KERNEL))


def test_wide_layers_match():
    x, kernel = normal(1, 23, 25, 256), normal(3, 3, 256, 257) / 48
    assert_close(jax.jit(gradient(conv2d))(x, kernel), gradient(plain)(x, kernel))


TRANSFORMS = {
    "value": lambda conv: conv,
    "grad": gradient,
    "jvp": lambda conv: lambda x, k: jax.jvp(conv, (x, k), (x**2, k + 1)),
    "forward over reverse": lambda conv: lambda x, k: jax.jvp(gradient(conv), (x, k), (x, k)),
    "reverse over reverse": lambda conv: jax.grad(
        lambda x, k: sum((g**2).mean() for g in gradient(conv)(x, k)), (0, 1)
    ),
    "vmap of images": lambda conv: lambda x, k: jax.vmap(conv, (2, None))(jnp.stack([x, -x], 2), k),
    "vmap of kernels": lambda conv: lambda x, k: jax.vmap(conv, (None, 0))(x, jnp.stack([k, k**2])),
    "per-example gradients": lambda conv: lambda x, k: jax.vmap(gradient(conv), (0, None))(x[:, None], k),
    "remat": lambda conv: gradient(jax.checkpoint(conv)),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms_match_the_plain_form(transform):
    assert_close(jax.jit(transform(conv2d))(X, KERNEL), jax.jit(transform(plain))(X, KERNEL))


def test_it_runs_without_jit():
    assert_close(gradient(conv2d)(X, KERNEL), gradient(plain)(X, KERNEL))
    with jax.disable_jit():
        assert_close(conv2d(X, KERNEL), plain(X, KERNEL))


@pytest.mark.parametrize(
    ("size", "stride", "padding", "groups"),
    [
        (1, 1, "SAME", 1),
        (1, 2, 0, 1),
        (3, 2, 1, 1),
        (3, 1, "VALID", 1),
        (3, 1, 1, 32),
        (5, 2, "SAME", 32),
        (3, 1, 1, 2),
    ],
)
def test_other_settings_match(size, stride, padding, groups):
    kernel = normal(size, size, 32 // groups, 32) / 10
    fast = gradient(lambda x, k: conv2d(x, k, stride=stride, padding=padding, groups=groups))
    slow = gradient(lambda x, k: plain(x, k, stride, padding, groups))
    assert_close(jax.jit(fast)(X, kernel), jax.jit(slow)(X, kernel))


@pytest.mark.parametrize(("channels", "features"), [(1, 16), (3, 8), (16, 16), (40, 2)])
def test_narrow_layers_match(channels, features):
    x, kernel = normal(2, 15, 11, channels), normal(3, 3, channels, features) / 10
    assert_close(jax.jit(gradient(conv2d))(x, kernel), jax.jit(gradient(plain))(x, kernel))


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_dense_product_matches(rows):
    x, kernel = normal(rows, 20), normal(20, 7) / 5
    assert_close(jax.jit(gradient(matmul))(x, kernel), gradient(jnp.matmul)(x, kernel))


def test_bfloat16_loses_only_its_own_rounding():
    y = conv2d(X.astype(jnp.bfloat16), KERNEL.astype(jnp.bfloat16))
    assert y.dtype == jnp.bfloat16
    assert_close(y.astype(jnp.float32), plain(X, KERNEL), 1e-2)


@pytest.mark.parametrize(("size", "stride", "groups"), [(3, 1, 1), (1, 1, 1), (3, 2, 1), (3, 2, 32)])
def test_a_sharded_batch_is_never_gathered(size, stride, groups):
    mesh = jax.make_mesh((2,), ("batch",), (AxisType.Auto,), devices=jax.devices("cpu"))
    x = jax.device_put(normal(2, 70, 40, 32), NamedSharding(mesh, P("batch")))
    kernel, options = KERNEL[:size, :size, ::groups, :32], {"stride": stride, "groups": groups}
    compiled = jax.jit(gradient(partial(conv2d, **options))).lower(x, kernel).compile()
    assert "all-gather" not in compiled.as_text()
    assert_close(compiled(x, kernel), gradient(partial(plain, **options))(np.asarray(x), kernel))


def test_explicit_sharding_and_shard_map():
    mesh = jax.make_mesh((2,), ("batch",), (AxisType.Explicit,), devices=jax.devices("cpu"))
    x = jax.device_put(normal(2, 70, 40, 32), NamedSharding(mesh, P("batch")))
    mapped = jax.shard_map(conv2d, mesh=mesh, in_specs=(P("batch"), P()), out_specs=P("batch"))
    expected = gradient(plain)(np.asarray(x), KERNEL)
    with jax.set_mesh(mesh):
        assert_close(jax.jit(conv2d)(x, KERNEL), plain(np.asarray(x), KERNEL))
        assert_close(jax.jit(gradient(mapped))(x, KERNEL), expected)


def test_accelerators_and_exporters_get_the_native_convolution():
    for_gpu = jax.export.export(jax.jit(gradient(conv2d)), platforms=["cuda"])(X, KERNEL).mlir_module()
    assert for_gpu.count("stablehlo.convolution") == 3
    assert "dot_general" not in for_gpu
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, h, w, 32"), jnp.float32)
    assert_close(jax.export.export(jax.jit(conv2d))(any_size, KERNEL).call(X, KERNEL), conv2d(X, KERNEL))
    jitted = jax.jit(conv2d)
    assert "dot_general" in for_cpu(jitted, X)
    with plain_forms():
        assert "dot_general" not in for_cpu(jitted, X)


def test_the_layer_loads_flax_parameters():
    theirs = nn.Conv(33, (3, 3), bias_init=nn.initializers.ones)
    variables = theirs.init(jax.random.key(0), X)
    assert_close(Conv(33).apply(variables, X), theirs.apply(variables, X))


@pytest.mark.parametrize(("size", "skip"), [(3, normal(2, 6, 10, 4)), (3, None), (2, None)])
def test_a_layer_on_an_upsampled_map_matches(size, skip):
    layer, x = Conv(5, size), normal(2, 3, 5, 6)

    def plain_layer(variables, x):
        return layer.apply(variables, upsample(x) if skip is None else jnp.concatenate([skip, upsample(x)], -1))

    variables = random_like(jax.eval_shape(partial(layer.init, method="upsampled"), jax.random.key(0), x, skip))
    fast = partial(layer.apply, skip=skip, method="upsampled")
    assert_close(jax.jit(fast)(variables, x), plain_layer(variables, x))
    assert_close(jax.jit(gradient(fast))(variables, x), jax.jit(gradient(plain_layer))(variables, x))


def test_a_wrong_shape_is_explained():
    with pytest.raises(JaxsegError, match=r"not \(2, 19, 14, 32\) and \(3, 3, 4, 4\)"):
        conv2d(X, normal(3, 3, 4, 4))
