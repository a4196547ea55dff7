from dataclasses import replace

import numpy as np
import pytest

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.labels import IGNORE, LabelScheme
from jaxseg.data.preprocessing import Preprocessing, fit_preprocessing, summarise
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.training.store import SliceStore
from tests.data.scan_files import noise, volume

BINARY = LabelScheme((0, 1))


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
    preprocessing = fit_preprocessing([summarise(case) for case in cases], size=16, patches=patches)
    expected = [preprocessing.slices(case) for case in cases]
    with SliceStore.build(records, preprocessing, None) as store:
        images, classes = store.batch(range(len(store))[::-1])
        assert np.array_equal(images[::-1], np.concatenate(expected))
        assert classes is None
        assert np.bincount(store.owners).tolist() == [len(slices) for slices in expected]
        assert store.fixed != patches
        assert not any((tmp_path / "cache").iterdir())


def test_padding_and_the_ignore_label_are_ignored(record):
    mask = np.tile([0, 0, 4, 4, 9, 9, 0, 0], (1, 4, 1))
    records = [record("a", noise(1, 4, 8), mask)]
    with SliceStore.build(records, Preprocessing(4), LabelScheme((0, 4), ignore=9)) as store:
        padding, row = [IGNORE] * 4, [0, 1, IGNORE, 0]
        assert store.batch([0])[1].tolist() == [[padding, row, row, padding]]


def test_random_patches_stay_aligned_and_find_a_rare_lesion(record):
    pixels = noise(1, 200, 300, high=200)
    pixels[0, 50:53, 290:293] = 255
    with SliceStore.build([record("a", pixels, pixels > 250)], Preprocessing(16, patches=True), BINARY) as store:
        images, classes = store.batch([0] * 200, np.random.default_rng(0))
        assert np.array_equal(store.batch([0] * 200, np.random.default_rng(0))[0], images)
    assert np.array_equal(classes, images[..., 0] == 1)
    assert 0.2 < classes.any(axis=(1, 2)).mean() < 0.5
    assert len(np.unique(images, axis=0)) > 150


def test_every_bad_case_is_refused_at_once(record):
    good, strange = (record(name, noise(2, 4, 4), noise(2, 4, 4, high=high)) for name, high in (("a", 2), ("b", 3)))
    with pytest.raises(JaxsegError, match=r"2 problems:\n.*b_mask\.nii has label 2.*\n.*a\.nii has no mask"):
        SliceStore.build([good, strange, replace(good, masks=())], Preprocessing(4), BINARY)


def test_a_cache_folder_that_cannot_be_written_is_named(record, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    with pytest.raises(JaxsegError, match=r"cannot be kept in .*cache.*JAXSEG_CACHE"):
        SliceStore.build([], Preprocessing(4), None)
