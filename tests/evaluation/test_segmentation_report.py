import io

import numpy as np
import pytest
from PIL import Image

from jaxseg.data.partition import GROUP_PREFIX
from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.reporting.figures import OUTLINES
from tests.evaluation.cases import label_map, make_case, square


def sections(scores):
    return {section.title: section for section in scores.sections()}


def pixels(figure):
    return np.asarray(Image.open(io.BytesIO(figure.png)))


@pytest.mark.parametrize(("prefix", "first"), [("p", "Mean Dice per patient"), (GROUP_PREFIX, "Mean Dice per slice")])
def test_dice_per_patient_leads_only_where_patients_are_known(prefix, first):
    scores = SegmentationScores(label_map(0, 1))
    for shift in (0, 2):
        scores.add(make_case(square(2, 4), f"{shift}.png", f"{prefix}{shift}"), square(2 + shift, 4)[None])
    section = sections(scores)["Scores"]
    assert (section.highlights[0].name, section.highlights[0].value) == (first, "0.625")
    assert "0.250 to 1.000" in section.highlights[0].detail
    assert scores.summary()["intervals"]["patient_dice"] == [0.25, 1]
    assert [row["Dice"] for row in section.tables[2].rows] == [0.25, 1]
    assert [figure.name for figure in section.figures] == ["patients"]


def test_the_worst_and_best_of_many_patients_are_found_and_show_both_outlines():
    scores, truth = SegmentationScores(label_map(0, 1)), square(0, 16)
    for found in np.random.default_rng(0).permutation(np.arange(177, 257)):
        scores.add(make_case(truth, f"{found}.png", f"p{found}"), (np.arange(256) < found).reshape(1, 16, 16))
    shown = sections(scores)
    patients = [[one.caption.split(":")[0] for one in shown[f"{end} cases"].figures] for end in ("Worst", "Best")]
    assert patients == [["p177", "p178", "p179", "p180"], ["p256", "p255", "p254", "p253"]]
    assert list(shown["Worst cases"].legend) == ["Truth", "Prediction"]
    for name in ("Truth", "Prediction"):
        assert (pixels(shown["Worst cases"].figures[0]) == OUTLINES[name]).all(-1).any()


def test_a_volume_shows_its_largest_and_its_most_wrong_slice_with_a_panel_for_each_label():
    truth = np.stack([square(0, 0), square(1, 8) + 2 * square(10, 3), square(1, 3) + 2 * square(10, 3)])
    scores = SegmentationScores(label_map(0, 1, 2))
    scores.add(make_case(truth, "a.nii", "p"), truth * np.array([1, 1, 0], np.uint8)[:, None, None])
    (figure,) = sections(scores)["Worst cases"].figures
    assert figure.caption.endswith("a.nii, slice 1; a.nii, slice 2")
    assert [length // 320 for length in pixels(figure).shape[:2]] == [2, 2]
    assert scores.summary()["intervals"]["patient_dice"] is None
