"""Irregular shapes of daily and weekly demand, over seeded draws from each family."""

from datetime import date

import numpy as np
import pytest

from tests.default_model.test_daily import add_noise, compute_mean_demand, list_days, prepare_market
from tourcast_dagster.domain.series import Frequency

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
by_frequency = pytest.mark.parametrize("frequency", [Frequency.DAY, Frequency.WEEK])
HORIZON_DAYS = 91
SEEDS = range(4)


def list_weeks_of_days(week_count):
    """Return whole weeks from a Monday: the history, and then the horizon."""
    return list_days(date(2015, 1, 5), date(2024, 9, 29))[-7 * week_count - HORIZON_DAYS :]


def prepare_days(days, values, frequency):
    step = 1 if frequency is Frequency.DAY else 7
    return prepare_market(days, values.reshape(-1, step).sum(axis=1), HORIZON_DAYS // step, frequency=frequency)


def compute_total_ratio(days, values, truth, frequency):
    return prepare_days(days, values, frequency).distribution.center.sum() / truth[-HORIZON_DAYS:].sum()


@pytest.mark.parametrize(
    "is_peak",
    [
        lambda day: day.weekday() == 6 and day.day <= 7,
        lambda day: day.weekday() == 4 and date.fromordinal(day.toordinal() + 7).day <= 7,
        lambda day: 1 in (day.day, date.fromordinal(day.toordinal() + 1).day),
        lambda day: day.day == 15,
    ],
    ids=["first_sunday", "last_friday", "month_edges", "fifteenth"],
)
def test_days_that_recur_each_month_are_forecast(is_peak):
    days = list_weeks_of_days(80)
    truth = compute_mean_demand(days) * [2.5 if is_peak(day) else 1 for day in days]
    center = prepare_days(days, add_noise(truth, 0.08), Frequency.DAY).distribution.center
    assert center == pytest.approx(truth[-HORIZON_DAYS:], rel=0.2)


@by_frequency
@pytest.mark.parametrize("seed", SEEDS)
def test_intermittent_demand_is_forecast_near_its_mean(frequency, seed):
    generator, days = np.random.default_rng(seed), list_weeks_of_days(70)
    rate = generator.uniform(0.05, 0.3)
    values = generator.poisson(generator.choice([2, 30]), len(days)) * (generator.random(len(days)) < rate)
    market = prepare_days(days, values, frequency)
    assert 0.6 < market.distribution.center.sum() / (HORIZON_DAYS * values[:-HORIZON_DAYS].mean()) < 1.6
    assert not market.raw.disrupted.any()


@by_frequency
@pytest.mark.parametrize("seed", SEEDS)
def test_ramp_up_of_a_young_market_is_not_a_season(frequency, seed):
    generator = np.random.default_rng(seed)
    days = list_weeks_of_days(generator.integers(46, 60))
    ramp = 1 - 0.85 * np.exp(-np.arange(len(days)) / generator.uniform(50, 120))
    truth = compute_mean_demand(days, season=0) * ramp
    assert 0.8 < compute_total_ratio(days, add_noise(truth, seed=seed), truth, frequency) < 1.25


@by_frequency
def test_zeros_before_opening_are_not_a_closed_season(frequency):
    days = list_weeks_of_days(60)
    truth = compute_mean_demand(days, season=0) * (np.arange(len(days)) >= 150)
    market = prepare_days(days, add_noise(truth), frequency)
    assert market.distribution.center == pytest.approx(
        truth[-HORIZON_DAYS:].reshape(len(market.factor), -1).sum(1), rel=0.15
    )
    assert not market.raw.disrupted.any()


@by_frequency
@pytest.mark.parametrize(("first", "length"), [(-350, 14), (-380, 180), (-240, 200), (-30, 10)])
def test_one_off_event_that_has_ended_does_not_recur(frequency, first, length):
    days = list_weeks_of_days(180)
    truth = compute_mean_demand(days)
    values = add_noise(truth)
    values[first - HORIZON_DAYS :][:length] *= 2
    assert 0.88 < compute_total_ratio(days, values, truth, frequency) < 1.12


@by_frequency
def test_collapse_in_a_short_and_strongly_seasonal_history_is_followed(frequency):
    days = list_weeks_of_days(110)
    weeks_since_onset = np.maximum(np.arange(len(days)) - (len(days) - HORIZON_DAYS - 35), 0) / 7
    truth = 10 * compute_mean_demand(days, season=1.2) * np.maximum(0.35**weeks_since_onset, 0.01)
    assert 0.5 < compute_total_ratio(days, add_noise(truth), truth, frequency) < 2
