import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxseg.pretrained import SOURCES, load_encoder
from weights import synthetic


@pytest.mark.parametrize("name", [name for name, source in SOURCES.items() if source.sha256])
def test_real_weights_match_timm(name, level_errors):
    assert level_errors(name, load_encoder(name), name).max() < 1e-4


@pytest.mark.parametrize("name", ["vgg19", "xception", "efficientnet_b7"])
def test_seeded_weights_match_timm(name, level_errors, tmp_path):
    *_, shapes = synthetic.load_reference(name)
    # Every key of timm's file is there; the classifier's are left empty, to save time.
    tensors = {
        key: synthetic.tensor(key, shape) if SOURCES[name].keeps(key) else np.zeros(0) for key, shape in shapes.items()
    }
    save_file(tensors, path := tmp_path / "model.safetensors")
    pretrained = load_encoder(name, path)
    path.unlink()
    assert level_errors(name, pretrained, name).max() < 1e-4
