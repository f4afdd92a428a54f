"""Drivers correct the default forecast. The expected values are those of the simulated demand."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import tourcast_dagster
from tourcast_dagster.api import _build_request
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.evaluation.accuracy import compute_accuracy
from tourcast_dagster.pipeline.file_forecast import compute_backtests

INDICES = np.arange(132)
BASE_DEMAND = 10_000 * np.exp(
    0.2 * np.sin(INDICES * np.pi / 6) + 0.002 * INDICES + np.random.default_rng(0).normal(0, 0.02, 132)
)
SEATS = (
    50_000
    * np.exp(0.2 * (INDICES > 30) - 0.1 * (INDICES > 60) + np.random.default_rng(1).normal(0, 0.03, 132))
    * 1.3 ** (INDICES > 122)
)
SEAT_DEMAND = BASE_DEMAND * (SEATS / 50_000) ** 0.7
FESTIVAL = np.isin(INDICES, [14, 33, 47, 64, 80, 111, 125]).astype(float)


def build_frames(demand, drivers, horizon=12, frequency=Frequency.MONTH):
    periods = frequency.list_periods(date(2009, 1, 5 if frequency is Frequency.WEEK else 1), len(demand))
    history = pl.DataFrame({"date": periods, "visitors": demand}).head(-horizon)
    return history, pl.DataFrame({"date": periods, **drivers}) if drivers else None


def run_forecast(demand, drivers, horizon=12, frequency=Frequency.MONTH, **settings):
    history, table = build_frames(demand, drivers, horizon, frequency)
    return tourcast_dagster.forecast(history, horizon, drivers=table, workers=1, **settings)


@pytest.mark.parametrize(
    ("name", "driver", "demand"),
    [("plan", SEATS, SEAT_DEMAND), ("seats", SEATS, SEAT_DEMAND), ("plan", FESTIVAL, BASE_DEMAND * 1.5**FESTIVAL)],
    ids=["other", "capacity", "flag"],
)
def test_the_default_follows_a_planned_change(name, driver, demand):
    assert run_forecast(demand, {name: driver})["forecast"].to_numpy() == pytest.approx(demand[120:], rel=0.08)


@pytest.mark.parametrize("name", ["plan", "seats"])
def test_the_default_ignores_a_plan_without_historical_effect(name):
    without, informed = (run_forecast(BASE_DEMAND, given)["forecast"].to_numpy() for given in ({}, {name: SEATS}))
    assert informed == pytest.approx(without, rel=0.01)


def test_a_known_driver_narrows_the_interval():
    demand = BASE_DEMAND * (passengers := np.exp(np.random.default_rng(2).normal(0, 0.08, 132)))
    width = ((pl.col("upper_80") - pl.col("lower_80")) / pl.col("forecast")).mean()
    without, informed = (run_forecast(demand, given).select(width).item() for given in ({}, {"pax": passengers}))
    assert informed < 0.6 * without


def test_a_declared_role_supplies_the_prior_that_the_history_lacks():
    plan = 100 * np.exp(np.random.default_rng(3).normal(0, 1e-4, 132)) * 1.3 ** (INDICES >= 120)
    undeclared, declared = (
        run_forecast(BASE_DEMAND, {"plan": plan}, driver_roles=roles)["forecast"].sum()
        for roles in ({}, {"Plan": "capacity"})
    )
    assert undeclared == pytest.approx(BASE_DEMAND[120:].sum(), rel=0.05)
    assert 1.3**0.3 < declared / BASE_DEMAND[120:].sum() < 1.3**0.8


def test_seats_that_return_in_a_recovery_are_not_counted_twice():
    ratio = np.interp(INDICES, [102, 103, 110, 131], [1, 0.1, 0.15, 0.95])
    seats = ratio * SEATS
    demand = BASE_DEMAND * seats / 50_000
    assert run_forecast(demand, {"seats": seats})["forecast"].to_numpy() == pytest.approx(demand[120:], rel=0.12)


@pytest.mark.parametrize(
    ("frequency", "count", "horizon", "length"),
    [(Frequency.DAY, 450, 42, 7), (Frequency.WEEK, 170, 16, 2), (Frequency.QUARTER, 48, 6, 1)],
)
def test_a_moving_school_holiday_cuts_the_error_by_a_third_at_any_frequency(frequency, count, horizon, length):
    generator = np.random.default_rng(4)
    starts = [*generator.choice(count - horizon - length, 10, replace=False), count - horizon // 2]
    flags = np.isin(np.arange(count), np.add.outer(starts, np.arange(length))).astype(float)
    season = 0.2 * np.sin(2 * np.pi * np.arange(count) / frequency.periods_per_year)
    demand = 5000 * np.exp(season + generator.normal(0, 0.015, count)) * 1.3**flags
    without, informed = (
        np.abs(run_forecast(demand, given, horizon, frequency)["forecast"] - demand[-horizon:]).mean()
        for given in ({}, {"school_holiday": flags})
    )
    assert informed < without * 2 / 3


def test_accuracy_has_the_default_without_each_driver():
    history, drivers = build_frames(SEAT_DEMAND, {"seats": SEATS})
    request = _build_request(history, "tourcast", drivers, None, None, 1, {"horizon": 3})
    backtests = compute_backtests(request, ["2014-03", "2016-06"]).tables["backtests"]
    accuracy = compute_accuracy(backtests, {}).filter(pl.col("horizon").is_null())
    plain = tourcast_dagster.backtest(history, ["2014-03", "2016-06"], 3, "tourcast", workers=1)
    ablation = accuracy.row(by_predicate=pl.col("model") == "tourcast without seats", named=True)
    assert ablation["mae"] == pytest.approx((plain["forecast"] - plain["actual"]).abs().mean())
    assert (ablation["count"], ablation["is_best"], ablation["coverage_80"]) == (6, False, None)
