"""The warehouse's `observations` and `observations_as_of`, and `tourcast sql --warehouse`."""

from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.workspaces import SMALL_SETTINGS, create_test_workspace, run_cli, simulate_visits, write_demand
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.loading import load_source, read_accepted_series
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.store.dictionary import read_sql_file
from tourcast_dagster.store.raw import Check, RawLog, Receipt
from tourcast_dagster.store.warehouse import open_warehouse
from tourcast_dagster.store.workspace import Workspace, lock_workspace

START = date(2020, 1, 1)
SERIES = st.tuples(st.integers(0, 3), st.lists(st.sampled_from([1.0, 2.0, 3.0, np.nan]), max_size=4), st.integers(0, 9))
SNAPSHOT = st.tuples(
    st.integers(0, 6),
    st.sampled_from(["accepted", "accepted", "rejected", "withdrawn"]),
    # "JAPAN" is a rename of "Japan" in a demand source.
    st.dictionaries(st.sampled_from(["Japan", "JAPAN", "Peru"]), SERIES, min_size=1),
)


def load_warehouse(root, source):
    workspace = Workspace(root)
    with open_warehouse(workspace.warehouse_file, START, print) as warehouse:
        load_source(RawLog(workspace), warehouse, source)


def query_warehouse(root, sql, status=0):
    result = run_cli("sql", "--warehouse", "--csv", sql, "-w", root, status=status)
    return result.err if status else [tuple(row.values()) for row in result.rows]


def list_panel_rows(panel):
    windows = [*panel.demand.items(), *((key.market, series) for key in panel.drivers for series in panel.drivers[key])]
    return sorted(
        (market, period, value)
        for market, series in windows
        for period, value in zip(series.periods.tolist(), series.values.tolist(), strict=True)
        if not np.isnan(value)
    )


def add_parsed_snapshot(log, warehouse, source, frequency, known_on, series):
    name = f"file {len(log.receipts)}"
    receipt, _ = log.record_receipt(Receipt("", source, "add", name, "", "0", name, [], [], None, START, known_on), b"")
    rows = [
        (
            market,
            "visits",
            frequency.value,
            "market",
            lag_days,
            frequency.shift_period(START, offset),
            [5.0, *values, 6.0],
        )
        for market, (offset, values, lag_days) in sorted(series.items())
    ]
    schema = dict.fromkeys(["market", "variable", "frequency", "kind"], pl.String)
    schema |= {"lag_days": pl.Int32, "start": pl.Date, "values": pl.List(pl.Float64)}
    warehouse.add_snapshot(receipt.snapshot, source, pl.DataFrame(rows, schema, orient="row"))
    return receipt.snapshot


@pytest.mark.parametrize("source", ["ntto_inbound", "demand", "drivers", "worldbank", "trends"])
@settings(max_examples=8, deadline=None, derandomize=True, phases=[Phase.generate])
@given(frequency=st.sampled_from(Frequency), snapshots=st.lists(SNAPSHOT, min_size=2, max_size=5))
def test_sql_returns_the_values_that_build_panel_resolves(tmp_path_factory, source, frequency, snapshots):
    workspace = Workspace(tmp_path_factory.mktemp("agreement"))
    log, withdrawals = RawLog(workspace), []
    with open_warehouse(workspace.warehouse_file, START, print) as warehouse:
        for step, state, series in [(3, "accepted", {"Japan": (1, [4.0], 2)}), *snapshots]:
            known_on = frequency.shift_period(START, 4 + step)
            snapshot = add_parsed_snapshot(log, warehouse, source, frequency, known_on, series)
            log.record_checks(snapshot, [Check("columns", state != "rejected")])
            withdrawals += [snapshot] * (state == "withdrawn")
            load_source(log, warehouse, source)
        for snapshot in withdrawals:
            log.record_decision(snapshot, "withdrawn", "The wrong file.")
        load_source(log, warehouse, source)
        histories = read_accepted_series(log, warehouse, source)
    is_demand = source in ("ntto_inbound", "demand")
    # The panel of a sum would also have zeros for the gaps that form a closed season, which are not observations.
    archive = Archive(Dataset(aggregate="mean"), histories, {} if is_demand else histories, as_of=date.min)
    with duckdb.connect(workspace.warehouse_file, read_only=True) as connection:
        for step, days in [(0, 0), (2, 1), (2, 2), (3, 5), (5, 0), (7, -1), (7, 0), (9, 0), (12, 0)]:
            as_of = frequency.shift_period(START, step) + timedelta(days)
            panel = build_panel(archive, as_of)
            if not is_demand:
                panel.demand.clear()
            query = "SELECT market, period, value FROM observations_as_of(?) ORDER BY ALL"
            assert connection.execute(query, [as_of]).fetchall() == list_panel_rows(panel)


def test_observations_has_each_accepted_vintage_merged_with_the_earlier_ones(tmp_path):
    (tmp_path / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    files = [("2020-04-05", START, [5, 6, 7]), ("2020-06-05", date(2020, 4, 1), [8, 9])]
    for known_on, first, values in files:
        path = write_demand(tmp_path / "visits.csv", {"North": values}, first)
        run_cli("add", "demand", path, "--known-on", known_on, "-w", tmp_path)
    load_warehouse(tmp_path, "demand")
    query = "SELECT known_on, max(period), sum(value), min(frequency) FROM observations GROUP BY 1 ORDER BY 1"
    expected = [("2020-04-05", "2020-03-01", "18.0", "month"), ("2020-06-05", "2020-05-01", "35.0", "month")]
    assert query_warehouse(tmp_path, query) == expected


def test_ntto_arrivals_as_of_november_2024_end_in_september(tmp_path, data):
    (tmp_path / "tourcast.toml").write_text('[datasets.arrivals]\nsource = "ntto_inbound"\n', "utf-8")
    for edition, known_on in (("2024-10", "2024-10-21"), ("2026-06", "2026-06-20")):
        path = data / "us" / f"ntto_i94_cor_monthly_{edition}.xlsx"
        run_cli("add", "ntto_inbound", path, "--known-on", known_on, "-w", tmp_path)
    load_warehouse(tmp_path, "ntto_inbound")
    assert query_warehouse(tmp_path, "SELECT max(period) FROM observations_as_of(DATE '2024-11-01')") == [
        ("2024-09-01",)
    ]
    assert query_warehouse(tmp_path, "SELECT max(period) FROM observations") == [("2026-05-01",)]


def test_a_warehouse_of_the_first_format_is_migrated(tmp_path):
    root = create_test_workspace(tmp_path)
    with duckdb.connect(root / "warehouse.duckdb") as connection:
        connection.execute(read_sql_file("migrations", "0001_series_and_fits.sql"))
        connection.execute("CREATE TABLE migrations AS SELECT 1 AS version; INSERT INTO fits VALUES ('k', '', today())")
    assert "tourcast run" in query_warehouse(root, "FROM observations", status=1)
    load_warehouse(root, "demand")
    total = simulate_visits("North", 66).sum() + simulate_visits("South", 66).sum()
    assert query_warehouse(root, "SELECT sum(value), min(key) FROM observations, fits") == [(str(total), "k")]


def test_a_warehouse_query_cannot_write_and_names_the_run_that_holds_the_lock(tmp_path):
    root = create_test_workspace(tmp_path)
    assert "has no observations yet" in query_warehouse(root, "FROM observations", status=1)
    load_warehouse(root, "demand")
    assert "read-only" in query_warehouse(root, "DELETE FROM series", status=1)
    with lock_workspace(Workspace(root), "a run", print):
        assert "The warehouse is in use by a run" in query_warehouse(root, "FROM observations", status=1)
    assert "only one" in run_cli("sql", "--warehouse", "--release", "latest", "SELECT 1", "-w", root, status=1).err
