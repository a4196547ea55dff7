import numpy as np
import pytest

from jaxseg.data.dataset import open_dataset
from jaxseg.data.read import read_case
from jaxseg.data.sources.cached import Example, cached_set
from jaxseg.data.sources.demo import phantom
from jaxseg.errors import JaxsegError


def test_the_demo_is_a_split_set_that_calls_itself_synthetic():
    dataset = open_dataset("demo", masks=True)
    assert [len(dataset.part(part)) for part in ("train", "val", "test")] == [96, 12, 12]
    assert dataset.synthetic and "synthetic" in dataset.notes[0] and dataset.class_names == ["ring", "solid"]
    for case in map(read_case, dataset.records):
        lesion, pixels = case.mask > 0, case.pixels[..., 0]
        assert 0.005 < lesion.mean() < 0.1 and pixels[lesion].mean() > 2 * pixels[~lesion].mean()


def test_a_ring_differs_from_a_solid_lesion_only_in_its_core():
    (solid, mask), (ring, _) = phantom(0, 1, ring=False), phantom(0, 1, ring=True)
    assert (solid == ring)[mask == 0].all() and (solid - ring).max() > 50


def test_an_interrupted_set_is_written_again_and_a_finished_one_is_not():
    example = Example("a", {"image": np.eye(2, dtype=np.uint8)}, {})

    def fills_the_disk():
        yield Example("stale", example.arrays, {})
        raise OSError("No space left on device")

    with pytest.raises(JaxsegError, match="No space"):
        cached_set("set", fills_the_disk)
    folder = cached_set("set", lambda: [example])
    assert [path.name for path in folder.glob("images/*")] == ["a.png"]
    assert cached_set("set", fills_the_disk) == folder
