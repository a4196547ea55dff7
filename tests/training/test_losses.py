import jax
import numpy as np
import pytest

from jaxseg.evaluation.metrics import soft_dice
from jaxseg.training import losses
from tests.arrays import normal


def example(outputs):
    classes = np.random.default_rng(0).integers(max(outputs, 2), size=(3, 20, 20)).astype(np.uint8)
    classes[0], classes[1, :5] = 0, 255
    return normal(3, 20, 20, outputs), classes


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("term", ["cross_entropy", "focal", "dice", "image_dice", "tversky"])
def test_summing_by_image_gives_each_loss_and_ignored_pixels_get_no_gradient(term, outputs):
    logits, classes = example(outputs)

    def summed(logits):
        return losses.total({k: v.sum(0) for k, v in losses.segmentation_sums(logits, classes, [term]).items()})

    alone = getattr(losses, term)(logits, classes)
    value, gradient = jax.jit(jax.value_and_grad(summed))(logits)
    np.testing.assert_allclose(value, alone[classes != 255].mean() if alone.ndim else alone, rtol=1e-4)
    assert np.isfinite(gradient).all() and gradient[2].all() and not gradient[1, :5].any()


def test_a_volume_costs_what_its_pixels_do_in_a_picture():
    logits, classes = example(3)
    terms = ["cross_entropy", "dice", "image_dice"]
    flat = losses.segmentation_sums(logits, classes, terms)
    deep = losses.segmentation_sums(logits.reshape(3, 4, 5, 20, 3), classes.reshape(3, 4, 5, 20), terms)
    for name in flat:
        np.testing.assert_allclose(deep[name], flat[name], rtol=1e-5)


def test_image_dice_counts_a_small_lesion_in_full_and_leaves_out_images_without_one():
    def first(*counts):
        return np.arange(400).reshape(20, 20) < np.reshape(counts, (-1, 1, 1))

    # A large lesion found whole, half of a small one, a false alarm, and a corner of two pixels that is missed.
    truth, predicted = first(300, 8, 0, 2), first(300, 4, 50, 0)
    loss = losses.image_dice(np.where(predicted, 20.0, -20.0)[..., None], truth.astype(int))
    whole, half, smoothing = 1, 2 * 4 / (8 + 4), 1
    assert float(loss) == pytest.approx(1 - (whole + half + smoothing) / (2 + smoothing), abs=1e-5)


def test_dice_is_the_metric_and_tversky_fears_a_miss():
    logits, classes = example(3)
    metric = soft_dice(jax.nn.softmax(logits), jax.nn.one_hot(classes, 3), classes != 255)[1:].mean()
    assert float(losses.dice(logits, classes)) == pytest.approx(1 - float(metric), abs=0.005)
    truth = np.arange(400) < 200
    missing, excessive = (np.where(np.arange(400) < end, 20.0, -20.0)[:, None] for end in (100, 300))
    assert float(losses.tversky(missing, truth.astype(int))) == pytest.approx(70 / 171, abs=1e-4)
    assert float(losses.tversky(excessive, truth.astype(int))) == pytest.approx(30 / 231, abs=1e-4)
