from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers.extrapolation import (
    extrapolate_decay,
    extrapolate_growth,
    extrapolate_random_walk,
    extrapolate_seasonal,
)

DAY, WEEK, MONTH, QUARTER = Frequency


def build_series(values, frequency=MONTH):
    return Series(frequency, date(2010, 1, 1), np.array(values, dtype=float))


def test_constant_growth_continues():
    truth = 100 * 1.006 ** np.arange(48)
    assert extrapolate_growth(build_series(truth[:40], QUARTER), 8) == pytest.approx(truth[40:], rel=1e-3)


@pytest.mark.parametrize("shocks", [[0.9], [0.9, 0.98]])
def test_a_shock_or_a_rebound_does_not_change_the_trend(shocks):
    values = 100 * 1.005 ** np.arange(40)
    values[-len(shocks) :] *= shocks
    assert extrapolate_growth(build_series(values, QUARTER), 4)[-1] / values[-1] == pytest.approx(1.02, abs=0.01)


def test_a_spike_decays_to_the_median_level():
    path = extrapolate_decay(build_series([1] * 60 + [41]), 36)
    assert path[0] > 30 and (np.diff(path) < 0).all() and path[-1] < 2


@pytest.mark.parametrize("frequency", list(Frequency))
def test_the_season_recurs_although_one_year_collapsed(frequency):
    year = round(frequency.periods_per_year)
    truth = 50 * np.exp(0.4 * np.sin(2 * np.pi * np.arange(8 * year) / frequency.periods_per_year))
    values = truth[: 7 * year].copy()
    values[round(4.2 * year) : 5 * year] *= 0.05
    assert extrapolate_seasonal(build_series(values, frequency), year) == pytest.approx(truth[7 * year :], rel=0.12)


def test_weekdays_recur_and_values_may_be_negative():
    week = [-3, -2, -2, -1, 0, 4, 5]
    assert extrapolate_seasonal(build_series(week * 10, DAY), 14) == pytest.approx(week * 2, abs=0.3)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([0] * 58 + [1] * 2, [1] * 12),
        ([0] * 20 + [1] + [0] * 36 + [1, 1, 0], [0] * 12),
        (([0] * 11 + [1]) * 5, [0] * 11 + [1]),
    ],
    ids=["switched once", "passing events", "every December"],
)
def test_a_binary_series_stays_binary(history, expected):
    assert extrapolate_seasonal(build_series(history), 12).tolist() == expected


@given(
    st.sampled_from([extrapolate_growth, extrapolate_decay, extrapolate_seasonal, extrapolate_random_walk]),
    st.sampled_from(list(Frequency)),
    st.integers(4, 900),
    st.integers(0, 99),
)
def test_extrapolation_is_scale_equivariant_and_independent_of_the_horizon(extrapolator, frequency, length, seed):
    values = np.exp(np.random.default_rng(seed).normal(0, 0.05, length).cumsum())
    path = extrapolator(build_series(values, frequency), 30)
    assert (path > 0).all()
    assert extrapolator(build_series(values * 1000, frequency), 10) == pytest.approx(path[:10] * 1000)
    assert len(extrapolator(build_series(values, frequency), 0)) == 0
