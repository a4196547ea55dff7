import numpy as np
import pytest

from jaxseg.errors import JaxsegError
from jaxseg.evaluation.reconstruction import ReconstructionScores


def test_errors_are_per_image_over_valid_pixels_and_shown_worst_first():
    scores = ReconstructionScores(np.full((2, 2, 3), 0.5))
    inputs, valid = np.zeros((2, 2, 2, 3)), np.array([[[1, 1], [0, 0]]] * 2)
    scores.add(["a", "b"], inputs, np.where(valid[..., None], inputs + 0.1, 1.0), valid)
    scores.add(["c"], inputs[:1], inputs[:1] + 0.4)
    assert [row["mse"] for row in scores.rows()] == pytest.approx([0.01, 0.01, 0.16])
    assert scores.summary() == pytest.approx({"mse": 0.06, "mean_image_mse": 0.25, "images": 3})
    assert scores.sections()[1].figures[0].caption.startswith("c: MSE 0.1600")


def test_a_broken_reconstruction_cannot_drop_out_of_the_mean():
    scores, image = ReconstructionScores(np.zeros((2, 2, 1))), np.zeros((1, 2, 2, 1))
    with pytest.raises(JaxsegError, match=r"a\.png.*NaN"):
        scores.add(["a.png"], image, image + np.nan)
    with pytest.raises(ValueError, match="Expected"):
        scores.add(["a.png"], image, image.repeat(3, -1))
