from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.simulated_markets import compute_normal_demand, get_month, run_forecast, simulate_demand
from tourcast_dagster.domain.forecasts import ErrorDistribution, MarketForecast
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.sample_paths import compute_intervals, sample_paths


def simulate_markets(seed, markets, correlation, count=132):
    """Simulate markets whose level and noise have the fraction `correlation` of their variance in common."""
    shocks = np.random.default_rng(seed).standard_normal((markets + 1, 2, count))
    steps, noise = (np.sqrt(correlation) * shocks[0] + np.sqrt(1 - correlation) * shocks[1:]).swapaxes(0, 1)
    return compute_normal_demand(count) * np.exp(np.cumsum(0.02 * steps, axis=1) + 0.04 * noise)


@cache
def compute_ranks(correlation):
    """Return the probability integral transform of the actuals, for each kind of total."""
    ranks = {"month": [], "year": [], "all markets' month": []}
    for seed in range(40):
        truth = simulate_markets(seed, 5, correlation)
        outcome = run_forecast({str(index): values[:120] for index, values in enumerate(truth)})
        paths, actual = np.array([outcome.draw_paths(str(index)) for index in range(5)]), truth[:, None, 120:]
        ranks["month"].append((paths < actual).mean(axis=1))
        ranks["year"].append((paths.sum(axis=2) < actual.sum(axis=2)).mean(axis=1))
        ranks["all markets' month"].append((paths.sum(axis=0) < actual.sum(axis=0)).mean(axis=0))
    return ranks


@pytest.mark.parametrize("correlation", [0, 0.7])
@pytest.mark.parametrize("total", ["month", "year", "all markets' month"])
def test_intervals_have_their_nominal_coverage(correlation, total):
    rank_distance = np.abs(np.array(compute_ranks(correlation)[total]) - 0.5)
    assert np.mean(rank_distance < 0.4) == pytest.approx(0.8, abs=0.09)
    assert np.mean(rank_distance < 0.475) == pytest.approx(0.95, abs=0.035)


# Computed by hand for a forecast of 100 with sd 0.1, from Tukey's h scores s of 1.2818 (80%) and 2.2615 (95%):
# 100 exp(-0.1 s) below the forecast, and 100 ((1 + 0.05 s)^2 + headroom tanh(0.35 s)) above it.
@pytest.mark.parametrize(
    ("headroom", "expected"), [(0, [87.97, 113.23, 79.76, 123.89]), (2, [87.97, 197.38, 79.76, 255.75])]
)
def test_intervals_and_path_quantiles_equal_the_closed_form(headroom, expected):
    forecast, ones = np.full(3, 100.0), np.ones(3)
    distribution = ErrorDistribution(forecast, 0 * ones, ones / 10, ones / 10, headroom * ones, ones / 2, np.zeros(2))
    result = OriginResult(None, {"a": 3}, {"a": MarketForecast(forecast, distribution, [], {})}, {})
    intervals, paths = compute_intervals(result, "tourcast", "a", forecast), sample_paths(result, "a", forecast)
    assert pytest.approx(np.tile(expected, (3, 1)), abs=0.02) == intervals.T
    quantiles = np.quantile(paths, [0.1, 0.9, 0.025, 0.975, 0.5], axis=0)
    assert pytest.approx(np.tile([*expected, 100], (3, 1)), rel=0.004) == quantiles.T


def test_paths_do_not_depend_on_the_order_of_markets():
    markets = dict(zip("abc", simulate_markets(0, 3, 0.5), strict=True))
    assert np.array_equal(
        run_forecast(markets).draw_paths("b"), run_forecast(dict(reversed(markets.items()))).draw_paths("b")
    )


def test_paths_of_markets_with_different_origins_correlate_in_the_same_month():
    first, second = simulate_markets(1, 2, 0.95)
    outcome = run_forecast({"a": first, "b": second[:-3]})
    correlations = np.corrcoef(outcome.draw_paths("a")[:, 5], outcome.draw_paths("b")[:, 6:11].T)[0, 1:]
    assert correlations.argmax() == 2


def test_a_model_far_from_the_structural_forecast_has_a_wider_interval():
    outcome = run_forecast(simulate_demand(), models=["tourcast", "naive"])
    low, high, *_ = outcome.divide_by_normal(outcome.compute_bands(model="naive"))
    assert np.mean((low < 1) & (high > 1)) > 0.8
    assert np.mean(high - low) > 3 * np.mean(np.diff(outcome.divide_by_normal(outcome.compute_bands())[:2], axis=0))


def test_two_years_of_history_beat_seasonal_naive_with_nominal_coverage():
    truth = simulate_markets(0, 150, 0, count=36)
    outcome = run_forecast({str(index): values[:24] for index, values in enumerate(truth)})
    points, bands = (
        np.array([get(str(index)) for index in range(150)]) for get in (outcome.get_points, outcome.compute_bands)
    )
    assert np.abs(points / truth[:, 24:] - 1).mean() < np.abs(truth[:, 12:24] / truth[:, 24:] - 1).mean()
    assert np.mean((bands[:, 0] < truth[:, 24:]) & (truth[:, 24:] < bands[:, 1])) == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize(("count", "min_width"), [(1, 0.3), (60, 0.04)])
def test_a_constant_series_has_a_constant_forecast_and_a_nonzero_interval(count, min_width):
    outcome = run_forecast([70] * count)
    assert outcome.get_points() == pytest.approx(70, rel=0.015 if count == 1 else 0.001)
    assert (outcome.compute_bands()[1] - outcome.compute_bands()[0]).min() > 70 * min_width


@pytest.mark.parametrize("mean", [0.3, 1.5])
def test_an_intermittent_market_keeps_its_mean_and_coverage(mean):
    counts = np.random.default_rng(0).poisson(mean, (30, 108))
    outcome = run_forecast({str(index): values[:96] for index, values in enumerate(counts)})
    points, bands = (
        np.array([get(str(index)) for index in range(30)]) for get in (outcome.get_points, outcome.compute_bands)
    )
    assert points.mean() == pytest.approx(mean, rel=0.3)
    assert np.mean((bands[:, 2] <= counts[:, 96:]) & (counts[:, 96:] <= bands[:, 3])) > 0.9


def test_a_stale_market_keeps_its_level_and_its_interval_widens():
    # Without a future `end`, a market that is over a year late has ended, and is not forecast.
    demand = {"a": simulate_markets(0, 1, 0)[0, :60], "b": simulate_demand(before=200)}
    outcome = run_forecast(demand, market={"a": {"end": get_month(600)}})
    width = np.diff(outcome.compute_bands()[:2], axis=0)[0] / outcome.get_points()
    assert 0.5 < outcome.compute_ratios().min() < outcome.compute_ratios().max() < 2
    assert width[-1] > 3 * width[0]


@pytest.mark.parametrize("capacity", [1, 100])
def test_occupancy_never_exceeds_capacity(capacity):
    occupancy = simulate_demand(before=60) * 1.004 ** np.arange(60)
    occupancy *= 0.99 * capacity / occupancy.max()
    bounded = run_forecast(occupancy, aggregate="mean", upper_bound=capacity, horizon=36)
    assert max(bounded.get_points().max(), bounded.draw_paths().max()) == pytest.approx(capacity)
    assert run_forecast(occupancy, aggregate="mean", horizon=36).get_points().max() > capacity


def test_a_rising_room_rate_is_not_capped_at_100():
    rates = 95 * 1.004 ** np.arange(-59, 25)
    assert run_forecast(rates[:60], aggregate="mean", horizon=24).get_points() == pytest.approx(rates[60:], rel=0.03)


def test_consecutive_errors_widen_the_interval_to_cover_a_new_level():
    outcomes = [run_forecast(simulate_demand([1.06] * 2, seed=seed)) for seed in range(12)]
    assert np.mean([one.divide_by_normal(one.compute_bands())[1] > 1.06 for one in outcomes]) > 0.65


@given(
    st.lists(st.sampled_from([np.nan, 0, 0, 1, 3, 90, 100, 110, 1e6]), max_size=60),
    st.sampled_from([0, 100]),
    st.sampled_from([Frequency.MONTH, Frequency.QUARTER]),
)
def test_any_history_gets_finite_ordered_intervals_that_are_never_negative(values, endpoint, frequency):
    outcome = run_forecast([endpoint, *values, endpoint], frequency=frequency)
    low, high, lowest, highest = outcome.compute_bands()
    assert np.all(np.diff([0 * low, lowest, low, outcome.get_points(), high, highest], axis=0) >= 0)
    assert np.isfinite(outcome.draw_paths()).all()
    assert not any("unexpected" in (fit["a"].reason or "") for fit in outcome.forecast.fits.values())


@pytest.mark.parametrize("last", [-5, 90, 100])
def test_a_market_has_zero_paths_after_its_end_and_is_not_disrupted(last):
    outcome = run_forecast(
        {"a": simulate_demand(), "b": simulate_demand(seed=1)}, market={"a": {"end": get_month(last)}}
    )
    open_periods = max(last - 95, 0)
    assert outcome.draw_paths()[:, :open_periods].all()
    assert not outcome.draw_paths()[:, open_periods:].any()
    assert not outcome.compute_bands()[:, open_periods:].any()
    assert not len(outcome.get_baseline().disrupted)


def test_an_ended_market_does_not_slow_the_recovery_of_other_markets():
    reopened = simulate_demand([0.01] * 12, 0.1, 0.3)
    with_closed_market = run_forecast(
        {"a": reopened, "b": simulate_demand([1] * 14, seed=1)}, market={"b": {"end": get_month(95)}}
    )
    assert with_closed_market.compute_ratios(model="structural") == pytest.approx(
        run_forecast(reopened).compute_ratios(model="structural")
    )
