import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import jaxseg
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import PostProcessing
from tests.tiny import scan, stack

pytestmark = pytest.mark.usefixtures("tiny")

# Trained on tests.tiny.patients(values=(2, 4)). It is never made again: later versions must open this file.
STORED = Path(__file__).with_name("format_1.safetensors")


def test_a_model_of_format_1_still_predicts():
    model, (image, mask) = jaxseg.load(STORED), scan(1000, (2, 4))
    assert (model.predict(image) == mask).mean() > 0.94
    assert model.predict(np.stack([image, image])[..., None]).shape == (2, *mask.shape)


def test_a_model_of_format_2_keeps_its_members_scaling_and_decision():
    """Two folds trained on tests.tiny.stacks. This file, too, is never made again."""
    model, (images, masks) = jaxseg.load(STORED.with_name("format_2.safetensors")), stack(1000)
    assert (model.members, model.preprocessing.stack_depth, model.preprocessing.scalings[0].kind) == (2, 16, "body")
    assert model.postprocessing == PostProcessing(flips=(1,), threshold=0.4, largest=(1,), in_3d=True)
    found = model.predict(images[..., None])
    assert (found & masks).sum() > 0.8 * (found | masks).sum()


def test_results_do_not_depend_on_how_images_are_chunked():
    model = jaxseg.load(STORED)
    images = np.random.default_rng(0).random((7, 16, 16, 1), np.float32)
    np.testing.assert_allclose(
        model.forward(images), model.activate(model.model.apply(model.variables, images)), atol=1e-5
    )


@pytest.mark.parametrize("where", ["weights", "header"])
def test_a_file_that_was_damaged_inside_fails_its_checksum(tmp_path, where):
    path = tmp_path / model_file.NAME
    model_file.write(path, jaxseg.load(STORED))
    data = path.read_bytes()
    np.testing.assert_equal(jaxseg.load(path).variables, jaxseg.load(STORED).variables)
    path.write_bytes(data[:-300] + bytes(200) + data[-100:] if where == "weights" else data.replace(b"0.5", b"0.9", 1))
    with pytest.raises(jaxseg.JaxsegError, match="checksum"):
        jaxseg.load(path)


def altered(path, drop=None, **changes):
    with safe_open(STORED, "numpy") as file:
        metadata = file.metadata() | changes
    save_file({name: value for name, value in load_file(STORED).items() if name != drop}, path, metadata)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "no model at"),
        (lambda path: path.write_bytes(STORED.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps(print)), "damaged"),
        (lambda path: save_file({"a": np.ones(1)}, path), "not written by jaxseg"),
        (lambda path: altered(path, format_version="4"), "format version 4"),
        (lambda path: altered(path, jaxseg="{}"), "damaged"),
        (lambda path: altered(path, drop="params/decoder/head/bias"), "params/decoder/head/bias"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, make, message):
    make(tmp_path / "model.safetensors")
    with pytest.raises(jaxseg.JaxsegError, match=message):
        jaxseg.load(tmp_path)
