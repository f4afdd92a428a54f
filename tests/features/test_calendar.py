from datetime import date

import numpy as np
import pytest
from dateutil.easter import easter

from tests.simulated_markets import START, compute_normal_demand, get_month, run_forecast, simulate_demand
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.calendar import CalendarParameters, build_calendar_regressors, list_trip_countries


def build_groups(first, count, countries=(), frequency=Frequency.MONTH, aggregation="sum"):
    series = Series(frequency, first, np.arange(count, dtype=float))
    return {
        group.name: group
        for group in build_calendar_regressors(series, 0, countries, Measure(aggregation), 0.06, CalendarParameters())
    }


@pytest.mark.parametrize(
    ("feast", "column", "year", "in_month"),
    [
        ("easter", 1, 2016, 3),
        ("easter", 1, 2019, 4),
        ("carnival", 0, 2019, 3),
        ("whitsun", 1, 2019, 6),
        ("lunar_new_year", 1, 2023, 1),
        ("lunar_new_year", 1, 2024, 2),
        ("mid_autumn", 0, 2017, 10),
        ("ramadan_and_eid", 0, 2019, 5),
        ("eid_al_adha", 0, 2019, 8),
    ],
)
def test_feast_regressor_peaks_in_the_month_of_the_feast(feast, column, year, in_month):
    values = build_groups(date(year, 1, 1), 12)[feast].columns[:, column]
    assert values.argmax() + 1 == in_month
    assert values.sum() == pytest.approx(0, abs=0.1)


def test_easter_regressor_moves_between_quarters():
    early, late = (build_groups(date(year, 1, 1), 4, frequency=Frequency.QUARTER)["easter"] for year in (2016, 2019))
    assert early.columns[0, 1] > 0 > late.columns[0, 1]


@pytest.mark.parametrize(
    ("country", "feasts"),
    [
        ("DEU", {"easter", "whitsun"}),
        ("KOR", {"lunar_new_year", "mid_autumn"}),
        ("SAU", {"ramadan_and_eid", "eid_al_adha"}),
        ("ARG", {"easter", "carnival"}),
    ],
)
def test_country_raises_the_prior_of_its_own_feasts(country, feasts):
    with_country, without = build_groups(START, 24, [country]), build_groups(START, 24)
    assert {
        name for name in without if with_country[name].prior_probability > without[name].prior_probability
    } == feasts


def test_trip_countries_include_market_and_dataset_countries():
    dataset = Dataset(country="United States", market={"Seoul": {"country": "KR"}})
    assert [list_trip_countries(dataset, name) for name in ("Seoul", "EL", "Other")] == [
        ("KOR", "USA"),
        ("GRC", "USA"),
        ("USA",),
    ]


def test_easter_effect_is_estimated_without_a_country():
    good_fridays = {date.fromordinal(easter(year).toordinal() - 2).replace(day=1) for year in range(2001, 2017)}
    easter_factor = np.array([1.25 if get_month(index) in good_fridays else 1 for index in range(192)])
    result = run_forecast(simulate_demand(before=180) * easter_factor[:180])
    # Easter 2016 was in March, after two years in April.
    assert result.get_points()[2:4] == pytest.approx((compute_normal_demand(192) * easter_factor)[182:184], rel=0.06)
    assert "easter" in result.forecast.fits["structural"]["a"].summary.specification


def test_no_feast_is_selected_without_a_feast_effect():
    specification = run_forecast(simulate_demand(before=150)).forecast.fits["structural"]["a"].summary.specification
    assert not any(word in specification for word in ("easter", "lunar", "ramadan", "eid", "carnival", "autumn"))


def test_weekday_counts_and_leap_days_are_forecast():
    days = np.arange("2001-01-01", "2013-01-01", dtype="datetime64[D]")
    daily = np.where(np.is_busday(days), 100.0, 180.0)
    truth = np.bincount((days.astype("datetime64[M]") - np.datetime64("2001-01")).astype(int), daily)
    noisy = truth[:132] * np.exp(0.003 * np.random.default_rng(0).standard_normal(132))
    assert run_forecast(noisy).get_points() == pytest.approx(truth[132:], rel=0.015)


def test_averaged_measure_has_no_leap_day_effect():
    assert "leap_day" not in build_groups(START, 24, aggregation="mean")
    assert run_forecast(simulate_demand(before=36, noise=0.001), aggregate="mean").compute_ratios()[1] == pytest.approx(
        1, abs=0.01
    )


@pytest.mark.parametrize("year", [1800, 2200])
def test_feast_regressors_are_zero_outside_the_holiday_tables(year):
    assert not build_groups(date(year, 1, 1), 24)["lunar_new_year"].columns.any()
