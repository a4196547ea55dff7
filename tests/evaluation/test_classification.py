import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from jaxseg.errors import JaxsegError
from jaxseg.evaluation.classification import ClassificationScores
from jaxseg.evaluation.neighbours import nearest, thumbnail


def test_model_and_baseline_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, baseline = rng.choice(3, (2, 60), p=[0.7, 0.2, 0.1])
    probabilities = rng.dirichlet(np.ones(3), 60)
    scores = ClassificationScores(["a", "b", "c"])
    for part in np.array_split(np.arange(60), 4):
        scores.add(part.astype(str).tolist(), truth[part], probabilities[part], baseline=baseline[part])
    summary = scores.summary()
    for found, predicted in ((summary, probabilities.argmax(1)), (summary["baseline"], baseline)):
        assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
        assert found["confusion"] == confusion_matrix(truth, predicted).tolist()


def test_intervals_resample_patients_and_not_their_images():
    def intervals(copies, patients="aabbccdd"):
        scores = ClassificationScores(["x", "y"])
        truth, guesses = np.tile([0, 0, 0, 0, 1, 1, 1, 1], copies), np.tile([0, 0, 1, 1, 1, 1, 1, 1], copies)
        scores.add(["image"] * len(truth), truth, np.eye(2)[guesses], truth, list(patients * copies))
        return scores.summary()["intervals"]

    expected = {"balanced_accuracy": [0.5, 1], "baseline": [1, 1], "difference": [-0.5, 0]}
    assert intervals(1) == intervals(20) == expected
    assert intervals(1, patients="aaaaccdd") == dict.fromkeys(expected)


def test_an_absent_class_has_no_recall_and_odd_names_are_drawn():
    scores = ClassificationScores([r"$\no_such_symbol$", "absent"])  # fails to draw if read as mathematics
    scores.add(["a", "b"], [0, 0], [[1, 0], [0, 1]], baseline=[0, 0])
    summary = json.loads(json.dumps(scores.summary(), allow_nan=False))
    assert (summary["balanced_accuracy"], summary["recall"]["absent"]) == (0.5, None)
    (section,) = scores.sections()
    assert [row["Balanced accuracy"] for row in section.tables[0].rows] == [0.5, 1]


def test_nan_probabilities_and_a_partial_baseline_are_refused():
    scores = ClassificationScores(["a", "b"])
    with pytest.raises(JaxsegError, match=r"x\.png.*NaN"):
        scores.add(["x.png"], [0], [[np.nan, 0]])
    scores.add(["x.png"], [0], [[1, 0]])
    with pytest.raises(ValueError, match="every image"):
        scores.add(["y.png"], [0], [[1, 0]], baseline=[0])


def test_nearest_neighbour_finds_each_noisy_copy():
    rng = np.random.default_rng(0)
    images = rng.random((300, 40, 36, 1)) * rng.uniform(0.2, 1, (300, 1, 1, 1))
    noisy = images + 0.01 * rng.standard_normal(images.shape)
    found, _ = nearest(map(thumbnail, images[:, None]), map(thumbnail, noisy[::-1, None]))
    np.testing.assert_array_equal(found, np.arange(300)[::-1])
