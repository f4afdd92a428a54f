"""One workspace whose linked datasets are exact multiples of its arrivals, so that the expected values are known."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from openpyxl import load_workbook

import tourcast_dagster
from tests.workspaces import add_list, query_release, run_cli, run_pipeline, simulate_visits, write_demand
from tourcast_dagster.domain.errors import TourcastError

SETTINGS = """
workers = 1

[datasets.spend]
ratio_to = "nights"
deflator = 6
backtests = 2

[datasets.arrivals]
backtests = 0
scenarios.Slump = { change = "demand", percent = -10, first = 2020-01-01 }
groups.Both = ["North", "South"]

[datasets.nights]
ratio_to = "arrivals"
backtests = 0

[datasets.occupancy]
ratio_to = "arrivals"
unit = "%"
backtests = 0

[derived]
stay = { formula = "nights / arrivals", label = "Length of stay", unit = "nights" }
per_visit = { formula = "stay * (spend / nights)" }
tax = { formula = "0.1 * spend" }
net = { formula = "tax - spend" }
room_use = { formula = "nights / (9000 * period_days)", unit = "%" }
"""
MONTH_COUNT = 66
STAYS = {"North": 3, "South": 9}
PRICES = 100 * 1.06 ** (np.arange(MONTH_COUNT + 24) / 12)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("linked")
    root = directory / "workspace"
    root.mkdir()
    (root / "tourcast.toml").write_text(SETTINGS, "utf-8")
    arrivals = {market: simulate_visits(market, MONTH_COUNT + 1) for market in STAYS}
    total = sum(arrivals.values())
    # Arrivals end in 2019-06. Occupancy ends a month later, and spend a month earlier.
    datasets = {
        "arrivals": {market: values[:-1] for market, values in arrivals.items()},
        "nights": {market: values[:-1] * STAYS[market] for market, values in arrivals.items()},
        "spend": {market: v[:-2] * STAYS[market] * PRICES[: MONTH_COUNT - 1] for market, v in arrivals.items()},
        "occupancy": {"Coast": 97 * total / total.max(), "Hills": 50 * total / total.max()},
    }
    for name, series in datasets.items():
        run_cli("add", "demand", write_demand(directory / f"{name}.csv", series), "-w", root, "--dataset", name)
    rows = "North,2020-01,2020-12,-20,Route lost,arrivals\nSouth,2020-06,2020-06,50,Festival prices,spend\n"
    add_list(root, "adjustments", "market,from,to,percent,reason,dataset\n" + rows)
    run_pipeline(root)
    return root


def read_column(root, dataset, market, column="forecast", table="forecasts"):
    """Return the twelve months of 2020."""
    condition = f"dataset = '{dataset}' AND market = '{market}' AND year(period) = 2020"
    return np.array(query_release(root, f"SELECT {column} FROM {table} WHERE {condition} ORDER BY period")).ravel()


@pytest.mark.parametrize("market", STAYS)
def test_a_linked_forecast_is_its_base_times_the_ratio_and_the_price(root, market):
    arrivals = read_column(root, "arrivals", market, "unadjusted")
    assert read_column(root, "nights", market, "unadjusted") == pytest.approx(arrivals * STAYS[market], rel=0.005)
    expected = arrivals * STAYS[market] * PRICES[72:84]
    assert read_column(root, "spend", market, "unadjusted") == pytest.approx(expected, rel=0.005)


def test_an_adjustment_reaches_the_datasets_that_follow_and_not_the_base(root):
    for dataset in ("arrivals", "nights", "spend"):
        assert read_column(root, dataset, "North", "forecast / unadjusted") == pytest.approx([0.8] * 12)
    assert read_column(root, "spend", "South", "forecast / unadjusted") == pytest.approx([1] * 5 + [1.5] + [1] * 6)
    assert read_column(root, "nights", "South", "forecast / unadjusted") == pytest.approx([1] * 12)


def test_an_unmatched_market_follows_the_total_within_its_bound(root):
    adjusted, unadjusted = (
        sum(read_column(root, "arrivals", market, column) for market in STAYS) for column in ("forecast", "unadjusted")
    )
    assert read_column(root, "occupancy", "Hills", "forecast / unadjusted") == pytest.approx(adjusted / unadjusted)
    assert query_release(root, "SELECT max(upper_95) FROM forecasts WHERE dataset = 'occupancy'") == [(100,)]


def test_a_scenario_of_the_base_is_inherited(root):
    for dataset, market in (("nights", "North"), ("spend", "South"), ("occupancy", "Hills")):
        changed = read_column(root, dataset, market, table="scenario_forecasts")
        assert changed == pytest.approx(0.9 * read_column(root, dataset, market))


def test_intervals_include_the_uncertainty_of_the_base(root):
    arrivals, nights = (read_column(root, name, "South", "upper_80 / lower_80") for name in ("arrivals", "nights"))
    assert (arrivals > 1.03).all()
    assert (nights > 0.99 * arrivals).all()


def test_each_dataset_is_forecast_from_its_own_last_period_to_the_end_of_its_base(root):
    rows = query_release(root, "SELECT dataset, min(period), max(period) FROM forecasts GROUP BY 1")
    ranges = {dataset: (first.month, last) for dataset, first, last in rows}
    assert [ranges[name] for name in ("spend", "nights", "occupancy")] == [(m, date(2020, 12, 1)) for m in (6, 7, 8)]


def test_real_forecast_is_at_the_latest_prices_and_adds_up(root):
    real = {market: read_column(root, "spend", market, "real_forecast") for market in STAYS}
    assert real["North"] == pytest.approx(read_column(root, "spend", "North") * PRICES[64] / PRICES[72:84])
    query = "SELECT dataset, real_forecast FROM outlook WHERE market = 'All markets' AND span_label = '2020'"
    yearly = dict(query_release(root, query))
    assert (yearly["spend"], yearly["nights"]) == (pytest.approx(sum(real.values()).sum()), None)


def test_a_backtest_uses_the_base_of_its_own_date(root):
    query = "SELECT abs(forecast / actual - 1) FROM backtests WHERE model = 'tourcast' AND NOT market = 'All markets'"
    errors = np.array([error for (error,) in query_release(root, query) if error is not None])
    # The ratios are constant, so the base's actuals would give no error at all. Its noise is 2%.
    assert 0.003 < errors.mean() < 0.06
    assert query_release(root, "SELECT DISTINCT dataset FROM backtests") == [("spend",)]


def read_outlook(root, dataset, column="forecast"):
    rows = query_release(root, f"SELECT market, span_label, {column} FROM outlook WHERE dataset = '{dataset}'")
    return {(market, span): value for market, span, value in rows}


@pytest.mark.parametrize("column", ["forecast", "unadjusted", "prior_year"])
@pytest.mark.parametrize(("name", "numerator"), [("stay", "nights"), ("per_visit", "spend")])
def test_a_derived_ratio_is_a_ratio_of_sums_at_every_level_and_span(root, name, numerator, column):
    numerators, arrivals = (read_outlook(root, dataset, column) for dataset in (numerator, "arrivals"))
    expected = {key: value and value / arrivals[key] for key, value in numerators.items()}
    derived = read_outlook(root, name, column)
    assert {key: derived[key] for key in expected} == pytest.approx(expected)


def test_a_group_of_one_operand_is_derived_from_the_same_markets_of_the_other(root):
    stays = read_outlook(root, "stay")
    assert stays["Both", "2020"] == pytest.approx(stays["All markets", "2020"])


def test_the_interval_of_a_ratio_excludes_the_uncertainty_that_both_sides_share(root):
    stay, nights = (read_column(root, name, "South", "ln(upper_80 / lower_80)") for name in ("stay", "nights"))
    assert (stay > 0).all() and (stay**2 < nights**2 - 0.03**2).all()


def test_a_derived_sum_adds_up_and_follows_scenarios(root):
    spend = read_outlook(root, "spend")
    assert read_outlook(root, "tax") == pytest.approx({key: 0.1 * value for key, value in spend.items()})
    assert read_outlook(root, "net") == pytest.approx({key: -0.9 * value for key, value in spend.items()})
    upper = read_outlook(root, "tax", "upper_95")["All markets", "2020"]
    assert upper == pytest.approx(0.1 * read_outlook(root, "spend", "upper_95")["All markets", "2020"])
    for name, factor in (("tax", 0.9), ("stay", 1)):
        changed = read_column(root, name, "North", table="scenario_forecasts")
        assert changed == pytest.approx(factor * read_column(root, name, "North"))


def test_occupancy_from_a_stated_supply_counts_the_days_of_each_span(root):
    nights, occupancy = read_outlook(root, "nights"), read_outlook(root, "room_use")
    for span, day_count in (("2018", 365), ("2020", 366), ("2020 Q1", 91)):
        assert occupancy["All markets", span] == pytest.approx(nights["All markets", span] / 9000 / day_count)
    assert query_release(root, "SELECT market, scale FROM markets WHERE dataset = 'room_use'") == [("room_use", 100)]


def test_a_derived_measure_is_in_the_report_and_the_workbook(root):
    current = root / "published" / "current"
    assert "Length of stay" in (current / "report.html").read_text("utf-8")
    workbook = load_workbook(current / "tourcast.xlsx", read_only=True)
    assert any("stay" in name for name in workbook.sheetnames)
    workbook.close()


def build_price_frames():
    months = pl.date_range(date(2015, 1, 1), date(2020, 12, 1), "1mo", eager=True)
    prices = 1.08 ** (np.arange(72) / 12)
    demand = pl.DataFrame({"period": months, "Oahu": 200 * prices})
    # The index starts after the demand.
    return demand, pl.DataFrame({"period": months, "cpi": 100 * prices})[24:]


@pytest.mark.parametrize("deflator", [8, "8%", "CPI"])
def test_a_file_forecast_grows_with_its_deflator(deflator):
    demand, drivers = build_price_frames()
    frame = tourcast_dagster.forecast(demand, 60, drivers=drivers, deflator=deflator, aggregate="mean", workers=1)
    last = demand["Oahu"][-1]
    assert frame["real_forecast"].to_list() == pytest.approx([last] * 60, rel=0.01)
    assert frame["forecast"][-1] == pytest.approx(last * 1.08**5, rel=0.01)
    assert (frame["lower_80"] < frame["forecast"]).all() and (frame["forecast"] < frame["upper_80"]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deflator": "cpo"}, "deflator: there is no driver 'cpo'. Did you mean 'cpi'"),
        ({"deflator": True}, "deflator: expected a driver's name, or a yearly percent"),
        ({"ratio_to": "arrivals"}, "`ratio_to` names a second dataset, which requires a workspace"),
    ],
)
def test_unusable_settings_of_a_file_forecast_are_refused(settings, message):
    demand, drivers = build_price_frames()
    with pytest.raises(TourcastError, match=message):
        tourcast_dagster.forecast(demand, drivers=drivers, workers=1, **settings)
