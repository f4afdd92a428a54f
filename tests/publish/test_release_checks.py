"""The rules of the release checks, on tables built in memory."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.workspaces import FIRST_PERIOD, simulate_visits
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.checks import check_release, forecasts, newest_actuals, totals
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.tables import cast_to_schema

MARKETS = ("North", "South", "East", "West")
PERIODS = Frequency.MONTH.list_periods(FIRST_PERIOD, 80)


def build_tables(month_count=67, factors=1.0, scale=1.0, markets=MARKETS, forecast_factor=1.0):
    """`factors` multiply each market's last actual. The forecast is the simulation's next 12 months."""
    frames = []
    for market, factor in zip(markets, np.broadcast_to(factors, len(markets)), strict=True):
        values = np.round(simulate_visits(market, month_count + 12) * scale)
        values[month_count - 1] *= factor
        values[month_count:] *= forecast_factor
        frames.append(pl.DataFrame({"market": market, "period": PERIODS[: len(values)], "value": values}))
    origin, value = PERIODS[month_count - 1].item(), pl.col("value")
    timeline = pl.concat(frames).with_columns(dataset=pl.lit("visits"), is_forecast=pl.col("period") > origin)
    bounds = {"lower_95": value * 0.8, "lower_80": value * 0.9, "upper_80": value * 1.1, "upper_95": value * 1.2}
    future = timeline.filter("is_forecast").with_columns(origin=origin, forecast=value, unadjusted=value, **bounds)
    attributes = {"dataset": "visits", "frequency": "month", "aggregate": "sum", "is_disrupted": False}
    tables = {name: cast_to_schema(name) for name in load_table_definitions()}
    return tables | {
        "timeline": timeline,
        "forecasts": future,
        "markets": pl.DataFrame({"market": markets} | attributes),
    }


@pytest.mark.parametrize("scale", [1, 0.02])
@pytest.mark.parametrize("previous_month_count", [66, None])
@pytest.mark.parametrize(
    ("factors", "cause"),
    [
        (0.001, "in thousands"),
        (0.5, "part of the month"),
        (2, "counted twice"),
        ((1, 1, 1, 0.01), "lost digits"),
        ((1, 1000, 1, 1), "another unit"),
        (1, None),
        ((0.7, 0.2, 0.5, 0.35), None),
        ((0.02, 0.1, 0.005, 0), None),
        ((1, 1, 1, 0.3), None),
    ],
)
def test_a_faulty_month_is_found_and_a_collapse_is_not(factors, cause, previous_month_count, scale):
    previous = previous_month_count and build_tables(previous_month_count, scale=scale)
    findings = newest_actuals.find_implausible_actuals(build_tables(67, factors, scale), previous)
    assert [cause in finding.message for finding in findings] == ([True] if cause else [])


def test_an_added_market_revises_past_years_and_a_new_month_does_not():
    assert totals.find_revised_years(build_tables(), build_tables(66)) == []
    [finding] = totals.find_revised_years(build_tables(markets=(*MARKETS, "Both")), build_tables(66))
    expected = sum(simulate_visits(market, 64)[60:].sum() for market in MARKETS)
    assert f"2019 were {expected:,.0f}" in finding.message and "New: Both" in finding.message


@pytest.mark.parametrize(("factor", "expected_count"), [(1, 0), (0.9, 1)])
def test_markets_may_not_exceed_the_sources_total(factor, expected_count):
    tables = build_tables()
    source_totals = tables["timeline"].group_by("dataset", "period").agg(pl.sum("value") * factor)
    assert len(totals.find_source_total_differences(tables | {"source_totals": source_totals}, None)) == expected_count


@pytest.mark.parametrize(("factor", "expected_count"), [(1, 0), (1.01, 1)])
def test_a_group_must_be_the_sum_of_its_markets(factor, expected_count):
    tables = build_tables()
    group = {"group": pl.lit("All markets")}
    sums = tables["forecasts"].group_by("dataset", "period").agg(pl.sum("forecast") * factor)
    tables["group_forecasts"] = sums.with_columns(actual_to_date=0.0, **group)
    tables["market_groups"] = tables["markets"].select("dataset", "market", **group)
    assert len(totals.find_inconsistent_sums(tables, None)) == expected_count


@pytest.mark.parametrize(("factor", "expected"), [(1, False), (5, True), (0.01, True)])
def test_a_forecast_far_from_its_history_and_from_the_live_one_is_found(factor, expected):
    arguments = build_tables(forecast_factor=factor), build_tables(66)
    assert bool(forecasts.find_implausible_forecasts(*arguments)) == expected
    assert bool(forecasts.find_forecast_jumps(*arguments)) == expected


def test_the_row_with_a_reversed_interval_is_named():
    tables = build_tables()
    tables["forecasts"][0, "upper_95"] = 1.0
    [result] = [result for result in check_release(tables, build_tables(66)) if not result.passed]
    assert result.name == "intervals_valid"
    assert f"North on {date(2019, 8, 1)} in forecasts has upper_80 above upper_95" in result.message
