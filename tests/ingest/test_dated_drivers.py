"""Drivers with a `known_on` column, and the editions of `weo`, are read as they stood on each date."""

from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.publishers import read_rows
from tests.workspaces import SMALL_SETTINGS, run_cli, simulate_visits, write_demand
from tourcast_dagster.api import backtest
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers.market_drivers import build_market_drivers
from tourcast_dagster.features.drivers.outlook import extrapolate_with_outlook
from tourcast_dagster.ingest.dataset_archive import describe_undated_drivers
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.loading import load_source
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.vintages import resolve_windows
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.pipeline.workspace_inputs import load_workspace_inputs
from tourcast_dagster.publish.marts.data_status import build_data_status
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.warehouse import open_warehouse
from tourcast_dagster.store.workspace import Workspace

LONG = """market,driver,period,value,known_on
Japan,seats,2019-05,100,
Japan,seats,2019-06,110,
Japan,seats,2019-06,150,2019-03-15
Japan,seats,2019-07,160,2019-03-15
Japan,seats,2019-07,120,2019-05
Japan,seats,2019-08,130,2019-05
"""
WIDE = """Known on;month;market;seats
;2019-05;Japan;100
;2019-06;Japan;110
15.03.2019;2019-06;Japan;150
15.03.2019;2019-07;Japan;160
31.05.2019;2019-07;Japan;120
31.05.2019;2019-08;Japan;130
"""
ACROSS = """market,driver,known_on,2019-05,2019-06,2019-07,2019-08
Japan,seats,,100,110,,
Japan,seats,2019-03-15,,150,160,
Japan,seats,2019-05-31,,,120,130
"""


def resolve_values(rows, as_of, snapshot_known_on=date(2020, 1, 1)):
    [history] = build_snapshot_histories("drivers", rows, snapshot_known_on).values()
    return [value for series in resolve_windows(history, as_of) for value in series.values.tolist()]


@pytest.mark.parametrize("text", [LONG, WIDE, ACROSS], ids=["long", "wide", "across"])
def test_each_date_sees_the_schedule_as_it_stood(text):
    rows = read_rows("drivers", text)
    assert set(rows["market", "variable", "frequency"].rows()) == {("Japan", "seats", "month")}
    assert resolve_values(rows, date(2019, 3, 14)) == []
    assert resolve_values(rows, date(2019, 5, 30)) == [150, 160]
    assert resolve_values(rows, date(2019, 6, 1)) == [100, 150, 120, 130]
    assert resolve_values(rows, date(2019, 7, 1)) == [100, 110, 120, 130]


def test_a_forecast_from_a_file_uses_its_newest_edition():
    rows = read_rows("drivers", LONG).drop_nulls("known_on")
    assert resolve_values(rows, date(2019, 3, 1), snapshot_known_on=date(2019, 3, 1)) == [150, 120, 130]


@pytest.mark.parametrize(
    ("row", "message"),
    [("Japan,seats,2019-08,7,soon", "cell E8"), ("Japan,seats,2019-08,7,2019-05", "two values for 2019-08")],
)
def test_an_invalid_date_or_a_conflict_within_an_edition_is_refused(row, message):
    with pytest.raises(TourcastError, match=message):
        read_rows("drivers", LONG + row)


@pytest.mark.parametrize("title", ["Scenario", "Scenario,High", "Known on,2019-01-15"])
def test_a_title_is_not_a_version_column(title):
    rows = read_rows("drivers", f"{title}\nmonth,seats\n2019-05,5\n2019-06,6\n2019-07,7\n")
    assert resolve_values(rows, date(2020, 1, 1)) == [5, 6, 7]


def test_the_assumption_is_stated_only_for_undated_drivers():
    rows = pl.concat([read_rows("drivers", LONG), read_rows("drivers", "month,fare\n2019-05,1\n")], how="diagonal")
    [message] = describe_undated_drivers(build_snapshot_histories("drivers", rows, date(2020, 1, 1)))
    assert "fare" in message
    assert "seats" not in message


@pytest.mark.parametrize(("as_of", "expected"), [(date(2020, 4, 20), "ok"), (date(2020, 10, 20), "stale")])
def test_an_outlook_is_stale_once_an_edition_was_missed(as_of, expected):
    rows = read_rows("weo", "release,iso3,variable,year,value\n2019-10,JPN,inflation,2024,1\n")
    status = build_data_status(["weo"], build_snapshot_histories("weo", rows, as_of), (), [], as_of, simulated=False)
    assert status["status"].to_list() == [expected]


def test_a_backtest_in_python_sees_only_the_plans_known_at_its_origin():
    months = Frequency.MONTH.list_periods(date(2014, 1, 1), 66)
    seats = np.round(9000 * np.random.default_rng(0).lognormal(0, 0.08, 66))
    demand = pl.DataFrame({"month": months, "Japan": simulate_visits("Japan", 66) * seats / 9000})
    plans = pl.DataFrame({"month": months, "seats": seats, "known_on": months - 200})

    def compute_backtest(known_on):
        cut = plans[62].with_columns(pl.col("seats") / 2, known_on=known_on)
        drivers = pl.concat([plans, cut]).to_pandas()
        return backtest(demand, "2018-12", 6, "tourcast", drivers=drivers, workers=1)["forecast"].to_numpy()

    unaware, aware = compute_backtest(date(2019, 1, 2)), compute_backtest(date(2018, 12, 20))
    assert unaware == pytest.approx(demand["Japan"][60:].to_numpy(), rel=0.06)
    assert aware / unaware == pytest.approx([1, 1, 0.5, 1, 1, 1], rel=0.05)


def write_inputs(root, later_percent):
    """Only the values dated after 2019-08-01 depend on `later_percent`."""
    root.mkdir()
    (root / "tourcast.toml").write_text(f'{SMALL_SETTINGS}drivers = ["drivers", "weo"]\n', "utf-8")
    months = Frequency.MONTH.list_periods(date(2014, 1, 1), 78)
    seats = [f"Japan,seats,{month},{500 + index % 5},{month - 150}" for index, month in enumerate(months[:71])]
    seats += [f"Japan,seats,{month},{500 + later_percent},2019-08-02" for month in months[60:]]
    gdp = [f"Japan,gdp,{month},{100 * 1.01**index},{month + 150}" for index, month in enumerate(months[:66:3])]
    editions = [
        f"{release},JPN,Japan,gdp_growth,{year},{percent}"
        for release, percent in (("2019-04", 2), ("2019-10", later_percent))
        for year in range(2019, 2025)
    ]
    (root / "drivers.csv").write_text("\n".join(["market,driver,period,value,known_on", *seats, *gdp]), "utf-8")
    (root / "update.csv").write_text("market,driver,period,value\nJapan,seats,2020-02,777\n", "utf-8")
    (root / "weo.csv").write_text("\n".join(["release,iso3,country,variable,year,value", *editions]), "utf-8")
    write_demand(root / "demand.csv", {"Japan": simulate_visits("Japan", 69)})
    for source, name, known_on in (
        ("demand", "demand", "2019-11-01"),
        ("drivers", "drivers", "2019-11-01"),
        ("drivers", "update", "2019-11-05"),
        ("weo", "weo", "2019-11-01"),
    ):
        run_cli("add", source, root / f"{name}.csv", "--known-on", known_on, "-w", root)
    workspace, today = Workspace(root), date(2019, 12, 1)
    with open_warehouse(workspace.warehouse_file, today, print) as warehouse:
        log = RawLog(workspace)
        for source in ("demand", "drivers", "weo"):
            load_source(log, warehouse, source)
        return load_workspace_inputs(log, warehouse, load_settings(workspace), today).archives["visits"]


def build_paths(archive, as_of):
    [drivers] = build_market_drivers(build_panel(archive, as_of), archive.dataset, {"Japan": 30}).values()
    return {driver.name: driver.series for driver in drivers.future.drivers}


def test_later_plans_and_editions_do_not_leak_into_an_earlier_date(tmp_path):
    archives = [write_inputs(tmp_path / str(percent), percent) for percent in (-4, 6)]
    before, after = ([build_paths(item, day) for item in archives] for day in (date(2019, 8, 1), date(2019, 12, 1)))
    assert before[0].keys() == {"gdp", "gdp_monthly", "seats"}
    for name, series in before[0].items():
        np.testing.assert_array_equal(series.values, before[1][name].values)
    assert before[0]["seats"].get_window(date(2019, 10, 1), 2).tolist() == [504, 500]
    assert after[1]["seats"].get_window(date(2020, 1, 1), 2).tolist() == [506, 777]
    for paths, expected_growth in ((before[0], 1.02), (after[0], 0.96), (after[1], 1.06)):
        years = paths["gdp"].get_window(date(2020, 1, 1), 8).reshape(2, 4).mean(axis=1)
        assert years[1] / years[0] == pytest.approx(expected_growth, abs=5e-4)
    with duckdb.connect(tmp_path / "6" / "warehouse.duckdb", read_only=True) as connection:
        for as_of in (date(2019, 8, 1), date(2019, 11, 2), date(2019, 12, 1)):
            query = "SELECT variable, period, value FROM observations_as_of(?) WHERE source != 'demand' ORDER BY ALL"
            assert connection.execute(query, [as_of]).fetchall() == sorted(
                (key.variable, period, value)
                for key, [series] in build_panel(archives[1], as_of).drivers.items()
                for period, value in zip(series.periods.tolist(), series.values.tolist(), strict=True)
            )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(month_count=st.integers(48, 59), percents=st.lists(st.floats(-8, 12), min_size=3, max_size=3))
def test_years_after_the_history_grow_as_in_the_outlook(month_count, percents):
    history = Series(Frequency.MONTH, date(2015, 1, 1), 100 * 1.002 ** np.arange(month_count))
    outlook = Series(Frequency.QUARTER, date(2019, 1, 1), np.repeat(percents, 4))
    values = np.concatenate([history.values, extrapolate_with_outlook(history, 96 - month_count, outlook)])
    growth = np.diff(np.log(values).reshape(-1, 12).mean(axis=1))
    np.testing.assert_allclose(100 * np.expm1(growth[-3:]), [*percents[1:], percents[-1]], atol=0.01)
