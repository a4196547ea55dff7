import chex
import h5py
import numpy as np
import pytest

from jaxseg.errors import JaxsegError
from jaxseg.pretrained import load_encoder
from weights import synthetic


def written_by_keras(name, kind):
    return synthetic.load_reference(f"keras_{name}")[2][kind]


def renamed(rename):
    return {rename(*held[0].split("/")): held for held in written_by_keras("vgg16", "notop.h5").values()}


def load(name, listing, folder):
    path = folder / "vgg.h5"
    with h5py.File(path, "w") as file:
        for stored, held in listing.items():
            file[stored] = synthetic.tensor(*held, outputs_last=True) if held else np.zeros(1)
    try:
        return load_encoder(name, path)
    finally:
        path.unlink()


@pytest.fixture(scope="module")
def vgg16(tmp_path_factory):
    return load("vgg16", written_by_keras("vgg16", "notop.h5"), tmp_path_factory.mktemp("keras"))


@pytest.mark.parametrize("name", ["vgg16", "vgg19"])
def test_features_match_keras_with_its_bgr_preprocessing(name, level_errors, tmp_path):
    pretrained = load(name, written_by_keras(name, "top.weights.h5"), tmp_path)
    assert level_errors(name, pretrained, f"keras_{name}").max() < 1e-4


LAYOUTS = {
    **{kind: written_by_keras("vgg16", kind) for kind in ("top.h5", "top.weights.h5", "notop.weights.h5")},
    "keras 1": renamed(lambda layer, part: f"{layer}/{layer}_{'W' if part == 'kernel' else 'b'}_1:0"),
    "keras 2": renamed(lambda layer, part: f"{layer}/{layer}/{part}:0"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_weights(layout, vgg16, tmp_path):
    chex.assert_trees_all_equal(load("vgg16", LAYOUTS[layout], tmp_path).variables, vgg16.variables)


@pytest.mark.parametrize(
    ("held", "asked", "kind", "fault"),
    [
        ("vgg19", "vgg16", "notop.h5", r"extra \(6\).*block3_conv4"),
        ("vgg19", "vgg16", "notop.weights.h5", r"extra \(6\).*conv2d_13"),
        ("vgg16", "vgg19", "notop.h5", r"missing \(6\).*block3_conv4/kernel"),
    ],
)
def test_the_other_vgg_is_refused(held, asked, kind, fault, tmp_path):
    with pytest.raises(JaxsegError, match=fault):
        load(asked, written_by_keras(held, kind), tmp_path)
