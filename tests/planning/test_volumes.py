import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxseg.data.case import Geometry
from jaxseg.data.grid import Grid
from jaxseg.planning.volumes import Levels, with_window
from tests.planning.planned import planned


def volumes(shape):
    masks = np.zeros((4, *shape), np.uint8)
    masks[:, 2:-2, 8:20, 8:20] = 1
    return np.random.default_rng(0).integers(0, 99, masks.shape, np.uint8) + 100 * masks, masks


@pytest.mark.parametrize(
    ("slices", "thickness", "chosen", "model"),
    [
        (32, 1.5, {}, "unet_3d"),
        (32, 8, {}, "unet_light"),
        (8, 1.5, {}, "unet_light"),
        (32, 1.5, {"size": 32}, "unet_light"),
    ],
)
def test_the_default_is_3d_for_many_thin_slices_unless_a_setting_is_for_2d(slices, thickness, chosen, model):
    plan, _ = planned(*volumes((slices, 32, 32)), (thickness, 1.2, 1.2), **chosen)
    assert plan.spec.name == model and ("in 3D" in plan.notes[-1]) == (model == "unet_3d")


def test_thick_slices_wait_until_the_other_axes_are_as_coarse():
    plan, _ = planned(*volumes((16, 64, 64)), (5, 1.2, 1.2), model="unet_3d")
    options = plan.spec.encoders[0].options
    assert options["kernels"][:3] == [[1, 3, 3], [1, 3, 3], [3, 3, 3]] and options["downsampling"][1] == [1, 2, 2]


def test_a_longer_run_gets_a_wider_network_and_a_larger_patch():
    short, long = (planned(*volumes((32, 32, 32)), (1.2,) * 3, steps=steps)[0].config for steps in (1000, 500_000))
    assert long.width > short.width and long.crop > short.crop


def test_a_width_chooses_the_3d_model():
    config = planned(*volumes((16, 32, 32)), (5, 1.2, 1.2), width=8)[0].config
    assert (config.model, config.width) == ("unet_3d", 8)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.tuples(*[st.integers(2, 600)] * 3), st.floats(0.3, 10), st.integers(8, 128), st.integers(1, 120))
def test_the_levels_divide_the_patch_and_the_window(shape, thickness, crop, outputs):
    spacing = (thickness, 1.1, 1.1)
    grid, scans = Grid((2, 1, 1), max(shape[1:]), "spacing", spacing), [Geometry(shape, spacing)]
    levels = Levels.of(grid, scans, crop)
    window, steps = with_window(grid, scans, levels, outputs).patch, np.prod(levels.strides, axis=0)
    assert not (levels.patch % steps).any() and not (window % steps).any() and window[0] > 1
    assert math.prod(window) * outputs <= max(2**24, math.prod(levels.patch) * outputs)
