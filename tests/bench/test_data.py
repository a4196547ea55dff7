import numpy as np
import pytest
from PIL import Image

from bench.data import describe
from bench.data_probes import checking, isolated, preparing, refusing
from bench.data_sets import enlarge, oversized_files, synthetic_ct
from bench.harness import BenchError
from jaxseg.data.dataset import open_dataset
from jaxseg.data.read import read_case
from jaxseg.files import write_csv


def test_a_larger_set_has_new_patients_and_pixels_and_masks_that_still_fit(tmp_path):
    rows = []
    for index, split in enumerate(("train", "train", "val", "test")):
        pixels = np.random.default_rng(index).integers(256, size=(16, 16), dtype=np.uint8)
        rows.append({"image": f"{index}.png", "mask": f"m{index}.png", "patient": index, "split": split})
        Image.fromarray(pixels).save(tmp_path / rows[-1]["image"])
        Image.fromarray(pixels // 128).save(tmp_path / rows[-1]["mask"])
    write_csv(tmp_path / "manifest.csv", rows)

    larger = enlarge(tmp_path / "manifest.csv", tmp_path / "larger", copies=3)
    data = open_dataset(str(larger), masks=True)
    assert len({record.patient for record in data.records}) == len(set(data.digests)) == 12
    last = read_case(data.records[-1])
    np.testing.assert_array_equal(last.mask, last.pixels[..., 0] // 128)
    figures = preparing(larger, size=16, batch=4)
    assert (figures["slices"], figures["training_slices"]) == (12, 6)


def test_only_a_refusal_for_size_counts(tmp_path):
    for path in oversized_files(tmp_path):
        assert refusing(path) == {}
    with pytest.raises(BenchError, match="does not pass"):
        checking(path, tmp_path, mask=path)
    with pytest.raises(BenchError, match="is not refused"):
        refusing(synthetic_ct(tmp_path, slices=2)[0])
    with pytest.raises(BenchError, match="not for its size"):
        refusing(tmp_path / "missing.png")


def test_the_memory_cap_binds():
    with pytest.raises(MemoryError):
        isolated(bytes, 5_000_000_000, cap=4_000_000_000)


def test_shares_are_of_an_epoch_over_the_training_slices():
    prepared = {
        "slices": 100,
        "training_slices": 80,
        "prepare_seconds": 2,
        "draw_seconds": 0.4,
        "peak_bytes": 0,
    }
    text = describe({"seconds": 3, "peak_bytes": 0}, prepared, image_ms=250)
    _, check, prepare, draw = (" ".join(line.split()) for line in text.splitlines())
    assert check.endswith("30.000 ms a slice peak 0.00 GB")
    assert prepare.endswith("20.000 ms a slice peak 0.00 GB 10.0% of an epoch")
    assert draw.endswith("5.000 ms a slice peak 0.00 GB 2.0% of an epoch")
