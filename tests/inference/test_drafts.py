"""Each short cut against the plain way: resample every output of every pixel, and only then decide."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from jaxseg import Arrays
from jaxseg.data.bands import Band
from jaxseg.data.case import Case
from jaxseg.data.grid import Grid, Scale
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.read import read_case
from jaxseg.inference.clean_up import certainty
from jaxseg.inference.drafts import Drafts
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.tuning import THRESHOLDS, Candidates, tune
from tests.data.scan_files import noise
from tests.stand_in import stand_in


def spots(labels, seed, strength):
    """(24, 30, outputs): background, but for a few pixels."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-7, 0.5, (24, 30, labels.count))
    logits[..., 0] = 0
    for row, column in rng.integers(0, (24, 30), (2, 2)):
        logits[row : row + 2, column : column + 2, 1:] += strength + rng.normal(size=labels.count - 1)
    odds = np.exp(logits)
    return (odds / odds.sum(-1, keepdims=True))[..., -labels.outputs :].astype(np.float32)


@pytest.mark.parametrize("strength", [3, 7, 12])
@pytest.mark.parametrize("shape", [(24, 30), (97, 71), (11, 17), (24, 13), (700, 33)])
@pytest.mark.parametrize("classes", [2, 4])
def test_skipping_the_background_changes_nothing(classes, shape, strength):
    labels = LabelScheme(tuple(range(classes)))
    planes = [spots(labels, seed, strength) for seed in range(6)]
    drafts = Drafts(Case.from_array(noise(6, *shape, 1)), Scale("field", 1), labels, THRESHOLDS, certainties=True)
    for index, plane in enumerate(planes):
        drafts.add(Band(index, 0, shape, plane))

    resized = [
        [Image.fromarray(channel).resize(shape[::-1], Image.Resampling.BILINEAR) for channel in np.moveaxis(one, -1, 0)]
        for one in planes
    ]
    plain = np.moveaxis(np.array(resized), 1, -1)
    foreground = plain[..., 1 - classes :]
    for found, threshold in zip(drafts.predictions, THRESHOLDS, strict=True):
        np.testing.assert_array_equal(found.classes, mask := labels.decide(plain, threshold))
        np.testing.assert_allclose(found.certainty, certainty(foreground).astype(int), atol=1)
        inside = mask[..., None] == labels.foreground
        sums = [one.sum((0, 1, 2), np.float64) for one in (inside, inside * foreground, foreground)]
        np.testing.assert_allclose(found.agreement.sums, sums, rtol=1e-4)
        assert mask.any() or found.agreement.peak == pytest.approx(foreground.max(), rel=1e-4)


def test_only_the_surroundings_of_a_label_are_resampled():
    wanted = np.zeros((20, 20, 1), bool)
    band = Band(0, 0, (200, 200), np.zeros((20, 20, 1), np.float32))
    assert not list(band.on_grid(wanted))
    wanted[5, 10] = True
    assert [region for region, _ in band.on_grid(wanted)] == [(0, slice(45, 65), slice(95, 115))]


def lopsided(images):
    return images * np.linspace(0.7, 1, images.shape[2])[:, None]


def test_mirror_images_are_averaged_in():
    images, mirrors = noise(3, 8, 8, 1) / 255, PostProcessing(flips=(0, 1))
    found = stand_in(lopsided, Preprocessing(Grid.fixed(8)), postprocessing=mirrors).forward(images)
    np.testing.assert_allclose(found, (2 * lopsided(images) + lopsided(images[:, :, ::-1])[:, :, ::-1]) / 3, atol=1e-6)


@pytest.mark.parametrize(("room", "passes"), [(2**20, 1), (100, 2)])
def test_tuning_predicts_once_if_there_is_room_and_gives_the_models_own_masks(monkeypatch, room, passes):
    monkeypatch.setattr("jaxseg.inference.kept._MOST_BYTES", room)
    masks, seen = np.zeros((4, 48, 48), np.uint8), []
    for index, mask in enumerate(masks):
        mask[4 : 14 + 3 * index, 4:20] = 255
    images = masks.copy()
    images[:, 40:43, 40:43] = 200
    records = Arrays(list(images), list(masks), patients=range(4)).listing(masks=True).records
    untuned = stand_in(lambda batch: seen.extend(batch) or lopsided(batch), Preprocessing(Grid.fixed(32)))
    tuned, predictions = tune(untuned, records, Candidates((1,), THRESHOLDS, smallest={1: 50}))
    predictions = list(predictions)
    assert tuned.postprocessing.flips and tuned.postprocessing.largest and len(seen) == passes * 2 * len(records)
    for kept, anew in zip(predictions, replace(tuned).predictions(map(read_case, records)), strict=True):
        np.testing.assert_array_equal([kept.classes, kept.removed], [anew.classes, anew.removed])
        assert kept.removed.any()
        assert tuned.review([kept]).confidence == pytest.approx(tuned.review([anew]).confidence)
