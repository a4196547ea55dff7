import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxseg.evaluation import metrics

COUNTS = np.array([[10, 2, 0, 0], [1, 3, 0, 0], [4, 0, 0, 0], [0, 0, 0, 0]])
EXPECTED = {
    metrics.dice: [20 / 27, 6 / 9, 0, np.nan],
    metrics.iou: [10 / 17, 3 / 6, 0, np.nan],
    metrics.sensitivity: [10 / 12, 3 / 4, 0, np.nan],
    metrics.precision: [10 / 15, 3 / 5, 0, np.nan],
    metrics.ccr: 13 / 20,
    metrics.background_ccr: 12 / 20,
}


@pytest.mark.parametrize("score", EXPECTED)
def test_one_formula_serves_numpy_and_jax(score):
    assert isinstance(score(COUNTS), np.ndarray)
    np.testing.assert_allclose(score(COUNTS), EXPECTED[score])
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        batched = jax.jit(jax.vmap(score))(np.stack([COUNTS, COUNTS]))
    np.testing.assert_allclose(batched[1], EXPECTED[score], rtol=1e-6)


def test_confusion_ignores_unknown_truth_and_does_not_overflow_uint8():
    predicted, truth = np.array([[19, 3, 3, 0]], np.uint8), np.array([[19, 18, 255, 20]], np.uint8)
    (counts,) = np.asarray(jax.jit(jax.vmap(lambda p, t: metrics.confusion(p, t, 20)))(predicted, truth))
    assert (counts.sum(), counts[19, 19], counts[18, 3]) == (2, 1, 1)


def test_an_absent_class_does_not_poison_gradients():
    gradient = jax.jit(jax.grad(lambda counts: jnp.nanmean(metrics.dice(counts))))(COUNTS.astype(np.float32))
    assert np.isfinite(gradient).all()
    assert gradient[1, 1] > 0 > gradient[1, 0]


def test_soft_dice_is_dice_on_hard_masks_and_leaves_ignored_pixels_alone():
    predicted, truth, weights = np.eye(2)[[0, 1, 1, 1]], np.eye(2)[[0, 0, 1, 0]], np.array([1, 1, 1, 0])
    value, gradient = jax.jit(jax.value_and_grad(lambda p: metrics.soft_dice(p, truth, weights)[1]))(predicted)
    assert value == pytest.approx(2 / 3, abs=1e-4)
    assert np.sign(gradient[:, 1]).tolist() == [-1, -1, 1, 0]


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match="shape"):
        metrics.confusion(np.zeros((4, 4, 1)), np.zeros((4, 4)), 2)
    with pytest.raises(ValueError, match="shape"):
        metrics.soft_dice(np.zeros((4, 4, 1)), np.zeros((4, 4)))
