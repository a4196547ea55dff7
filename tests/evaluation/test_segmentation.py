import json
import math
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxseg.errors import JaxsegError
from jaxseg.evaluation.segmentation import SegmentationScores
from tests.evaluation.cases import label_map, make_case, square

REFERENCE = dict(np.load(Path(__file__).with_name("monai_reference.npz")))
BINARY, TWO_CLASSES = label_map(0, 1), label_map(0, 1, 2)
EMPTY = square(0, 0)


def score(*pairs, labels=BINARY, tolerance=2.0):
    """Each pair is (truth, predicted), and perhaps the case's options."""
    scores = SegmentationScores(labels, tolerance=tolerance)
    for index, (truth, predicted, *options) in enumerate(pairs):
        case = make_case(truth, **{"name": f"{index}.png"} | dict(*options))
        scores.add(case, predicted.reshape(case.mask.shape))
    return scores


@pytest.mark.parametrize("name", REFERENCE["cases"].tolist())
def test_scores_agree_with_monai(name):
    truth, predicted, spacing = (REFERENCE[f"{name}.{key}"] for key in ("truth", "predicted", "spacing"))
    spacing = (9.0, *spacing)[-3:] if len(spacing) else None
    scores = score((truth, predicted, {"spacing": spacing}), labels=TWO_CLASSES, tolerance=REFERENCE["tolerance"])
    classes = scores.summary()["per_class"].values()
    for key in (
        "patient_dice",
        "patient_iou",
        "patient_sensitivity",
        "patient_precision",
        "hd95",
        "surface_dice",
    ):
        expected = REFERENCE[f"{name}.{key.removeprefix('patient_')}"]
        np.testing.assert_allclose([one[key] for one in classes], expected, rtol=1e-5, err_msg=key)


def test_slices_are_averaged_but_a_patient_pools_counts():
    same = {"patient": "p"}
    scores = score((square(0, 8), square(0, 8), same), (square(0, 2), square(0, 1), same), (square(0, 2), EMPTY))
    summary = scores.summary()
    assert summary["dice"] == pytest.approx((1 + 2 / 5 + 0) / 3)
    assert summary["patient_dice"] == pytest.approx((2 * 65 / (68 + 65) + 0) / 2)
    assert summary["ccr"] == pytest.approx(1 - (3 + 4) / 768)
    assert summary["background_ccr"] == pytest.approx(1 - 72 / 768)
    assert [(row["patient"], row["cases"]) for row in scores.patient_rows()] == [("p", 2), ("2.png", 1)]


def test_empty_masks():
    scores = score((EMPTY, EMPTY), (square(2, 4), EMPTY), (EMPTY, square(2, 4)), (square(2, 4), square(2, 4)))
    keys = ("dice", "sensitivity", "precision", "hd95_pixels", "surface_dice_pixels")
    diagonal = math.hypot(16, 16)
    assert [[row[key] for key in keys] for row in scores.slice_rows()] == [
        [None] * 5,
        [0, 0, 0, diagonal, 0],
        [0, None, 0, diagonal, 0],
        [1, 1, 1, 0, 1],
    ]
    summary = scores.summary()
    assert [summary[key] for key in ("both_empty", "misses", "false_alarms", "dice")] == [1, 1, 1, 1 / 3]


@pytest.mark.parametrize("pairs", [[], [(EMPTY, EMPTY)]])
def test_nothing_to_find_gives_null_not_a_perfect_score(pairs):
    scores = score(*pairs)
    assert json.loads(json.dumps(scores.summary(), allow_nan=False))["dice"] is None
    assert [section.title for section in scores.sections()] == ["Scores", "All scores"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(arrays(np.uint8, (3, 2, 3, 4), elements=st.integers(0, 2), fill=st.just(0)), st.integers(1, 2))
def test_a_miss_never_improves_a_mean(pairs, label):
    pairs[0, 0, 0, 0] = label
    before = score(*pairs, labels=TWO_CLASSES).summary()
    pairs[0, 1][pairs[0, 1] == label] = 0
    after = score(*pairs, labels=TWO_CLASSES).summary()
    for key in (
        "dice",
        "iou",
        "sensitivity",
        "precision",
        "patient_dice",
        "patient_precision",
        "surface_dice",
    ):
        assert after[key] <= before[key]
    assert after["hd95"] >= before["hd95"]


def test_classes_go_by_the_users_values_and_ignored_pixels_count_for_nothing():
    truth, predicted = 4 * square(0, 4) + 9 * square(4, 4) + 7 * square(8, 8), 2 * square(4, 12)
    scores = score((truth, predicted), labels=label_map(0, 4, 9, ignore=7))
    summary = scores.summary()
    assert {name: one["dice"] for name, one in summary["per_class"].items()} == {
        "4": 0,
        "9": 2 * 16 / (16 + 80),
    }
    assert summary["background_ccr"] == 1 - 32 / 192
    assert scores.slice_rows()[0]["dice:9"] == 1 / 3
    within = score((square(0, 4) + 7 * square(8, 8), square(0, 4) + square(9, 3)), labels=label_map(0, 1, ignore=7))
    assert [within.summary()[key] for key in ("dice", "ccr", "hd95")] == [1, 1, 0]


def test_units_are_labelled_and_never_averaged():
    pair = square(2, 1), np.roll(square(2, 1), 4, axis=1)
    scores = score(pair, (*pair, {"spacing": (5.0, 1.0, 0.5)}))
    summary = scores.summary()
    assert (summary["hd95"], summary["hd95_pixels"], summary["hd95_mm"]) == (None, 4, 2)
    assert (summary["surface_dice_pixels"], summary["surface_dice_mm"]) == (0, 1)
    assert {"HD95 (mm)", "Surface Dice (2 pixels)"} <= set(scores.sections()[0].tables[0].headings)
    assert score(pair, tolerance=4).summary()["surface_dice"] == 1


def test_only_a_volume_is_measured_in_3d():
    truth, predicted = np.stack([square(2, 1), EMPTY]), np.stack([EMPTY, square(2, 1)])
    options = {"spacing": (5.0, 1.0, 1.0), "patient": "p"}
    volume = score((truth, predicted, options))
    assert volume.case_rows()[0]["hd95_mm"] == volume.patient_rows()[0]["hd95_mm"] == 5
    assert "hd95_mm" not in volume.slice_rows()[0]
    files = score((truth[0], predicted[0], options), (truth[1], predicted[1], options))
    assert files.summary()["hd95"] == pytest.approx(math.hypot(16, 16))


def test_ccr_is_shown_only_for_the_papers_and_never_alone():
    scores = score((square(0, 4), square(1, 4)))
    assert not any("CCR" in table.headings for section in scores.sections() for table in section.tables)
    tables = [table for table in scores.sections(ccr=True)[-1].tables if "CCR" in table.headings]
    assert tables and all({"Dice", "All-background CCR"} <= set(table.headings) for table in tables)


def test_cases_are_not_kept():
    truth = np.ones((1, 200, 200), np.uint8)
    scores = score((square(0, 1), square(0, 1)))
    masks = []
    for rows in np.random.default_rng(0).permutation(60):
        case = make_case(truth.copy(), name=f"{rows}.png")
        scores.add(case, truth * (np.arange(200)[:, None] < rows))
        masks.append(weakref.ref(case.mask))
    assert sum(mask() is not None for mask in masks) == 1


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (np.zeros((1, 8, 8), np.uint8), "shape"),
        (255 * square(0, 2)[None], "indices"),
        (EMPTY[None] / 2, "indices"),
    ],
)
def test_a_prediction_that_does_not_fit_is_refused_by_name(predicted, message):
    with pytest.raises(JaxsegError, match=rf"a\.png.*{message}"):
        SegmentationScores(BINARY).add(make_case(EMPTY), predicted)


def test_a_negative_tolerance_and_a_shared_label_name_are_refused():
    with pytest.raises(JaxsegError, match="share a name"):
        SegmentationScores(replace(TWO_CLASSES, titles=("background", "kidney", "kidney")))
    with pytest.raises(JaxsegError, match="tolerance"):
        SegmentationScores(BINARY, tolerance=-1)


def test_what_clean_up_removed_is_counted_at_every_level():
    scores = SegmentationScores(label_map(0, 1, ignore=7))
    truth, removed = np.stack([square(0, 4) + 7 * square(5, 1), EMPTY]), np.stack([square(2, 4), square(0, 1)]) > 0
    scores.add(make_case(EMPTY, "untouched.png", "p"), EMPTY[None])
    assert "removed" not in scores.summary()
    scores.add(make_case(truth, "a.nii", "p"), 0 * truth, removed)
    scores.add(make_case(truth, "b.nii", "q"), 0 * truth, removed & False)
    assert json.loads(json.dumps(scores.summary()))["removed"] == {"pixels": 16, "foreground": 4, "cases": 1}
    assert [row.get("removed_pixels") for row in scores.slice_rows()] == [None, 15, 1, 0, 0]
    assert [row["removed_pixels"] for row in scores.patient_rows()] == [16, 0]
    section, worst, *_, details = scores.sections()
    assert "removed 16 predicted pixels from 1 of 3 cases; 4 of those pixels (25%)" in section.text
    assert "Removed pixels" in details.tables[2].headings
    assert "Clean-up removed 16 pixels" in worst.figures[0].caption
    with pytest.raises(JaxsegError, match=r"a\.nii.*booleans"):
        scores.add(make_case(truth, "a.nii"), 0 * truth, removed.astype(np.uint8))
