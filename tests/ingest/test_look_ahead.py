"""A file that is known only later changes no panel, fault or forecast as of an earlier date."""

import shutil
from datetime import date

import numpy as np
import pytest

from tests.workspaces import (
    SMALL_SETTINGS,
    list_release_ids,
    query_release,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand,
)
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.pipeline.workspace_inputs import load_workspace_inputs
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.warehouse import open_warehouse
from tourcast_dagster.store.workspace import Workspace

FIRST_KNOWN_ON, AS_OF, LATER = date(2019, 7, 10), date(2019, 8, 1), date(2019, 10, 10)
MARKETS = {name: simulate_visits(name, 69) for name in ("Coast", "Inland", "Islands")}


def write_daily_file(path):
    days = np.arange("2019-01-01", "2019-10-01", dtype="datetime64[D]")
    rows = (f"{name},{day},{index % 7 + len(name)}\n" for name in MARKETS for index, day in enumerate(days))
    path.write_text("market,day,visitors\n" + "".join(rows), "utf-8")


def write_file_with_breakdown(path):
    north = np.minimum(simulate_visits("N", 69), MARKETS["Coast"] - 1)
    write_demand(path, MARKETS | {"North": north, "South": MARKETS["Coast"] - north})


def write_file_with_larger_total(path):
    write_demand(path, MARKETS | {"Total": sum(MARKETS.values()) + simulate_visits("Other", 69)})


def write_file_with_smaller_total(path):
    write_demand(path, MARKETS | {"Total": np.round(0.8 * sum(MARKETS.values()))})


def read_inputs(root, as_of):
    """Return the panel and the faults as comparable values."""
    workspace = Workspace(root)
    with open_warehouse(workspace.warehouse_file, as_of, print) as warehouse:
        inputs = load_workspace_inputs(RawLog(workspace), warehouse, load_settings(workspace), as_of)
    panel = build_panel(inputs.archives["visits"], as_of)
    demand = {name: (series.start, series.values.tolist()) for name, series in panel.demand.items()}
    return vars(panel) | {"demand": demand, "faults": inputs.faults}


def compute_forecasts(root):
    run_pipeline(root, "--as-of", AS_OF)
    tables = ("forecasts", "group_forecasts", "outlook", "backtests")
    return [query_release(root, f"FROM {table}", list_release_ids(root)[-1]) for table in tables]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    root = tmp_path_factory.mktemp("reference")
    (root / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    path = write_demand(root / "first.csv", {name: values[:66] for name, values in MARKETS.items()})
    run_cli("add", "demand", path, "--known-on", FIRST_KNOWN_ON, "-w", root)
    return root, compute_forecasts(root)


def copy_with_later_file(reference_root, directory, write_file):
    root = directory / "workspace"
    shutil.copytree(reference_root, root, ignore=shutil.ignore_patterns("published", "warehouse.duckdb", "tables"))
    write_file(directory / "later.csv")
    frequency = "day" if write_file is write_daily_file else "month"
    run_cli("add", "demand", directory / "later.csv", "--known-on", LATER, "--frequency", frequency, "-w", root)
    log = RawLog(Workspace(root))
    log.record_decision(log.receipts[-1].snapshot, "accepted", "The change is intended.")
    return root


@pytest.mark.parametrize(
    ("write_file", "changed_field"),
    [
        (write_daily_file, "frequency"),
        (write_file_with_breakdown, "hierarchy"),
        (write_file_with_larger_total, "hierarchy"),
    ],
)
def test_a_later_file_changes_nothing_as_of_an_earlier_date(reference, tmp_path, write_file, changed_field):
    reference_root, expected_forecasts = reference
    root = copy_with_later_file(reference_root, tmp_path, write_file)
    assert compute_forecasts(root) == expected_forecasts
    expected_inputs = read_inputs(reference_root, AS_OF)
    assert read_inputs(root, AS_OF) == expected_inputs
    assert read_inputs(root, LATER)[changed_field] != expected_inputs[changed_field]


def test_a_later_file_with_an_ambiguous_total_stops_only_the_later_dates(reference, tmp_path):
    reference_root, expected_forecasts = reference
    root = copy_with_later_file(reference_root, tmp_path, write_file_with_smaller_total)
    assert compute_forecasts(root) == expected_forecasts
    assert read_inputs(root, AS_OF) == read_inputs(reference_root, AS_OF)
    with pytest.raises(TourcastError, match="sum to more than 'Total'"):
        read_inputs(root, LATER)
