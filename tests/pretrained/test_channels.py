import jax
import numpy as np
import pytest

from jaxseg.encoders import ENCODERS
from jaxseg.errors import JaxsegError
from jaxseg.pretrained import SOURCES, load_encoder
from jaxseg.pretrained.channels import colour_mix
from jaxseg.pretrained.convert import timm_layout
from jaxseg.pretrained.normalisation import TORCHVISION
from tests.arrays import assert_close


def first_level(name, images):
    variables, normalise = load_encoder(name, channels=images.shape[-1])
    return jax.jit(lambda v, x: next(iter(ENCODERS[name]().apply(v, x).values())))(variables, normalise(images))


@pytest.mark.parametrize(("name", "channels"), [("vgg16", 1), ("resnet18", 1), ("resnet18", 4)])
def test_other_channel_counts_act_as_their_mix_of_colours(name, channels):
    images = np.random.default_rng(0).random((1, 32, 40, channels), np.float32)
    rgb = images.repeat(3, axis=-1) if channels == 1 else (images @ colour_mix(channels).T).astype(np.float32)
    inside = np.s_[:, 2:-2, 2:-2]
    with jax.default_matmul_precision("highest"):
        assert_close(first_level(name, images)[inside], first_level(name, rgb)[inside], 2e-5)


@pytest.mark.parametrize("channels", range(1, 9))
def test_the_mix_keeps_brightness_and_weighs_channels_alike(channels):
    np.testing.assert_allclose(colour_mix(channels).sum(axis=1), 1)
    np.testing.assert_allclose(colour_mix(channels).sum(axis=0), 3 / channels)


@pytest.mark.parametrize("name", SOURCES)
def test_each_source_names_its_encoders_first_layers(name):
    shapes = dict(timm_layout(ENCODERS[name]()).values())
    conv, norm = SOURCES[name].stem
    *_, channels, width = shapes["params", "stage1", conv, "kernel"]
    assert channels == 3
    assert shapes["params", "stage1", norm or conv, "bias"] == (width,)


def test_unscaled_integer_images_are_refused():
    with pytest.raises(JaxsegError, match="not uint8"):
        TORCHVISION(np.zeros((2, 2, 3), np.uint8))
