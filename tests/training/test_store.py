from dataclasses import replace

import numpy as np
import pytest

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.grid import Grid
from jaxseg.data.intensity import Scaling
from jaxseg.data.labels import IGNORE, LabelScheme
from jaxseg.data.preprocessing import Preprocessing, fit_preprocessing
from jaxseg.data.read import read_case
from jaxseg.data.summary import summarise
from jaxseg.errors import JaxsegError
from jaxseg.training.sampler import Sampler, Sampling
from jaxseg.training.store import SliceStore
from tests.data.scan_files import noise, volume

BINARY = LabelScheme((0, 1))


def sampler(store, grid, **sampling):
    return Sampler(store, grid, Sampling(4, **sampling), np.zeros(len(store.index)))


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXSEG_CACHE", str(tmp_path / "cache"))

    def record(name, pixels, mask):
        image, mask = (
            volume(tmp_path / f"{name}{role}.nii", array, spacing=(1, 1, 1))
            for role, array in (("", pixels), ("_mask", mask.astype(np.uint8)))
        )
        return Record(image.name, (image,), (MaskFile(mask),))

    return record


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("patches", [False, True])
def test_training_sees_exactly_what_prediction_does(record, tmp_path, dtype, patches):
    arrays = [noise(*shape, dtype=dtype) for shape in ((3, 20, 40), (1, 9, 7), (2, 16, 16))]
    records = [record(index, array, array > 99) for index, array in enumerate(arrays)]
    cases = [read_case(record) for record in records]
    preprocessing = fit_preprocessing([summarise(case) for case in cases], Grid.fixed(16, patches=patches))
    expected = [preprocessing.slices(case) for case in cases]
    with SliceStore.build(records, preprocessing, None) as store:
        drawing = sampler(store, preprocessing.grid, centred=0.3)
        images, classes, _ = drawing.read(drawing.windows[::-1], training=False)
        assert np.array_equal(images[::-1], np.concatenate(expected))
        assert classes is None
        assert np.bincount(drawing.windows[:, 0]).tolist() == [len(slices) for slices in expected]
        assert drawing.fixed != patches
        assert not any((tmp_path / "cache").iterdir())


def test_padding_and_the_ignore_label_are_ignored(record):
    mask = np.tile([0, 0, 4, 4, 9, 9, 0, 0], (1, 4, 1))
    records = [record("a", noise(1, 4, 8), mask)]
    with SliceStore.build(records, Preprocessing(Grid.fixed(4)), LabelScheme((0, 4), ignore=9)) as store:
        padding, row = [IGNORE] * 4, [0, 1, IGNORE, 0]
        drawing = sampler(store, Grid.fixed(4))
        assert drawing.read(drawing.windows, training=True)[1].tolist() == [[padding, row, row, padding]]


def test_random_patches_stay_aligned_and_find_a_rare_lesion(record):
    pixels = noise(1, 200, 300, high=200)
    pixels[0, 50:53, 290:293] = 255
    with SliceStore.build(
        [record("a", pixels, pixels > 250)], Preprocessing(Grid.fixed(16, patches=True)), BINARY
    ) as store:
        drawing = sampler(store, Grid.fixed(16), epoch_steps=50, centred=1 / 3)
        places = drawing.epoch(np.random.default_rng(0))
        images, classes, _ = drawing.read(places, training=True)
        assert np.array_equal(drawing.epoch(np.random.default_rng(0)), places)
    assert np.array_equal(classes, images[..., 0] == 1)
    assert 0.2 < classes.any(axis=(1, 2)).mean() < 0.5
    assert len(np.unique(images, axis=0)) > 150


@pytest.mark.parametrize("width", [40, 9000], ids=["whole rows", "parts of rows"])
def test_a_box_over_three_axes_is_cut_with_padding(record, width):
    pixels = noise(3, 6, width, dtype=np.float32)
    preprocessing = Preprocessing(Grid.fixed(4, patches=True), (Scaling("window", 0, 256),))
    with SliceStore.build([record("a", pixels, pixels > 99)], preprocessing, BINARY) as store:
        image, classes = store.read(0, (1, -2, width - 5), (3, 6, 8))
    edges = [(0, 1), (2, 0), (0, 3)]
    np.testing.assert_allclose(image[..., 0], np.pad(pixels[1:, :4, -5:] / 256, edges), 1e-6)
    assert np.array_equal(classes, np.pad((pixels[1:, :4, -5:] > 99).astype(int), edges, constant_values=IGNORE))


@pytest.fixture
def organ_and_lesion(record):
    mask = np.zeros((1, 300, 300), np.uint8)
    mask[0, 20:200, 20:200], mask[0, 270:273, 250:253] = 1, 2
    preprocessing = Preprocessing(Grid.fixed(16, patches=True))
    with SliceStore.build([record("a", 100 * mask, mask)], preprocessing, LabelScheme((0, 1, 2))) as store:
        yield store


def test_crops_hold_a_small_label_as_often_as_a_large_one(organ_and_lesion):
    drawing = sampler(organ_and_lesion, Grid.fixed(16), epoch_steps=100, crop=(1, 12, 12), margin=3, centred=0.7)
    classes = drawing.read(drawing.epoch(np.random.default_rng(0)), training=True)[1]
    assert classes.shape[1:] == (18, 18) and 0.28 < (classes[:, 3:-3, 3:-3] == 2).any((1, 2)).mean() < 0.42


def test_validation_sees_every_label_however_few_windows_it_takes(organ_and_lesion):
    drawing = sampler(organ_and_lesion, Grid.fixed(16), epoch_steps=8)
    classes = drawing.read(drawing.validation(), training=False)[1]
    assert len(classes) == 4 < len(drawing.windows) / 100 and {1, 2} <= set(np.unique(classes))


def test_false_alarms_are_drawn_again_within_their_share(organ_and_lesion):
    drawing = sampler(organ_and_lesion, Grid.fixed(16), epoch_steps=50, centred=0.7, revisits=0.1)
    for count, expected in ((0, 0), (2, 8), (50, 20)):
        alarms = [[0, 0, -1, column] for column in range(count)]
        assert (drawing.epoch(np.random.default_rng(0), alarms)[:, 2] == -1).sum() == expected


def test_every_bad_case_is_refused_at_once(record):
    good, strange = (record(name, noise(2, 4, 4), noise(2, 4, 4, high=high)) for name, high in (("a", 2), ("b", 3)))
    with pytest.raises(JaxsegError, match=r"2 problems:\n.*b_mask\.nii has label 2.*\n.*a\.nii has no mask"):
        SliceStore.build([good, strange, replace(good, masks=())], Preprocessing(Grid.fixed(4)), BINARY)


def test_a_cache_folder_that_cannot_be_written_is_named(record, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    with pytest.raises(JaxsegError, match=r"cannot be kept in .*cache.*JAXSEG_CACHE"):
        SliceStore.build([], Preprocessing(Grid.fixed(4)), None)
