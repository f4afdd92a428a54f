"""A workspace with two datasets, scenarios that belong to neither, and the tables that explain its forecast."""

from datetime import date

import numpy as np
import pytest

from tests.workspaces import (
    FIRST_PERIOD,
    list_release_ids,
    query_release,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand,
)
from tourcast_dagster.domain.series import Frequency

SETTINGS = """
[datasets.visits]
backtests = 0
[datasets.nights]
backtests = 0
drivers = []
[scenarios.Slump]
first = 2020-01-01
changes = [{change = "seats", percent = -10}, {change = "demand", percent = -50, markets = ["Hotels"]}]
"""
SEATS = np.round(9000 * np.random.default_rng(0).lognormal(0, 0.08, 84))
HOLIDAYS = np.random.default_rng(1).integers(0, 2, 84)


def write_drivers(path, scenario):
    periods = Frequency.MONTH.list_periods(FIRST_PERIOD, 84)
    rows = [f"North,{period},{seats},," for period, seats in zip(periods, SEATS, strict=True)]
    rows += [f"South,{period},,{flag}," for period, flag in zip(periods, HOLIDAYS, strict=True)]
    rows.append(f"North,2020-02-01,{SEATS[73] * 1.5},,{scenario}")
    path.write_text("\n".join(["market,month,seats,school_holiday,scenario", *rows]), "utf-8")
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenarios")
    (root / "tourcast.toml").write_text(SETTINGS, "utf-8")
    north = np.round(simulate_visits("North", 66) * SEATS[:66] / 9000)
    south = np.round(simulate_visits("South", 66) * 1.06 ** HOLIDAYS[:66])
    visits = write_demand(root / "visits.csv", {"North": north, "South": south})
    nights = write_demand(root / "nights.csv", {name: simulate_visits(name, 66) for name in ("Hotels", "Camps")})
    for path in (visits, nights):
        run_cli("add", "demand", path, "--known-on", "2019-07-05", "-w", root)
    for scenario in ("Deleted", "New route"):
        run_cli("add", "drivers", write_drivers(root / "plan.csv", scenario), "--known-on", "2019-07-05", "-w", root)
    run_pipeline(root, "--as-of", "2019-07-10")
    return root


def query_rows(root, query):
    return query_release(root, query, list_release_ids(root)[-1])


def test_each_change_applies_to_the_datasets_that_have_its_driver_or_its_markets(root):
    query = "SELECT scenario, market, forecast / (forecast - effect), response FROM scenario_forecasts"
    rows = {row[:2]: row[2:] for row in query_rows(root, f"{query} WHERE period = '2020-02-01'")}
    assert {key: ratio for key, (ratio, _) in rows.items()} == pytest.approx(
        {("Slump", "North"): 0.9, ("Slump", "South"): 0.9, ("Slump", "Hotels"): 0.5, ("Slump", "Camps"): 1}
        | {("New route", market): 1 for market in ("South", "Hotels", "Camps")}
        | {("New route", "North"): 1.5},
        rel=0.03,
    )
    assert [key for key, (_, response) in rows.items() if response == "panel"] == [("Slump", "South")]
    changed = query_rows(root, "SELECT period FROM scenario_forecasts WHERE scenario = 'New route' AND effect != 0")
    assert changed == [(date(2020, 2, 1),)]


def test_effects_are_in_natural_units_and_in_the_report(root):
    query = "SELECT effect_percent, elasticity, description, prior_share FROM driver_effects ORDER BY driver"
    holiday, seats = query_rows(root, query)
    assert holiday[:2] == (pytest.approx(6, abs=1.5), None)
    assert seats[:2] == pytest.approx((10, 1), rel=0.1)
    assert holiday[2] == f"{holiday[0]:+.1f}% with school_holiday"
    assert seats[3] < 0.1
    [report] = (root / "published").rglob("report.html")
    for text in (holiday[2], seats[2], "Slump: the weighted mean response"):
        assert text in report.read_text("utf-8")


def test_components_multiply_to_the_timeline_and_the_season_is_removed(root):
    products = "SELECT dataset, market, period, product(factor) AS total FROM components GROUP BY ALL"
    query = f"SELECT value, total FROM timeline LEFT JOIN ({products}) USING (dataset, market, period)"
    values, totals = zip(*query_rows(root, query), strict=True)
    assert totals == pytest.approx(values)
    names = {name for (name,) in query_rows(root, "SELECT component FROM components")}
    assert {"trend", "season", "seats", "school_holiday", "outliers"} <= names
    query = "SELECT seasonally_adjusted FROM timeline WHERE market = 'Camps' AND NOT is_forecast ORDER BY period"
    expected = sum(b"Camps") * 20 * np.exp(0.003 * np.arange(66))
    assert np.ravel(query_rows(root, query)) == pytest.approx(expected, rel=0.07)
