import io
import sys

import imagecodecs
import numpy as np
import pytest
import tensorflow_datasets as tfds

from jaxseg.data.dataset import open_dataset
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from tests.data.small_sets import column, noise, square


def encoded(array):
    return io.BytesIO(imagecodecs.png_encode(array))


def picture(key, dtype, channels):
    return noise(key, (16, 16, channels)).astype(dtype) * dtype(1 if dtype == np.uint8 else 251)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)

    def example(split, n, dtype, channels):
        image, mask = encoded(picture((split, n), dtype, channels)), encoded(square())
        return {"image": image, "segmentation_mask": mask, "label": n % 2, "patient_id": f"{split}{n}"}

    def build_set(dtype=np.uint8, channels=3, **sizes):
        with tfds.core.registered.skip_registration():

            class TinyScans(tfds.core.GeneratorBasedBuilder):
                VERSION = tfds.core.Version("1.0.0")

                def _info(self):
                    features = {
                        "image": tfds.features.Image(shape=(None, None, channels), dtype=dtype),
                        "segmentation_mask": tfds.features.Image(shape=(None, None, 1)),
                        "label": tfds.features.ClassLabel(names=["cyst", "stone"]),
                        "patient_id": tfds.features.Text(),
                    }
                    return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

                def _split_generators(self, dl_manager):
                    return {split: self._generate_examples(split) for split in sizes}

                def _generate_examples(self, split):
                    yield from ((n, example(split, n, dtype, channels)) for n in range(sizes[split]))

        TinyScans(file_format="array_record").download_and_prepare()
        return open_dataset("tfds:tiny_scans", masks=True)

    return build_set


def test_splits_patients_classes_and_pixels_carry_over_without_tensorflow(build):
    dataset = build(train=3, validation=1, test=2, unlabelled=1)
    assert [len(dataset.part(part)) for part in ("train", "val", "test")] == [3, 1, 2]
    (record,) = dataset.part("val")
    assert (record.patient, record.label) == ("validation0", "cyst") and "unlabelled" in dataset.notes[0]
    case = read_case(record)
    np.testing.assert_array_equal(case.pixels[0], noise(("validation", 0), (16, 16, 3)))
    np.testing.assert_array_equal(case.mask[0], square())
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bit_pictures_keep_their_depth(build, channels):
    (record,) = build(np.uint16, channels, train=2, validation=1).part("val")
    np.testing.assert_array_equal(read_case(record).pixels[0], picture(("validation", 0), np.uint16, channels))


def test_a_set_in_one_piece_is_split_here(build):
    assert set(column(build(train=6).records, "split")) == {"train", "val", "test"}


def test_an_unknown_set_is_refused_briefly(build):
    with pytest.raises(JaxsegError, match="tfds:no_such_scans cannot be opened") as error:
        open_dataset("tfds:no_such_scans", masks=True)
    assert "\n" not in str(error.value)
