import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

from jaxseg import create_model
from jaxseg.errors import JaxsegError
from jaxseg.exporters.onnx_model import to_onnx
from jaxseg.models.fusion import resize
from jaxseg.ops import avg_pool, conv2d, max_pool, upsample
from tests.arrays import assert_close, normal, quickly, random_like
from tests.miniatures import miniatures

KERNEL = np.random.default_rng(0).normal(size=(3, 3, 4, 4)).astype(np.float32)
FUNCTIONS = {
    "convolutions": lambda k, x: conv2d(conv2d(conv2d(x, k), k[:2, :2], stride=2), k[:, :, :1], padding=2, groups=4),
    "resampling": lambda k, x: upsample(avg_pool(x) + max_pool(x) * max_pool(-x, 3, 2, 1)),
    "resizing": lambda k, x: resize(x, 5) @ k[0, 0],
    "padding": lambda k, x: jnp.pad(jnp.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)], "edge"), [(0, 0), *[(2, 1)] * 3]),
    "activations": lambda k, x: jax.nn.softmax(jax.nn.relu(x) + jax.nn.silu(x) + jax.nn.gelu(x) + jax.nn.leaky_relu(x)),
    "statistics": lambda k, x: (x - x.min(1, keepdims=True)) * jax.lax.rsqrt(x.var((1, 2), keepdims=True)) + (x > 0),
    "flips": lambda k, x: jnp.stack([jnp.flip(conv2d(jnp.flip(x, a), k), a) for a in (1, (1, 2))]).mean(0),
    "flips in one batch": lambda k, x: sum(jnp.split(conv2d(jnp.concatenate([x, x[:, ::-1]]), k), 2)),
    "shuffling": lambda k, x: x.reshape(-1, 8, 6, 2, 2).transpose(0, 1, 3, 2, 4).reshape(len(x), 16, 12)[:, 1::2, 3],
    "filling": lambda k, x: jnp.concatenate([jnp.ones_like(x), jnp.tile(x, 2), max_pool(x, 1, 1)], -1),
    "unstacking": lambda k, x: jnp.subtract(*jnp.stack([x, x * x])),
}
MODELS = {**miniatures(), "the default": create_model("unet_light")}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_onnxruntime_agrees_with_jax_at_any_batch_size(function):
    model = to_onnx(function, KERNEL, (8, 6, 4), "result")
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    images = np.random.default_rng(1).normal(size=(3, 8, 6, 4)).astype(np.float32)
    expected = np.asarray(jax.jit(function)(KERNEL, images))
    for count in (1, 3):
        (found,) = session.run(["result"], {"images": images[:count]})
        np.testing.assert_allclose(found, expected[:count], atol=1e-5 * abs(expected).max(), strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_network_computes_the_same_in_onnxruntime(name):
    network, images = MODELS[name], normal(2, 16, 16, 3)
    variables = random_like(jax.eval_shape(network.init, jax.random.key(0), images))
    model = to_onnx(network.apply, variables, images.shape[1:], "logits")
    onnx.checker.check_model(model, full_check=True)
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"images": images})
    expected = np.asarray(quickly(network.apply)(variables, images))
    assert_close(found, expected, 1e-5)
    assert_close(found[1] - found[0], expected[1] - expected[0], 1e-3)  # the part that depends on the image


def test_weights_that_are_used_twice_are_stored_once():
    model = to_onnx(FUNCTIONS["flips"], KERNEL, (8, 6, 4), "result")
    assert [len(tensor.dims) for tensor in model.graph.initializer].count(4) == 1


@pytest.mark.parametrize(
    ("function", "primitive"),
    [(jnp.sort, "sort"), (lambda x: jax.lax.pad(x, 0.0, [(0, 0, 0), (0, 0, 1)]), "pad")],
)
def test_what_has_no_onnx_form_is_named(function, primitive):
    with pytest.raises(JaxsegError, match=f"{primitive}.*stablehlo"):
        to_onnx(lambda _, x: function(x), (), (4,), "result")
