import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxseg.data.case import Case
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.windows import predict_cases, to_grid
from tests.data.scan_files import disc, noise

shapes = st.tuples(st.integers(1, 3), st.integers(1, 50), st.integers(1, 50))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(shapes, max_size=3), st.integers(1, 7))
def test_blended_windows_give_back_every_pixel_in_batches_that_span_cases(shapes, batch_size):
    cases, sizes = [Case.from_array(noise(*shape, 1)) for shape in shapes], []

    def forward(images):
        sizes.append(len(images))
        return np.concatenate([1 - images, images], axis=-1)

    found = predict_cases(cases, Preprocessing(16, patches=True), forward, batch_size=batch_size, probabilities=True)
    for case, prediction in zip(cases, found, strict=True):
        assert prediction.case is case
        np.testing.assert_allclose(prediction.probabilities[..., 1:], case.pixels / 255, atol=1e-5)
        assert np.array_equal(prediction.classes, case.pixels[..., 0] > 127)
    assert set(sizes[:-1]) <= {batch_size}


@pytest.mark.parametrize("shape", [(37, 90), (90, 37), (20, 13), (1100, 700)])
def test_a_letterbox_is_undone_without_a_shift(shape):
    ramps = np.dstack([np.broadcast_to(ramp, shape) for ramp in np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]])
    preprocessing = Preprocessing(32, Preprocessing.scalings * 2)
    case = Case.from_array(ramps)
    error = to_grid(preprocessing.slices(case), case, preprocessing)[0] - ramps
    middle = error[shape[0] // 5 : -shape[0] // 5, shape[1] // 5 : -shape[1] // 5]
    assert np.abs(middle * shape).max() < 0.1  # pixels


def test_a_binary_model_is_cut_at_a_half_on_the_inputs_own_grid():
    truth = disc(90, 20)[:61]
    (prediction,) = predict_cases([Case.from_array(255 * truth)], Preprocessing(64), lambda x: x, batch_size=2)
    assert (prediction.classes[0] != truth).sum() < 10
    assert prediction.probabilities is None


def test_the_edges_of_windows_leave_no_seams():
    def blind_at_the_edge(images):
        return np.pad(np.ones_like(images)[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1), (0, 0)))

    case, preprocessing = Case.from_array(noise(100, 130)), Preprocessing(32, patches=True)
    assert to_grid(blind_at_the_edge(preprocessing.slices(case)), case, preprocessing)[0, 1:-1, 1:-1].min() > 0.9


def test_a_large_image_never_has_all_its_probabilities_in_memory():
    case, preprocessing = Case.from_array(noise(4000, 200)), Preprocessing(64, patches=True)
    tracemalloc.start()
    try:
        (prediction,) = predict_cases([case], preprocessing, lambda x: x.repeat(4, axis=-1), batch_size=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * prediction.classes.size  # they would take 16 bytes a pixel
