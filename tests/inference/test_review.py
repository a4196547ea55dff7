"""On a stand-in that takes bright pixels for the label, and is the surer the brighter they are."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import jaxseg
from jaxseg import Arrays
from jaxseg.data.case import Case
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.files import read_csv
from jaxseg.inference import model_file
from jaxseg.inference.confidence import Review
from jaxseg.inference.familiar import Traits
from jaxseg.workflows.familiarity import familiar
from jaxseg.workflows.unlabelled import worth_labelling
from tests.data.scan_files import volume
from tests.stand_in import stand_in
from tests.tiny import save


def scan(seed, side=12, brightness=240, blur=2.0):
    rng = np.random.default_rng(seed)
    texture, mask = ndimage.gaussian_filter(rng.normal(size=(64, 64)), blur), np.zeros((64, 64), np.uint8)
    mask[20 : 20 + side, 10 : 10 + side] = 1
    return np.where(mask, brightness, 70 + 10 * texture / texture.std()).astype(np.uint8), mask


@pytest.fixture(scope="module")
def model():
    plain = stand_in(lambda x: 1 / (1 + np.exp(-40 * (x - 0.6))), Preprocessing(Grid.fixed(64)))
    images, masks = zip(*(scan(seed, 10 + seed % 4) for seed in range(20)), strict=True)
    records = Arrays(images, masks).listing(masks=True).records
    return replace(plain, familiar=familiar(plain, records, [0.99, 0.98, 0.99]))


def reviewed(model, image):
    return model.review(list(model.predictions([Case.from_array(image)])))


def test_familiar_scans_are_sure_and_raise_no_warning(model):
    reviews = [reviewed(model, scan(seed)[0]) for seed in range(100, 130)]
    assert min(one.confidence for one in reviews) > 0.99 and not any(one.warnings for one in reviews)


@pytest.mark.parametrize(
    ("image", "warning", "most"),
    [
        (scan(0, blur=0)[0], "texture is unlike", 1),
        (scan(0, side=0)[0], "Label 1 was not found", 0),
        (scan(0, side=30)[0], "5.3 times the largest", 1),
        (scan(0, side=3)[0], "only 9% of the smallest", 1),
        (scan(0, brightness=158)[0], "much less sure", 0.85),
        (np.where(scan(0)[0] > 70, 40, -1000).astype(np.int16), "seems to be CT", 1),
    ],
)
def test_each_difference_is_said_in_words(model, image, warning, most):
    review = reviewed(model, image)
    assert warning in " ".join(review.warnings) and review.confidence <= most


def test_predict_lists_the_least_sure_first_across_jobs_and_names_them(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(model_file, "load", lambda *_, **__: model)
    files = [save(tmp_path / f"<b>{level}.png", scan(0, brightness=level)[0]) for level in (240, 158, 170)]
    jaxseg.predict(files[0], files[:2], out=tmp_path / "out")
    assert "<b>158.png (0." in capsys.readouterr().err
    page = (tmp_path / "out/review.html").read_text()
    assert "<b>" not in page and page.index("158.png") < page.index("240.png")
    jaxseg.predict(files[0], files[2], out=tmp_path / "out")
    rows = read_csv(tmp_path / "out/review.csv")
    assert [row["name"] for row in rows] == [files[index].name for index in (1, 2, 0)]
    assert rows[0]["warnings"] and not rows[2]["warnings"]


def test_objects_have_their_size_and_their_centre_in_the_files_own_voxels(model, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "load", lambda *_, **__: model)
    pixels = np.zeros((4, 64, 64), np.uint8)
    pixels[0, :2, :2] = pixels[2:, 10:15, 20:23] = 255
    file = volume(tmp_path / "scan.nii", pixels, orientation="RAS", spacing=(1, 1, 5))
    (row,) = jaxseg.predict(file, file, out=tmp_path / "out", objects=True)
    assert (row["patient"], row["volume_ml"]) == ("scan", 0.17)
    columns = ("object", "volume_ml", "centre_x", "centre_y", "centre_z")
    found = [[float(piece[key]) for key in columns] for piece in read_csv(tmp_path / "out/objects.csv")]
    assert found == [[1, 0.15, 42, 51, 2.5], [2, 0.02, 62.5, 62.5, 0]]


def test_those_to_label_next_are_unsure_and_unlike_each_other():
    scans = {"unsure": (0.5, 0), "its twin": (0.51, 0.01), "different": (0.7, 1), "sure": (0.99, 2)}
    reviews = {name: Review(sure, [], Traits(False, False, np.array([look]))) for name, (sure, look) in scans.items()}
    assert worth_labelling(reviews, 2) == ["unsure", "different"]
    assert sorted(worth_labelling(reviews, 9)) == sorted(scans)


def test_a_scale_that_the_user_has_settled_is_not_called_uncertain(model):
    adaptive = replace(model, preprocessing=Preprocessing(Grid((1, 64, 64), 64, adaptive=True, sides=(64, 64))))
    crop = scan(0)[0][:40, :40]
    assert "scale is uncertain" in " ".join(reviewed(adaptive, crop).warnings)
    assert "scale" not in " ".join(reviewed(adaptive.with_scale("pixel"), crop).warnings)
