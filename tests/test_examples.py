import runpy
from pathlib import Path
from unittest import mock

import pytest

from jaxseg.encoders import ENCODERS

CLAIMS = {
    "own_model": lambda names: names["losses"][-1] < names["losses"][0] / 2,
    "new_encoder": lambda names: names["dice"] > 0.6,
    "from_nnx": lambda names: names["losses"][-1] < names["losses"][0] / 2,
    "fast_convolution": lambda names: names["error"] < 1e-4,
}


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_the_example_does_what_it_says(path):
    with mock.patch.dict(ENCODERS):
        assert CLAIMS[path.stem](runpy.run_path(str(path)))
