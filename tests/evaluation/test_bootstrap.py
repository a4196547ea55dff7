import numpy as np
import pytest
from scipy import stats

from jaxseg.errors import JaxsegError
from jaxseg.evaluation.bootstrap import dice_difference, intervals


def run(dice, slices=1):
    return [
        {"name": f"{patient}.nii", "slice": str(index), "patient": str(patient), "dice": str(value)}
        for patient, value in enumerate(dice)
        for index in range(slices)
    ]


def test_the_interval_is_paired_and_agrees_with_scipy():
    rng = np.random.default_rng(0)
    base, gain = rng.uniform(0.1, 0.8, 40), rng.normal(0.02, 0.02, 40)
    found = dice_difference([run(base + gain)], [run(base)[::-1]])
    expected = stats.bootstrap([gain], np.mean, method="percentile", random_state=rng).confidence_interval
    assert found.estimate == pytest.approx(gain.mean())
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=7e-4)


def test_more_slices_of_the_same_patients_do_not_narrow_it():
    first, second = np.random.default_rng(0).random((2, 8))
    few, many = (dice_difference([run(first, slices)], [run(second, slices)]) for slices in (1, 30))
    assert many == pytest.approx(few)


def test_seeds_are_averaged_and_empty_slices_left_out():
    assert dice_difference([run([1, ""]), run([0.5, 0])], [run([0.5, ""])]).estimate == (1 + 0.25) / 2 - 0.5


def test_one_patient_gives_no_interval_and_other_slices_no_pairing():
    assert np.isnan(dice_difference([run([1], 9)], [run([0], 9)]).low)
    with pytest.raises(JaxsegError, match="different slices"):
        dice_difference([run([1, 1])], [run([1])])


def test_an_interval_has_the_width_of_its_patients_however_many_slices_repeat_them():
    dice = np.random.default_rng(0).normal(0.7, 0.1, 200)
    rows = [{"patient": index, "dice": value} for index, value in enumerate(dice)]
    (once,), (repeated,) = intervals(rows, ["dice"]), intervals(5 * rows, ["dice"])
    np.testing.assert_allclose(once, dice.mean() + np.array([-1.96, 1.96]) * dice.std() / 200**0.5, atol=1.5e-3)
    np.testing.assert_allclose(repeated, once)
