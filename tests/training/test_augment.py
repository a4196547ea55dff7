import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxseg.data.labels import IGNORE
from jaxseg.training.augment import Augmentation, bilinear

KEYS = jax.random.split(jax.random.key(0), 64)


def many(augmentation, image, classes):
    return jax.device_get(jax.jit(jax.vmap(augmentation, (0, None, None)))(KEYS, image, classes))


@pytest.fixture
def square():
    classes = np.zeros((40, 48), np.uint8)
    classes[4:12, 3:13] = 1
    return np.where(classes, 0.9, 0.2).astype(np.float32)[..., None].repeat(2, -1), classes


def test_sampling_is_scipys():
    rng = np.random.default_rng(0)
    image, places = rng.random((5, 7, 1), np.float32), rng.uniform(-3, 10, (2, 200)).astype(np.float32)
    expected = ndimage.map_coordinates(image[..., 0], places, order=1, mode="grid-constant")
    np.testing.assert_allclose(bilinear(image, *places)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("crop", [None, 16])
def test_the_mask_follows_the_image_and_a_fixed_channel_keeps_its_values(square, crop):
    images, classes = many(Augmentation(crop, flips=(0, 1), fixed=(0,)), *square)
    assert set(np.unique(classes)) == {0, 1, IGNORE}
    assert ((images[..., 0] > 0.55) == (classes == 1))[classes != IGNORE].mean() > 0.995
    brightest = images[(classes == 1).sum((1, 2)) > 20].max((1, 2))
    np.testing.assert_allclose(brightest[:, 0], 0.9, atol=1e-5)
    assert brightest[:, 1].std() > 0.03


@pytest.mark.parametrize("flips", [(), (0,), (1,)])
def test_without_strength_only_the_given_flips_remain(square, flips):
    _, classes = many(Augmentation(flips=flips).scaled(0), *square)
    assert {one.tobytes() for one in classes} == {square[1].tobytes(), np.flip(square[1], flips).tobytes()}


def test_a_truncated_window_ends_in_black_background(square):
    image, classes = np.ones((24, 24, 1), np.float32), np.ones((24, 24), np.uint8)
    images, classes = many(Augmentation(truncated=0.5).scaled(0), image, classes)
    assert np.array_equal(images[..., 0] > 0, classes == 1) and set(np.unique(classes)) == {0, 1}
    assert 0.25 < (classes == 0).any((1, 2)).mean() < 0.7 and classes[:, 11:13, 11:13].all()


def test_the_margin_holds_all_that_a_window_reaches():
    augmentation = Augmentation(16, roams=False)
    side = 16 + 2 * augmentation.margin
    _, classes = many(augmentation, np.ones((side, side, 1), np.float32), np.ones((side, side), np.uint8))
    assert (classes == 1).all() and side < 36
