import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxseg.data.case import Case
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.windows import outputs_for, to_grid
from tests.data.scan_files import disc, noise
from tests.stand_in import stand_in

shapes = st.tuples(st.integers(1, 3), st.integers(1, 50), st.integers(1, 50))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(shapes, max_size=3), st.integers(1, 7))
def test_blended_windows_give_back_every_pixel_in_batches_that_span_cases(shapes, batch_size):
    cases, sizes = [Case.from_array(noise(*shape, 1)) for shape in shapes], []

    def forward(images):
        sizes.append(len(images))
        return np.concatenate([1 - images, images, 0 * images], axis=-1)

    found = stand_in(forward, Preprocessing(Grid.fixed(16, patches=True)), 3, batch_size).predictions(
        cases, probabilities=True
    )
    for case, prediction in zip(cases, found, strict=True):
        assert prediction.case is case
        np.testing.assert_allclose(prediction.probabilities[..., 1:2], case.pixels / 255, atol=1e-5)
        assert np.array_equal(prediction.classes, case.pixels[..., 0] > 127)
    assert set(sizes[:-1]) <= {batch_size}


@pytest.mark.parametrize("shape", [(37, 90), (90, 37), (20, 13), (1100, 700)])
def test_a_letterbox_is_undone_without_a_shift(shape):
    ramps = np.dstack([np.broadcast_to(ramp, shape) for ramp in np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]])
    preprocessing = Preprocessing(Grid.fixed(32), Preprocessing.scalings * 2)
    case = Case.from_array(ramps)
    error = to_grid(preprocessing.slices(case), case, preprocessing)[0] - ramps
    middle = error[shape[0] // 5 : -shape[0] // 5, shape[1] // 5 : -shape[1] // 5]
    assert np.abs(middle * shape).max() < 0.1  # pixels


def test_a_binary_model_is_cut_at_a_half_on_the_inputs_own_grid():
    truth = disc(90, 20)[:61]
    (prediction,) = stand_in(lambda x: x, Preprocessing(Grid.fixed(64))).predictions([Case.from_array(255 * truth)])
    assert (prediction.classes[0] != truth).sum() < 10
    assert prediction.probabilities is None


def test_empty_windows_are_computed_once():
    windows, seen = np.random.default_rng(0).random((200, 2, 2, 1)), []
    windows[np.random.default_rng(1).random(200) < 0.9] = 0
    found = list(outputs_for(iter(windows), lambda batch: seen.extend(batch) or batch + 1, 2))
    np.testing.assert_array_equal(found, windows + 1)
    assert len(seen) == windows.any((1, 2, 3)).sum() + 1


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.sampled_from([0.7, 1, 1.5]))
def test_leaving_out_the_air_around_a_volume_changes_no_output(data, zoom):
    def forward(images):
        return np.concatenate([0.9 - 0.8 * images, 0.1 + 0.8 * images, 0 * images], axis=-1)

    cases = []
    for shape in data.draw(st.lists(st.tuples(*[st.integers(2, 40)] * 3), min_size=1, max_size=2)):
        box, pixels = tuple(data.draw(st.slices(side)) for side in shape), np.zeros((*shape, 1), np.uint8)
        pixels[box] = noise(*shape, 1)[box]
        cases.append(Case.from_array(pixels))
    grid = Grid((8, 12, 10), 12, "pixel", zoom=zoom, depth_zoom=zoom)
    trimmed, whole = (
        stand_in(forward, Preprocessing(grid, trims=trims), 3).predictions(cases, True) for trims in (True, False)
    )
    for one, other in zip(trimmed, whole, strict=True):
        np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-5)


def test_a_small_body_in_much_air_takes_one_window():
    pixels, seen = np.zeros((40, 40, 40, 1), np.uint8), []
    pixels[10:20, 10:20, 10:20] = 255
    model = stand_in(lambda x: seen.extend(x) or x, Preprocessing(Grid((16, 16, 16), 16, "pixel"), trims=True))
    (prediction,) = model.predictions([Case.from_array(pixels)])
    assert np.array_equal(prediction.classes, pixels[..., 0] > 0) and [one.any() for one in seen] == [False, True]


def test_the_edges_of_windows_leave_no_seams():
    def blind_at_the_edge(images):
        return np.pad(np.ones_like(images)[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1), (0, 0)))

    case, preprocessing = Case.from_array(noise(100, 130)), Preprocessing(Grid.fixed(32, patches=True))
    assert to_grid(blind_at_the_edge(preprocessing.slices(case)), case, preprocessing)[0, 1:-1, 1:-1].min() > 0.9


def test_memory_does_not_grow_with_voxels_times_labels():
    case, preprocessing = Case.from_array(noise(200, 48, 48, 1)), Preprocessing(Grid.fixed(32))
    cleaning = PostProcessing(largest=(1, 2), in_3d=True)
    predictor = stand_in(lambda x: x.repeat(100, axis=-1), preprocessing, 100, 2, postprocessing=cleaning)
    next(predictor.predictions([Case.from_array(noise(2, 48, 48, 1))]))  # imports
    tracemalloc.start()
    try:
        (prediction,) = predictor.predictions([case])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25 * prediction.classes.size  # one byte a label would be 100


def test_a_large_image_never_has_all_its_probabilities_in_memory():
    case, preprocessing = Case.from_array(noise(4000, 200)), Preprocessing(Grid.fixed(64, patches=True))
    tracemalloc.start()
    try:
        (prediction,) = stand_in(lambda x: x.repeat(4, axis=-1), preprocessing, 4, 2).predictions([case])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * prediction.classes.size  # they would take 16 bytes a pixel
