import jax
import numpy as np
import pytest

from jaxseg.encoders import ENCODERS
from weights import synthetic


@pytest.fixture
def level_errors():
    """The largest error at each level of a loaded encoder, relative to the stored reference's peak."""

    def measure(name, pretrained, reference):
        levels = jax.jit(ENCODERS[name]().apply)(pretrained.variables, pretrained.normalisation(synthetic.image()))
        shapes, samples, _ = synthetic.load_reference(reference)
        errors = []
        for level, shape, expected in zip(map(np.asarray, levels.values()), shapes, samples, strict=True):
            if name == "xception":  # Leave out the border that it adds.
                top, left = (level.shape[1:3] - shape[1:3]) // 2
                level = level[:, top : top + shape[1], left : left + shape[2]]
            assert level.shape == tuple(shape)
            errors.append(np.abs(synthetic.sample(level) - expected).max() / np.abs(expected).max())
        print(f"{reference}: {max(errors):.1e}")
        return np.array(errors)

    with jax.default_matmul_precision("highest"):
        yield measure
