import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxseg.data.case import Case, Geometry, Record
from jaxseg.evaluation.agreement import agreement, icc
from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.reporting import views
from jaxseg.reporting.console import dice_line
from jaxseg.reporting.figures import colour
from tests.evaluation.cases import label_map, make_case, square
from tests.tiny import stack


def sections(scores):
    return {section.title: section for section in scores.sections()}


def test_the_headline_is_per_scan_with_an_interval_by_patient():
    scores, truth = SegmentationScores(label_map(0, 1)), np.stack([square(2, 4)] * 2)
    for name, patient, shift in [("a", "p", 0), ("b", "p", 2), ("c", "q", 0)]:
        scores.add(make_case(truth, f"{name}.nii", patient), np.stack([square(2 + shift, 4)] * 2))
    summary, (first, _, worst) = scores.summary(), sections(scores)["Scores"].highlights
    assert (summary["scan_dice"], summary["intervals"]["scan_dice"]) == (0.75, [0.625, 1])
    assert (first.value, worst.value, worst.detail) == ("0.750", "0.250", "b.nii")
    assert dice_line(summary) == "Dice 0.750 per scan (3 scans; 95% interval 0.625 to 1.000)"


def test_numbered_slices_are_one_scan_and_one_patient_gets_a_caution():
    scores = SegmentationScores(label_map(0, 255))
    for number, (image, mask) in enumerate(zip(*stack(0), strict=True)):
        record = Record(f"{number}.png", (Path(f"p/{number}.png"),), patient="p")
        scores.add(
            Case(record, image[None, ..., None], Geometry((1, 32, 32)), mask[None]), (mask > 0)[None] * (number < 4)
        )
    (scan,) = scores.scan_rows()
    assert (scan["slices"], scan["true_size"], scan["predicted_size"]) == (8, 256, 128)
    assert dice_line(scores.summary()) == "Dice 0.667 per scan (1 scan; one patient is too few to rely on)"


def test_the_worst_and_best_of_many_scans_are_shown_before_the_details():
    scores, truth = SegmentationScores(label_map(0, 1)), square(0, 16)
    for found in np.random.default_rng(0).permutation(np.arange(177, 257)):
        scores.add(make_case(truth, f"s{found}", f"p{found}"), (np.arange(256) < found).reshape(1, 16, 16))
    shown = sections(scores)
    assert list(shown) == ["Scores", "Worst cases", "Agreement in size", "Best cases", "All scores"]
    names = [[one.caption.split(":")[0] for one in shown[f"{end} cases"].figures] for end in ("Worst", "Best")]
    assert names == [["s177", "s178", "s179", "s180"], ["s256", "s255"]]


def test_a_volume_is_shown_zoomed_in_three_planes_with_all_its_labels():
    labels, truth = label_map(0, 1, 2), np.zeros((40, 200, 200), np.uint8)
    truth[10:20, 50:60, 50:60], truth[12:14, 54:56, 62:64] = 1, 2
    case = make_case(truth, "a.nii", spacing=(2, 1, 1))
    shown = views.telling_views(case, [labels.coverage(truth)])
    assert [(one.title, one.extent) for one in shown] == [
        (title, (48, 48)) for title in ("slice 12", "row 54", "column 50")
    ]
    scores = SegmentationScores(labels)
    scores.add(case, truth)
    picture = Image.open(io.BytesIO(sections(scores)["Worst cases"].figures[0].png))
    assert {colour(1), colour(2)} <= {found for _, found in picture.getcolors(1 << 24)}


def test_the_icc_is_that_of_shrout_and_fleiss():
    """Their table 2, for which they give an ICC(2,1) of 0.29."""
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert icc(ratings) == pytest.approx(0.29, abs=0.005)
    assert agreement([5], [7]) == {"mean": 5, "bias": 2, "low": None, "high": None, "icc": None, "largest_error": 2}


def test_agreement_is_in_millilitres_and_matches_pingouin():
    scores = SegmentationScores(label_map(0, 1))
    for true, found in [(4, 5), (6, 6), (9, 7), (12, 13), (14, 12)]:
        case = make_case(np.stack([square(0, true)] * 2), f"{true}.nii", spacing=(5, 10, 10))
        scores.add(case, np.stack([square(0, found)] * 2))
    found = scores.summary()["per_class"]["1"]["agreement"]
    expected = {"icc": 0.911244, "bias": -10, "low": -71.467, "high": 51.467}  # from pingouin 0.7.0
    assert found["unit"] == "mL" and {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-4)
