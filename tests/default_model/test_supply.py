"""Closed seasons and capacity, through the public API, at every frequency."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import tourcast_dagster
from tourcast_dagster.domain.closed_seasons import fill_closed_seasons, flag_closed_seasons, predict_closed_seasons
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.preprocessing.capacity import CapacityParameters, detect_capacity, impute_censored

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DRAW_COUNT = 60


def list_periods(frequency, years):
    start = date(2018, 1, 1)
    return frequency.list_periods(start, frequency.count_steps(start, date(2017 + years, 12, 31)) + 1)


def get_months(periods):
    return periods.astype("datetime64[M]").astype(int) % 12 + 1


def simulate_demand(periods, seed, sd=0.03, growth=0.0):
    """Return the expected and the observed demand, which peak in July."""
    years = (periods - periods[0]).astype(float) / 365.25
    expected = 10_000 * np.exp(growth * years - 0.3 * np.cos(2 * np.pi * years))
    return expected, np.round(expected * np.exp(sd * np.random.default_rng(seed).standard_normal(len(periods))))


def build_series(frequency, periods, values):
    return Series(frequency, periods[0].item(), values).slice_periods()


def forecast_values(periods, values, horizon, **settings):
    frame = pl.DataFrame({"period": periods, "visitors": values}).drop_nans()
    return tourcast_dagster.forecast(frame, horizon, workers=1, **settings)


@pytest.mark.parametrize("frequency", list(Frequency))
@pytest.mark.parametrize("closed_value", [0.0, np.nan])
@pytest.mark.parametrize("last_day", ["2021-07-01", "2021-09-30", "2021-12-31"])
def test_closed_season_is_forecast_from_any_origin(frequency, closed_value, last_day):
    periods = list_periods(frequency, 6)
    is_open = np.isin(get_months(periods), range(4, 10))
    expected, observed = simulate_demand(periods, seed=0)
    history = np.where(is_open, observed, closed_value)[periods <= np.datetime64(last_day)]
    rows = forecast_values(periods[: len(history)], history, round(frequency.periods_per_year))
    future = np.isin(periods, rows["period"].to_numpy())
    assert rows["forecast"].sum() == pytest.approx((expected * is_open)[future].sum(), rel=0.06)
    assert np.count_nonzero((rows["forecast"] > 0).to_numpy() != is_open[future]) <= len(rows) // 26
    assert rows.filter(pl.col("period").dt.month() == 1)["upper_95"].max() == 0


def test_closed_season_without_rows_is_extended_to_the_other_markets_origin():
    periods = list_periods(Frequency.MONTH, 4)
    _, observed = simulate_demand(periods, seed=0)
    campsite = np.where(np.isin(get_months(periods), range(5, 10)), observed, np.nan)
    frame = pl.DataFrame({"month": periods, "Campsite": campsite, "Hotel": 3 * observed}).fill_nan(None)
    rows = tourcast_dagster.forecast(frame, 12, workers=1).filter(market="Campsite")
    assert rows["origin"].unique().to_list() == [date(2021, 12, 1)]
    assert rows.filter(pl.col("forecast") > 0)["period"].dt.month().to_list() == [5, 6, 7, 8, 9]


@pytest.mark.parametrize("frequency", [Frequency.MONTH, Frequency.WEEK, Frequency.DAY])
def test_random_closed_seasons_are_filled_and_predicted(frequency):
    passed = []
    for seed in range(DRAW_COUNT):
        generator = np.random.default_rng(seed)
        years, opening, length = generator.integers(3, 9), generator.integers(12), generator.integers(3, 10)
        periods = list_periods(frequency, years + 2)
        is_open = (get_months(periods) - opening) % 12 < length
        values = np.where(is_open, simulate_demand(periods, seed)[1], generator.choice([0, np.nan]))
        year = round(frequency.periods_per_year)
        series = build_series(frequency, periods, values[: years * year - generator.integers(year)])
        filled, end = fill_closed_seasons(series), frequency.count_steps(periods[0].item(), series.last) + 1
        predicted = predict_closed_seasons(filled, flag_closed_seasons(filled), year) > 0.5
        is_complete = filled.start == date(2018, 1, 1) and not np.isnan(filled.values).any()
        passed.append(is_complete and np.count_nonzero(predicted == is_open[end : end + year]) <= year // 26)
    assert np.mean(passed) >= 0.95


@pytest.mark.parametrize("frequency", list(Frequency))
def test_intermittent_demand_has_no_closed_season(frequency):
    passed = []
    for seed in range(DRAW_COUNT):
        generator = np.random.default_rng(seed)
        periods = list_periods(frequency, generator.integers(5, 10))
        values = generator.poisson(40, len(periods)) * (generator.random(len(periods)) < generator.uniform(0.3, 0.9))
        series = build_series(frequency, periods, values.astype(float))
        passed.append(predict_closed_seasons(series, flag_closed_seasons(series), frequency.season).max() <= 0.5)
    assert np.mean(passed) >= 0.95


@pytest.mark.parametrize("gaps", [[slice(27, 30)], [slice(27, 32), slice(36, 41)], [slice(20, 40)]])
def test_gaps_that_do_not_recur_stay_missing(gaps):
    periods = list_periods(Frequency.MONTH, 5)
    _, values = simulate_demand(periods, seed=0)
    for gap in gaps:
        values[gap] = np.nan
    filled = fill_closed_seasons(build_series(Frequency.MONTH, periods, values))
    assert np.array_equal(filled.values, values, equal_nan=True)


def test_season_that_began_two_years_ago_is_predicted():
    periods = list_periods(Frequency.MONTH, 8)
    is_closed = (get_months(periods) <= 3) & (periods >= np.datetime64("2024-01-01"))
    rows = forecast_values(periods, simulate_demand(periods, seed=0)[1] * ~is_closed, 12)
    assert (rows["forecast"] == 0).to_list() == [True] * 3 + [False] * 9
    assert rows["upper_80"].min() > 5000


def test_gaps_in_an_average_are_not_zeros():
    periods = list_periods(Frequency.MONTH, 4)
    rates = np.where(get_months(periods) > 4, simulate_demand(periods, seed=0)[1] / 80, np.nan)
    assert forecast_values(periods, rates, 12, aggregate="mean")["forecast"].min() > 70


@pytest.mark.parametrize("settings", [{}, {"upper_bound": 12_400}])
def test_sold_out_months_are_forecast_at_the_capacity_of_their_days(settings):
    periods = list_periods(Frequency.MONTH, 7)
    capacity = 400 * np.diff(Frequency.MONTH.list_periods(date(2018, 1, 1), len(periods) + 1)).astype(float)
    expected, observed = simulate_demand(periods, seed=1, sd=0.02, growth=0.04)
    rows = forecast_values(periods[:-12], np.minimum(observed, capacity)[:-12], 12, **settings)
    assert (rows["upper_95"].to_numpy() <= capacity[-12:]).all()
    assert rows["upper_80"][5:8].to_list() == [12_000, 12_400, 12_400]
    assert rows["forecast"].to_numpy() == pytest.approx(np.minimum(expected, capacity)[-12:], rel=0.05)


@pytest.mark.parametrize("frequency", list(Frequency))
def test_declared_bound_limits_one_market_in_every_model(frequency):
    periods = list_periods(frequency, 3)
    _, observed = simulate_demand(periods, seed=0, growth=0.1)
    bound, horizon = observed.max() + 1, round(0.75 * frequency.periods_per_year)
    frame = pl.DataFrame({"period": periods, "Lodge": observed, "Town": observed})
    settings = {"market": {"Lodge": {"upper_bound": bound}}}
    rows = tourcast_dagster.forecast(frame, horizon, ["tourcast", "snaive"], workers=1, **settings)
    assert rows.filter(market="Lodge")["upper_95"].max() == bound < rows.filter(market="Town")["upper_95"].max()


@pytest.mark.parametrize(("settings", "limit"), [({"unit": "%"}, 100), ({"aggregate": "mean"}, 102)])
def test_daily_occupancy_that_saturates_is_bounded(settings, limit):
    periods = list_periods(Frequency.DAY, 2)
    logits = 6 * np.log(simulate_demand(periods, seed=0, sd=0.07)[1] / 8000)
    assert (
        95
        < forecast_values(periods, np.round(100 / (1 + np.exp(-logits)), 1), 240, **settings)["upper_95"].max()
        <= limit
    )


def test_room_rate_under_100_has_the_same_forecast_in_cents():
    periods = list_periods(Frequency.MONTH, 5)
    cents = np.round(0.65 * simulate_demand(periods, seed=0, growth=0.01)[1])
    in_units, in_cents = (forecast_values(periods, cents / scale, 36, aggregate="mean") for scale in (100, 1))
    assert cents.max() < 10_000 < in_cents["upper_95"].max()
    assert 100 * in_units["upper_95"].to_numpy() == pytest.approx(in_cents["upper_95"].to_numpy(), rel=1e-4)


@pytest.mark.parametrize("frequency", [Frequency.MONTH, Frequency.WEEK, Frequency.DAY])
def test_ceiling_is_found_only_where_demand_piles_up(frequency):
    found, spurious = [], []
    for seed in range(DRAW_COUNT):
        generator, periods = np.random.default_rng(seed), list_periods(frequency, 5)
        _, observed = simulate_demand(periods, seed, generator.uniform(0.02, 0.15), generator.uniform(0, 0.03))
        ceiling = np.round(np.quantile(observed, generator.uniform(0.7, 0.85)))
        capped, free = (
            detect_capacity(build_series(frequency, periods, values), 1, np.inf, True, CapacityParameters()).bounds[-1]
            for values in (np.minimum(observed, ceiling), observed)
        )
        found.append(capped == ceiling)
        spurious.append(free < np.inf)
    assert np.mean(found) >= 0.95
    assert np.mean(spurious) <= 0.05


def test_censored_demand_follows_the_growth_of_the_other_periods():
    periods = list_periods(Frequency.MONTH, 8)
    expected, observed = simulate_demand(periods, seed=0, sd=0.01, growth=0.05)
    imputed = impute_censored(build_series(Frequency.MONTH, periods, np.minimum(observed, 16_000)), observed >= 16_000)
    assert expected.max() > 18_500
    assert imputed.values == pytest.approx(expected, rel=0.05)
