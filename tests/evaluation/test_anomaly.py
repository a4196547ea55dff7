import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from jaxseg.data.case import Record
from jaxseg.evaluation.anomaly import AnomalyScores


def scored(patients, labels, values):
    records = [Record("image", (), patient=one, label=label) for one, label in zip(patients, labels, strict=True)]
    return AnomalyScores(records, {"error": np.array(values)}, ["n"], "group")


def test_each_class_is_ranked_against_the_normal_one_as_by_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(list("nxy"), 90)
    values = rng.integers(0, 6, 90) + (labels == "x")  # with many ties
    classes = scored(rng.choice(list("abcdefgh"), 90), labels, values).summary()["classes"]
    for name in "xy":
        chosen, (low, high) = np.isin(labels, ["n", name]), classes[name]["intervals"]["error"]
        assert low < classes[name]["auroc"]["error"] < high
        assert classes[name]["auroc"]["error"] == pytest.approx(roc_auc_score(labels[chosen] == name, values[chosen]))


def test_more_images_of_the_same_groups_do_not_narrow_the_interval():
    found = scored("abcd" * 50, "nnxx" * 50, [1, 2, 0, 3] * 50).summary()["classes"]["x"]
    assert found == {"images": 100, "patients": 2, "auroc": {"error": 0.5}, "intervals": {"error": [0, 1]}}


def test_one_normal_group_gives_no_interval_and_says_so():
    scores = scored("aacd", "nnxx", [0, 1, 2, 3])
    assert scores.summary()["classes"]["x"]["intervals"] == {"error": None}
    assert (
        "only 1 group" in scores.cautions()[0] and scores.section().tables[0].rows[0]["Reconstruction error"] == "1.000"
    )
