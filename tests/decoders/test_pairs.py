"""Every encoder under every decoder."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import pytest

from jaxseg.decoders import DECODERS, UNetDecoder
from jaxseg.encoders import ENCODERS, MCO, Encoder, Plain
from jaxseg.errors import JaxsegError
from jaxseg.models import Segmenter

KEY, IMAGES = jax.random.key(0), jax.ShapeDtypeStruct((2, 64, 96, 3), jnp.float32)
EVERY_ENCODER = {**ENCODERS, "mco": MCO, "plain": partial(Plain, (4, 8, 16), 2)}
EVERY_DECODER = {**DECODERS, "original": partial(UNetDecoder, norm=False, original=True)}


class Strided(Encoder):
    strides: tuple[int, ...] = ()

    def stage(self, stage, x):
        before, now = (1, *self.strides)[stage.number - 1 : stage.number + 1]
        return stage.conv("conv", x, 4, stride=now // before)


@cache
def pyramid(name):
    return jax.eval_shape(EVERY_ENCODER[name](dtype=jnp.bfloat16).init_with_output, KEY, IMAGES)[0]


def segment(strides, decoder):
    model = Segmenter(Strided(strides), EVERY_DECODER[decoder](outputs=1))
    return jax.eval_shape(model.init_with_output, KEY, jax.ShapeDtypeStruct((2, 45, 70, 1), jnp.float32))[0]


@pytest.mark.parametrize("decoder", EVERY_DECODER)
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_every_decoder_takes_every_encoders_pyramid(encoder, decoder):
    module = EVERY_DECODER[decoder](outputs=4, dtype=jnp.bfloat16)
    logits, _ = jax.eval_shape(partial(module.init_with_output, train=True), KEY, pyramid(encoder))
    assert (logits.shape, logits.dtype) == ((2, 64, 96, 4), jnp.bfloat16)


@pytest.mark.parametrize("decoder", EVERY_DECODER)
@pytest.mark.parametrize("strides", [(1, 2), (4, 8, 16), (1, 4, 32), (8,)], ids=str)
def test_any_level_may_be_missing(strides, decoder):
    assert segment(strides, decoder).shape == (2, 45, 70, 1)


@pytest.mark.parametrize(("strides", "decoder"), [((1,), "light"), ((16, 32), "lateral")])
def test_a_decoder_says_what_it_cannot_take(strides, decoder):
    with pytest.raises(JaxsegError, match=f"The {decoder} decoder .* Use unet"):
        segment(strides, decoder)
