from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxseg.encoders import ENCODERS, MCO, VGG, Encoder, Plain, ResNet
from jaxseg.errors import JaxsegError
from tests.arrays import quickly

KEY = jax.random.key(0, impl="rbg")  # its samplers compile much sooner than the default's
EVERY = {**ENCODERS, "mco": MCO, "plain": partial(Plain, (4, 8, 16), 2)}


class Custom(Encoder):
    strides = (2, 4, 8)

    def stage(self, stage, x):
        return jnp.tanh(stage.norm("norm", self.halve(x)))

    def halve(self, x):
        return nn.Conv(4, (2, 2), strides=2, use_bias=False, name="conv")(x)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("name", EVERY)
def test_pyramid_in_bfloat16_with_float32_variables(name):
    encoder = EVERY[name](dtype=jnp.bfloat16)
    with jax.numpy_rank_promotion("raise"):
        run = partial(encoder.init_with_output, train=True)
        levels, variables = jax.eval_shape(run, KEY, noise(2, 64, 96, 5))
    assert tuple(levels) == encoder.strides
    for stride, level in levels.items():
        assert (level.shape[:3], level.dtype) == ((2, 64 // stride, 96 // stride), jnp.bfloat16)
    assert list(variables["params"]) == [f"stage{index + 1}" for index in range(len(levels))]
    for (_, _, layer, _), value in flatten_dict(variables).items():
        assert layer.islower(), "Flax made this name up"
        assert value.dtype == jnp.float32


def test_frozen_stages_get_no_gradient_and_keep_their_statistics():
    encoder, images = Custom(frozen=2), noise(2, 16, 16, 1)
    variables = quickly(encoder.init)(KEY, images)

    def loss(params):
        levels, state = encoder.apply(variables | {"params": params}, images, train=True, mutable="batch_stats")
        return sum(jnp.square(level).sum() for level in levels.values()), state["batch_stats"]

    gradients, statistics = quickly(jax.grad(loss, has_aux=True))(variables["params"])
    assert [bool(stage["conv"]["kernel"].any()) for stage in gradients.values()] == [False, False, True]
    assert [bool(stage["norm"]["mean"].any()) for stage in statistics.values()] == [False, False, True]


def test_dropout_draws_from_its_key_only_in_stages_that_learn():
    class Dropping(Encoder):
        strides = (1, 2)

        def stage(self, stage, x):
            return nn.Dropout(0.5, deterministic=not stage.train)(x[:, :: stage.number, :: stage.number])

    encoder, images = Dropping(frozen=1), np.ones((1, 8, 8, 1), np.float32)
    frozen, learning = encoder.apply({}, images, train=True, rngs={"dropout": KEY}).values()
    assert frozen.all() and set(learning.ravel().tolist()) == {0, 2}
    assert encoder.apply({}, images)[2].all()


def test_vmap_over_images_equals_one_batch():
    encoder, images = MCO((4, 8)), noise(3, 1, 8, 12, 2)
    apply = partial(encoder.apply, quickly(encoder.init)(KEY, images[0]))
    mapped = jax.tree.map(lambda level: level[:, 0], quickly(jax.vmap(apply))(images))
    chex.assert_trees_all_close(mapped, quickly(apply)(images[:, 0]), atol=1e-5)


@pytest.mark.parametrize("encoder", [MCO(), VGG((32,) * 5, (2, 2, 4, 4, 4))], ids=["mco", "narrow vgg19"])
def test_random_weights_without_normalisation_neither_fade_nor_blow_up(encoder):
    images = noise(2, 4, 4, 3).repeat(12, axis=1).repeat(12, axis=2)
    levels, _ = quickly(encoder.init_with_output)(KEY, images)
    for level in map(np.asarray, levels.values()):
        assert 0.2 < np.sqrt(np.square(level).mean()) < 5


@pytest.mark.parametrize(
    ("encoder", "shape", "message"),
    [
        (VGG(), (32, 32, 3), r"VGG takes \(batch, height, width, channels\), not \(32, 32, 3\)"),
        (ResNet(), (1, 64, 31, 3), "ResNet needs at least 32x32 pixels, not 64x31"),
        (MCO(frozen=5), (1, 32, 32, 3), "MCO has 4 stages"),
    ],
)
def test_misuse_is_explained(encoder, shape, message):
    with pytest.raises(JaxsegError, match=message):
        encoder.init(KEY, noise(*shape))
