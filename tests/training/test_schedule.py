import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxseg.training.sampler import chances, draw
from jaxseg.training.schedule import Schedule


def timed(durations, decay, seconds):
    """A schedule and its rates, where the steps take `durations` in turn."""
    now, rates = 0.0, []
    schedule = Schedule(sys.maxsize, 5, decay, seconds, clock=lambda: now)
    while len(rates) < schedule.steps:
        for rate in schedule.rates(len(rates), 7):
            now += durations[len(rates) % len(durations)]
            rates.append(rate)
    return schedule, rates, now


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.05, 40), min_size=1, max_size=30), st.sampled_from([0, 0.2, 0.5, 0.9]))
def test_the_resulting_steps_repeat_the_rates_however_the_clock_ran(durations, decay):
    schedule, rates, _ = timed(durations, decay, 30)
    assert rates == list(Schedule(schedule.steps, 5, decay).rates(0, schedule.steps + 1))


@pytest.mark.parametrize("decay", [0, 0.5])
def test_the_steps_fill_the_time(decay):
    _, rates, taken = timed([0.1] * 9 + [0.6], decay, 60)
    assert taken == pytest.approx(60, rel=0.03)
    assert rates[0] == 0.2 and max(rates) == 1 and (rates[-1] < 0.01) == bool(decay)


def test_foreground_is_drawn_more_often_but_never_less():
    present = [()] * 90 + [(1,)] * 9 + [(2,)]
    drawn = np.bincount(draw(chances(present, 0.7), 1000, np.random.default_rng(0)), minlength=100)
    assert drawn[90:].sum() == pytest.approx(700, abs=10) and drawn[99] == pytest.approx(350, abs=1)
    assert set(drawn[:90]) == {3, 4}
    np.testing.assert_allclose(chances([(), (1,), (1,), (1,)], 0.5), 0.25)
    np.testing.assert_allclose(chances([(), ()], 0.5), 0.5)
