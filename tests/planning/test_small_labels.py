import numpy as np
import pytest

from jaxseg.training.sampler import Sampler
from jaxseg.training.store import SliceStore
from jaxseg.workflows.scoring import failed_labels
from tests.planning.planned import planned


def scan(seed, organ):
    """One lesion three pixels wide in 1024², perhaps beside a large organ."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((1024, 1024), np.uint8)
    mask[100:500, 100:500] = 2 * organ
    top, left = rng.integers(600, 1000, 2)
    mask[top : top + 3, left : left + 3] = 1
    return rng.integers(0, 40, mask.shape, np.uint8) + np.array([0, 200, 90], np.uint8)[mask], mask


@pytest.mark.parametrize("organ", [False, True])
def test_a_tiny_lesion_keeps_its_pixels_and_is_met_in_training_and_validation(organ):
    plan, dataset = planned(*zip(*(scan(seed, organ) for seed in range(5)), strict=True))
    assert plan.preprocessing.grid.zoom == 1
    with SliceStore.build(dataset.records, plan.preprocessing, dataset.labels) as store:
        sampler = Sampler(store, plan.preprocessing.grid, plan.training.sampling, np.zeros((5, 0)))
        drawn = sampler.read(sampler.epoch(np.random.default_rng(0))[:100], training=True)[1]
        assert (drawn == 1).any((1, 2)).mean() > 0.15
        assert (sampler.read(sampler.validation(), training=False)[1] == 1).any()


def test_a_label_that_a_part_lacks_or_that_is_not_learnt_is_named():
    masks = np.zeros((6, 16, 16), np.uint8)
    masks[:, :4], masks[0, 8:12] = 1, 2
    _, dataset = planned(np.random.default_rng(0).integers(0, 255, masks.shape, np.uint8), masks)
    assert sum("case shows label 2" in note for note in dataset.notes) == 2
    (note,) = failed_labels({"per_class": {"liver": {"scan_dice": 0.9}, "cyst": {"scan_dice": 0.01}}})
    assert note.startswith("Label cyst")


@pytest.mark.parametrize(("side", "width", "size"), [(256, 2, 384), (256, 4, 256), (1280, 2, 1280)])
def test_thin_lines_are_enlarged_unless_the_picture_is_large(side, width, size):
    lines = np.broadcast_to(np.arange(side) % 32 - 8 < width, (side, side)) & (np.arange(side) % 32 >= 8)
    images = [np.uint8(100 * lines + 50 + number) for number in range(6)]
    assert planned(images, [np.uint8(lines)] * 6)[0].config.size == size
