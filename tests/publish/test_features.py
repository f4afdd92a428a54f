"""The tables `features`, `driver_paths` and `mixed_frequency`, on a workspace whose inputs are known."""

import shutil
from datetime import date

import duckdb
import pytest

from tests.workspaces import (
    FIRST_PERIOD,
    add_list,
    list_release_ids,
    query_release,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand,
)
from tourcast_dagster.domain.series import Frequency

# Demand runs from 2014-01 to 2019-06, with a tenth of the usual value in 2017-05.
USUAL_DEMAND = simulate_visits("Japan", 66)
DEMAND = [value / 10 if index == 40 else value for index, value in enumerate(USUAL_DEMAND)]


def add_driver(root, name, frequency, count):
    """Add a driver for Japan whose values are 100, 101, and so on."""
    periods = frequency.list_periods(FIRST_PERIOD, count)
    rows = "".join(f"Japan,{period},{name},{100 + index}\n" for index, period in enumerate(periods))
    add_list(root, "drivers", f"market,period,variable,value\n{rows}")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("features") / "workspace"
    root.mkdir()
    (root / "tourcast.toml").write_text("[datasets.visits]\nbacktests = 0\nmodels = []\n", encoding="utf-8")
    run_cli("add", "demand", write_demand(root.parent / "visits.csv", {"Japan": DEMAND}), "-w", root)
    # GDP ends in 2018 Q4, and EMV in 2019-07.
    add_driver(root, "gdp", Frequency.QUARTER, 20)
    add_driver(root, "emv", Frequency.MONTH, 67)
    add_driver(root, "demand", Frequency.MONTH, 66)
    run_pipeline(root)
    return root


def read_known_values(root, feature, frequency):
    condition = f"feature = '{feature}' AND frequency = '{frequency}' AND NOT is_forecast"
    return [value for (value,) in query_release(root, f"SELECT value FROM features WHERE {condition} ORDER BY period")]


def test_each_feature_has_its_known_values_at_its_own_frequency(root):
    assert read_known_values(root, "demand", "month") == DEMAND
    assert read_known_values(root, "gdp", "quarter") == list(range(100, 120))
    assert read_known_values(root, "demand (user)", "month") == pytest.approx(range(100, 166))


def test_cleaned_demand_replaces_an_outlier(root):
    cleaned = read_known_values(root, "cleaned_demand", "month")
    assert len(cleaned) == 66
    assert cleaned[40] == pytest.approx(USUAL_DEMAND[40], rel=0.1)


def test_driver_paths_has_only_drivers_under_their_own_names(root):
    sql = "SELECT driver, role, max(period) FILTER (NOT is_assumed), bool_or(is_assumed) FROM driver_paths GROUP BY ALL"
    assert sorted(query_release(root, sql)) == [
        ("demand", "user", date(2019, 6, 1), True),
        ("emv", "emv", date(2019, 7, 1), True),
        ("gdp", "gdp", date(2018, 10, 1), True),
        ("gdp_monthly", "gdp_monthly", date(2018, 12, 1), True),
    ]


def test_mixed_frequency_has_each_month_with_the_last_known_quarters_before_it(root):
    columns = "period, demand, month_of_quarter, gdp_quarter, gdp_1, gdp_2, gdp_3, gdp_4, emv"
    rows = query_release(root, f"SELECT {columns} FROM mixed_frequency ORDER BY period")
    assert len(rows) == 67
    assert rows[2] == pytest.approx((date(2014, 3, 1), DEMAND[2], 3, None, None, None, None, None, 102))
    assert rows[6] == pytest.approx((date(2014, 7, 1), DEMAND[6], 1, date(2014, 4, 1), 101, 100, None, None, 106))
    assert rows[66] == pytest.approx((date(2019, 7, 1), None, 1, date(2018, 10, 1), 119, 118, 117, 116, 166))


def test_a_release_that_predates_a_table_is_delivered_with_that_table_empty(root, tmp_path):
    root = shutil.copytree(root, tmp_path / "workspace")
    [release] = list_release_ids(root)
    directory = root / "published" / "releases" / release
    (directory / "features.parquet").unlink()
    with duckdb.connect(directory / "tourcast.duckdb") as connection:
        connection.execute("DROP TABLE features")
    run_cli("publish", release, "--label", "Budget", "-w", root)
    assert query_release(root, "SELECT count(*) FROM features") == [(0,)]
    header = (root / "published" / "current" / "features.csv").read_text(encoding="utf-8-sig")
    assert header == "dataset,market,as_of,feature,frequency,period,value,is_forecast\n"
