"""The real plan, with a stand-in for a network: it is sure only of discs of the size that it was trained on."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from jaxseg import Config
from jaxseg.data.case import Case
from jaxseg.planning.plan import make_plan
from jaxseg.planning.recipes import resolve
from jaxseg.reporting.console import Remarks
from jaxseg.workflows.prepare import read_data
from tests.data.scan_files import volume
from tests.planning.planned import planned
from tests.stand_in import stand_in

RADIUS = 10


def scan(seed, side=128, pixel=1.0, dtype=np.uint8):
    """A disc in a body, as a scan of `side` pixels of that size shows it."""
    rng = np.random.default_rng(seed)
    places = (np.moveaxis(np.indices((side, side)), 0, -1) + 0.5 - side / 2) * pixel
    mask = np.linalg.norm(places - rng.uniform(-6, 6, 2), axis=-1) < RADIUS
    image = (np.linalg.norm(places, axis=-1) < 50) * rng.integers(76, 85, mask.shape) + 120 * mask
    return image.astype(dtype), mask.astype(np.uint8)


def network(images):
    outputs = np.zeros((*images.shape[:-1], 1), np.float32)
    for image, output in zip(images[..., 0], outputs, strict=True):
        pieces = ndimage.label(image > 0.55)[0]
        usual = np.abs(np.log(np.bincount(pieces.ravel()).clip(min=1) / (np.pi * RADIUS**2))) < 0.6
        output[..., 0] = np.where(usual[pieces], 0.99, 0.3) * (pieces > 0)
    return outputs


def trained(spacing=None, **options):
    plan, _ = planned(*zip(*(scan(seed, **options) for seed in range(10)), strict=True), spacing)
    return stand_in(network, plan.preprocessing, remark=Remarks())


def dice(found, truth):
    return 2 * np.sum(found & truth) / (found.sum() + truth.sum())


@pytest.mark.parametrize(("side", "pixel"), [(48, 1), (256, 1), (64, 2), (256, 0.5), (80, 0.5)])
def test_scans_with_a_spacing_are_seen_in_millimetres(side, pixel):
    model, (image, mask) = trained(0.8), scan(20, side, pixel)
    assert dice(model.predict(image, spacing=0.8 * pixel), mask) > 0.95 and not model.remark.lines()


@pytest.mark.parametrize(
    ("side", "pixel", "taken"), [(48, 1, "crop"), (256, 1, "crop"), (64, 2, "resolution"), (256, 0.5, "resolution")]
)
def test_without_one_the_evidence_decides_and_says_so(side, pixel, taken):
    model, (image, mask) = trained(), scan(20, side, pixel)
    assert dice(model.predict(image), mask) > 0.95
    assert taken in model.remark.lines()[0]
    assert not replace(model, scale="field" if taken == "crop" else "pixel").predict(image).any()


def test_a_training_header_that_lies_is_named_and_overruled(tmp_path):
    for seed in range(10):
        for name, array in zip((f"{seed}.nii", f"{seed}_mask.nii"), scan(seed), strict=True):
            volume(tmp_path / name, array[None], spacing=(0.3, 0.3, 1) if seed else (1, 1, 1))
    config = resolve(Config(data=tmp_path, weights="none", steps=100))
    plan = make_plan(config, dataset := read_data(config))
    grid = plan.preprocessing.grid
    assert len({grid.resized(one, grid.scales(one)[0]) for one in dataset.geometries.values()}) == 1
    assert "The spacing of 1 scan" in plan.notes[0]


@pytest.mark.parametrize("side", [48, 300])
def test_intensities_do_not_move_with_the_field(side):
    prepared = trained(0.8, dtype=np.uint16).preprocessing
    whole, other = (next(prepared.scaled(Case.from_array(scan(20, n, dtype=np.uint16)[0]))) for n in (128, side))
    assert other.max() == pytest.approx(whole.max(), rel=0.2)
