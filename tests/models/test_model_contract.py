"""What every named model promises."""

import hashlib
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from flax.traverse_util import flatten_dict

import jaxseg
from jaxseg.model_counts import stored_counts
from jaxseg.models import model_spec
from jaxseg.models.catalogue import catalogue
from jaxseg.models.spec import count
from tests.arrays import assert_close, normal

# Stored models depend on these names and shapes. A change here needs a new format version and a migration.
LAYOUTS = json.loads(Path(__file__).with_name("layouts.json").read_text())
PUBLISHED = {
    "unet_vgg16": 17_040_001,
    "unet_1x4": 980_097,
    "unet_1x5": 3_929_985,
    "unet_2x4": 1_962_337,
    "unet_2x5": 7_862_113,
    "unet_original": 31_031_685,
}


def layout(shapes):
    listed = sorted((name, leaf.shape, str(leaf.dtype)) for name, leaf in flatten_dict(shapes, sep="/").items())
    return hashlib.sha256(repr(listed).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", catalogue())
def test_every_model_keeps_its_layout_and_gives_float32_logits_in_bfloat16(name):
    spec = model_spec(name)
    model, size, task = spec.build(jnp.bfloat16), spec.size, spec.task
    sides = (11, 45, 70)[-spec.axes :] if task == "segmentation" else (size, size)
    images = jax.ShapeDtypeStruct((2, *sides, spec.channels), jnp.float32)
    with jax.numpy_rank_promotion("raise"):
        logits, shapes = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
    assert layout(shapes) == LAYOUTS[name]
    counts = {"parameters": count(shapes), "trainable": count(model.partition(shapes)[0]["params"])}
    assert {"name": name, "task": task, **counts} in stored_counts(), "Run jaxseg.models.catalogue.store_counts()."
    side = 150 if name == "dic" else size
    expected = {"segmentation": (*sides, 1), "reconstruction": (side, side, 3), "classification": (2,)}[task]
    assert (logits.shape, logits.dtype) == ((2, *expected), jnp.float32)


@pytest.mark.parametrize(("name", "count"), PUBLISHED.items())
def test_paper_a_has_its_published_counts(name, count):
    trainable = 2_324_353 if name == "unet_vgg16" else count
    assert model_spec(name).counts() == {"parameters": count, "trainable": trainable}


def test_any_channels_classes_and_share_of_frozen_stages():
    spec = model_spec("unet_resnet18", channels=4, classes=5, frozen=3)
    model, variables = spec.build(), spec.shapes()
    assert jax.eval_shape(model.apply, variables, normal(1, 40, 33, 4)).shape == (1, 40, 33, 5)
    learning, frozen = model.partition(variables)
    assert sorted(learning["params"]["encoder"]) == sorted(learning["batch_stats"]["encoder"]) == ["stage4", "stage5"]
    assert sorted(frozen["params"]["encoder"]) == ["stage1", "stage2", "stage3"]
    with pytest.raises(jaxseg.JaxsegError, match="takes 4 channels, not 3"):
        jax.eval_shape(model.apply, variables, normal(1, 32, 32, 3))


def test_the_seed_draws_what_flax_would(tiny):
    model, variables = jaxseg.init_model("unet_tiny", seed=3)
    assert_close(variables, jax.jit(model.init)(jax.random.key(3), normal(1, 8, 8, 3)), 1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jaxseg.create_model("unet_vg16"), "Did you mean 'unet_vgg16'"),
        (lambda: jaxseg.create_model("dsc", size=20), "at least 32"),
        (lambda: jaxseg.create_model("unet_1x4").init(jax.random.key(0), normal(8, 8, 1)), r"not \(8, 8, 1\)"),
        (lambda: jaxseg.init_model("unet_1x4", weights="imagenet"), "no pretrained encoder"),
        (lambda: jaxseg.init_model("unet_vgg16", weights="absent.safetensors"), "no weights file"),
        (lambda: jaxseg.register_encoder("vgg16", object), "taken"),
        (lambda: jaxseg.register_encoder("1x4", object), "taken"),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises(jaxseg.JaxsegError, match=message):
        make()
