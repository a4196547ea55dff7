import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import jaxseg
from jaxseg.tasks.decision import Decision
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
    assert model.decision == Decision(flips=(1,), threshold=0.4, largest=(1,), in_3d=True)
    found = model.predict(images[..., None])
    assert (found & masks).sum() > 0.8 * (found | masks).sum()


def test_results_do_not_depend_on_how_images_are_chunked():
    model = jaxseg.load(STORED)
    images = np.random.default_rng(0).random((7, 16, 16, 1), np.float32)
    np.testing.assert_allclose(
        model.forward(images), model.activate(model.model.apply(model.variables, images)), atol=1e-5
    )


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
        (lambda path: altered(path, format_version="3"), "format version 3"),
        (lambda path: altered(path, jaxseg="{}"), "damaged"),
        (lambda path: altered(path, drop="params/decoder/head/bias"), "params/decoder/head/bias"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, make, message):
    make(tmp_path / "model.safetensors")
    with pytest.raises(jaxseg.JaxsegError, match=message):
        jaxseg.load(tmp_path)
