import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from jaxseg.data.resizing import resize

shapes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@settings(derandomize=True, deadline=None)
@given(shapes, shapes)
def test_floats_are_resized_as_pillow_does(old, new):
    plane = np.random.default_rng(0).random((*old, 2), np.float32)
    plain = [Image.fromarray(plane[..., channel]).resize(new[::-1], Image.Resampling.BILINEAR) for channel in (0, 1)]
    np.testing.assert_allclose(resize(plane, new), np.stack(plain, -1), atol=1e-6, strict=True)
