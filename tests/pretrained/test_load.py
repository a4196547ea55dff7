import chex
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxseg.encoders import ENCODERS
from jaxseg.errors import JaxsegError
from jaxseg.pretrained import SOURCES, load_encoder
from jaxseg.pretrained.hub import cached_path, fetch


@pytest.fixture
def tensors():
    return fetch(SOURCES["resnet18"])


def test_every_named_encoder_has_a_source_that_is_pinned_in_full_or_not_at_all():
    assert SOURCES.keys() == ENCODERS.keys()
    assert all((source.revision == "main") == (source.sha256 is None) for source in SOURCES.values())


def test_a_copy_of_the_cached_file_loads_unless_damaged(tmp_path):
    expected = load_encoder("resnet18")
    content = cached_path(SOURCES["resnet18"]).read_bytes()
    (copy := tmp_path / "copy.safetensors").write_bytes(content)
    chex.assert_trees_all_equal(load_encoder("resnet18", copy).variables, expected.variables)
    copy.write_bytes(content[:-4] + bytes(4))
    with pytest.raises(JaxsegError, match="corrupt"):
        load_encoder("resnet18", copy)


def test_half_precision_files_become_float32(tensors, tmp_path):
    save_file({key: value.astype(jnp.bfloat16) for key, value in tensors.items()}, tmp_path / "half")
    scale = load_encoder("resnet18", tmp_path / "half").variables["params"]["stage1"]["bn1"]["scale"]
    np.testing.assert_allclose(scale, tensors["bn1.weight"], rtol=1e-2, strict=True)


def test_every_fault_is_listed_at_once(tensors, tmp_path):
    del tensors["bn1.bias"], tensors["layer4.1.bn2.running_var"]
    tensors |= {
        "layer5.weight": np.zeros(1),
        "conv1.weight": np.zeros((64, 1, 7, 7)),
        "bn1.weight": np.full(64, np.nan),
        "bn1.running_mean": np.zeros(64, np.int8),
    }
    save_file(tensors, tmp_path / "faulty")
    with pytest.raises(JaxsegError) as error:
        load_encoder("resnet18", tmp_path / "faulty")
    assert [line.strip() for line in str(error.value).splitlines()[1:-1]] == [
        "missing (2): layer4.1.bn2.running_var, bn1.bias",
        "extra (1): layer5.weight",
        "wrong shape (1): conv1.weight (7, 7, 1, 64) for (7, 7, 3, 64)",
        "not floats (1): bn1.running_mean",
        "not finite (1): bn1.weight",
    ]


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("vgg16", "absent.safetensors", "no weights file"),
        ("vgg16", "junk.safetensors", "cannot be read as safetensors"),
        ("vgg16", "junk.h5", "cannot be read as HDF5"),
        ("vgg16", "junk.pth", "pickle"),
        ("resnet18", "junk.h5", "not for resnet18"),
    ],
)
def test_an_unusable_file_is_named_with_a_remedy(name, file, cause, tmp_path):
    if file.startswith("junk"):
        (tmp_path / file).write_bytes(b"not weights")
    with pytest.raises(JaxsegError, match=f"(?s){cause}.*--weights FILE") as error:
        load_encoder(name, tmp_path / file)
    assert file in str(error.value)


def test_a_misspelt_encoder_gets_a_suggestion():
    with pytest.raises(JaxsegError, match="Did you mean 'resnet18'"):
        load_encoder("resnet_18")
