from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.postprocessing.components import decompose_timeline

VALUES = st.just(0.0) | st.floats(0.01, 1e6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    frequency=st.sampled_from(Frequency),
    history=st.lists(VALUES | st.just(np.nan), max_size=60),
    last=VALUES,
    future=st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=20),
)
def test_the_factors_multiply_to_the_value(frequency, history, last, future):
    demand = Series(frequency, date(2020, 1, 1), np.array([*history, last]))
    unadjusted, adjusted = np.array(future).T
    rng = np.random.default_rng(0)
    holidays, seats = rng.lognormal(0, 0.1, (2, len(demand) + len(future)))
    cleaned = demand.values * rng.choice([0, 0.5, 1, 1, 1], len(demand))
    factors = decompose_timeline(demand, cleaned, unadjusted, adjusted, holidays, {"trend": seats})
    expected = np.concatenate([demand.values, adjusted])
    is_known = ~np.isnan(expected)
    np.testing.assert_allclose(np.prod(list(factors.values()), axis=0)[is_known], expected[is_known], rtol=1e-9)
    np.testing.assert_array_equal(factors["trend (driver)"], seats)


def test_the_season_a_level_shift_a_spike_and_an_adjustment_are_separated():
    season = np.exp(0.3 * np.sin(np.arange(96) * np.pi / 6))
    level, spike = np.where(np.arange(96) < 40, 500.0, 1000.0), np.where(np.arange(96) == 72, 1.2, 1.0)
    values = level * season * spike
    demand = Series(Frequency.MONTH, date(2015, 1, 1), values[:84])
    factors = decompose_timeline(demand, 1000 * season[:84], values[84:], 0.9 * values[84:], np.ones(96), {})
    assert factors["trend"] == pytest.approx(level, rel=0.02)
    assert factors["season"] == pytest.approx(season, rel=0.02)
    assert factors["outliers"] == pytest.approx(spike, rel=0.02)
    assert factors["adjustments"] == pytest.approx([1] * 84 + [0.9] * 12)
