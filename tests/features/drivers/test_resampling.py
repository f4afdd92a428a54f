from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers.resampling import interpolate_gaps, resample_series

DAY, WEEK, MONTH, QUARTER = Frequency
ANCHOR = date(2018, 1, 1)


@given(st.integers(0, 400), st.integers(200, 500), st.sampled_from([(WEEK, "1w"), (MONTH, "1mo"), (QUARTER, "1q")]))
def test_days_average_to_whole_periods_as_in_polars(offset, count, target):
    frequency, every = target
    days = Series(DAY, ANCHOR + timedelta(offset), np.random.default_rng(offset).normal(size=count))
    expected = (
        pl.DataFrame({"day": days.periods, "value": days.values})
        .group_by_dynamic("day", every=every)
        .agg(pl.col.value.mean(), pl.len())
        .filter(pl.col.len == (pl.col.day.dt.offset_by(every) - pl.col.day).dt.total_days())
    )
    result = resample_series(days, frequency, ANCHOR)
    assert result.periods.tolist() == expected["day"].to_list()
    assert result.values == pytest.approx(expected["value"].to_numpy())


def test_a_week_counts_towards_each_month_by_its_days():
    weeks = Series(WEEK, date(2021, 1, 31), np.array([7.0, 0, 0, 0, 28]))
    february = resample_series(weeks, MONTH, ANCHOR)
    assert (february.start, february.values.tolist()) == (date(2021, 2, 1), [(6 * 7 + 28) / 28])


def test_weeks_from_sunday_are_moved_to_weeks_from_monday():
    result = resample_series(Series(WEEK, date(2021, 1, 3), np.array([7.0, 14, 70])), WEEK, ANCHOR)
    assert (result.start, result.values.tolist()) == (date(2021, 1, 4), [8, 22])


def test_a_quarter_is_repeated_or_interpolated():
    quarters = Series(QUARTER, ANCHOR, np.array([100.0, 103, 106]))
    assert resample_series(quarters, MONTH, ANCHOR).values == pytest.approx(np.repeat([100, 103, 106], 3))
    assert resample_series(quarters, MONTH, ANCHOR, smooth=True).values[1:8] == pytest.approx(
        np.arange(100, 107), abs=0.03
    )


def test_short_gaps_are_interpolated_and_a_long_gap_truncates_the_series():
    result = interpolate_gaps(Series(QUARTER, ANCHOR, np.array([9, *[np.nan] * 5, 1, np.nan, 3, np.nan])))
    assert (result.start, result.values.tolist()) == (date(2019, 7, 1), [1, 2, 3])
