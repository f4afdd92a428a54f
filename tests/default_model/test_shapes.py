"""Each test draws a family of simulated markets of one shape. Its property must hold in 95% of the seeded draws."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.simulated_markets import AS_OF, START
from tourcast_dagster.default_model.baseline import forecast_baseline
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.postprocessing.sample_paths import compute_intervals

DRAW_COUNT = 20


def forecast_market(values, horizon=12, **others):
    demand = {name: Series(Frequency.MONTH, START, v) for name, v in ({"a": values} | others).items()}
    markets = forecast_baseline(Panel(AS_OF, Frequency.MONTH, demand), dict.fromkeys(demand, horizon)).markets
    lower, upper, *_ = compute_intervals(SimpleNamespace(baseline=markets), "tourcast", "a", markets["a"].median)
    return SimpleNamespace(points=markets["a"].median, lower=lower, upper=upper, disrupted=markets["a"].disrupted)


def draw_market(rng, count=None, horizon=12):
    """Return a noisy history, and the expected demand over the horizon."""
    months = np.arange((count or rng.integers(60, 110)) + horizon)
    season = rng.uniform(0.1, 0.35) * np.sin(2 * np.pi * (months / 12 + rng.random()))
    expected = 10 ** rng.uniform(3, 6) * np.exp(season + rng.uniform(0, 0.04) * months / 12)
    noise = rng.uniform(0.01, 0.04) * rng.standard_normal(len(months) - horizon)
    return np.round(expected[:-horizon] * np.exp(noise)), expected[-horizon:]


def is_near(actual, expected, tolerance):
    return np.allclose(actual, expected, rtol=tolerance, atol=0)


def check_lumpy_market_gets_its_mean(rng):
    count = rng.integers(36, 85)
    values = np.round((rng.random(count) < rng.uniform(0.25, 0.6)) * rng.gamma(2, 20, count))
    result = forecast_market(values)
    return is_near(result.points.mean(), values.mean(), 0.4) and np.median(result.lower) == 0


def check_zeros_before_opening_are_not_a_season(rng):
    values, _ = draw_market(rng, 48)
    values[: -rng.integers(4, 20)] = 0
    points, opened = forecast_market(values).points, values[values > 0]
    return 0.6 * opened.min() < points.min() and points.max() < 1.6 * opened.max()


def check_young_growth_is_not_a_season(rng):
    count = rng.integers(15, 40)
    values = 1000 * np.exp(rng.uniform(0.04, 0.14) * np.arange(count) + 0.02 * rng.standard_normal(count))
    points = forecast_market(values).points
    return 0.95 * values[-1] < points.min() and points.max() < 3 * values[-1]


def check_ended_boom_is_not_repeated(rng):
    values, expected = draw_market(rng)
    end = -rng.integers(1, 6)
    values[end - rng.integers(3, 9) : end] *= rng.uniform(1.6, 3)
    return is_near(forecast_market(values).points, expected, 0.15)


def check_interval_holds_both_outcomes_of_two_high_months(rng):
    (values, expected), ratio = draw_market(rng), rng.uniform(2, 3)
    values[-2:] *= ratio
    result = forecast_market(values)
    holds_both = result.lower[2] < 1.03 * expected[2] and result.upper[2] > 0.9 * ratio * expected[2]
    return holds_both and is_near(result.points.sum(), expected.sum(), 0.3)


def check_catch_up_month_is_not_a_level(rng):
    (values, expected), length = draw_market(rng), rng.integers(2, 6)
    delayed = rng.uniform(0.5, 0.8) * values[-length - 1 : -1]
    values[-length - 1 : -1] -= delayed
    values[-1] += delayed.sum()
    return is_near(forecast_market(values).points.sum(), expected.sum(), 0.15)


def check_tiny_market_does_not_move_a_large_one(rng):
    (values, _), ratio = draw_market(rng, 72), rng.uniform(0.3, 0.7)
    values, kiosk = values * 1e6 / values.mean(), draw_market(rng, 72)[0]
    values[-1] *= ratio
    kiosk *= 300 / kiosk.mean()
    steady = forecast_market(values, kiosk=kiosk.copy())
    kiosk[-1] *= ratio
    return is_near(forecast_market(values, kiosk=kiosk).points, steady.points, 0.02)


def check_biennial_event_recurs_in_its_own_years(rng):
    values, expected = draw_market(rng, horizon=24)
    factors = np.where(np.arange(len(values) + 24) % 24 == rng.integers(24), rng.uniform(1.5, 2.5), 1)
    return is_near(forecast_market(values * factors[:-24], 24).points, expected * factors[-24:], 0.2)


def check_break_in_the_high_season_leaves_the_low_season(rng):
    values, expected = draw_market(rng, 96 + rng.integers(9, 13))
    months = np.arange(len(values) + 12)
    is_raised = (months >= 12 * rng.integers(6, 8)) & np.isin(months % 12, [5, 6, 7, 8])
    factors = np.where(is_raised, rng.uniform(1.3, 1.8), 1)
    return is_near(forecast_market(values * factors[:-12]).points, expected * factors[-12:], 0.15)


def check_change_of_counting_is_learned_in_five_months(rng):
    (values, expected), ratio = draw_market(rng), rng.uniform(1.2, 1.5)
    values[-5:] *= ratio
    return is_near(forecast_market(values).points.sum(), ratio * expected.sum(), 0.1)


def check_second_drop_is_a_second_disruption(rng):
    values, _ = draw_market(rng, 110)
    plateau = [rng.uniform(0.82, 1)] * rng.integers(8, 14)
    ratios = np.array([0.05] * 10 + [0.3, 0.5, 0.7, *plateau] + [rng.uniform(0.2, 0.4)] * 4)
    values[-len(ratios) :] *= ratios
    disrupted = forecast_market(values).disrupted
    return {110 - len(ratios), 109} <= set(disrupted) and 104 not in disrupted


@pytest.mark.parametrize("check", [value for name, value in list(globals().items()) if name.startswith("check_")])
def test_property_holds_over_the_family(check):
    failed_seeds = [seed for seed in range(DRAW_COUNT) if not check(np.random.default_rng(seed))]
    assert len(failed_seeds) <= 0.05 * DRAW_COUNT
