"""The released version's tutorial and stored workspace keep working."""

import shutil
import tarfile
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from tests.conftest import DATA
from tests.workspaces import (
    list_release_ids,
    query_release,
    read_stored_files,
    run_cli,
    run_markdown_commands,
    run_pipeline,
)

ARCHIVE = DATA.parent / "released" / "format-1.tar.xz"
FIRST_RELEASE, LABELLED_RELEASE = "2027-01-02-1", "2027-01-02-2"
HISTORY_QUERY = "SELECT release, count(*), round(sum(forecast)) FROM forecast_history GROUP BY 1 ORDER BY 1"
# From the README beside the archive.
EXPECTED_HISTORY = [(FIRST_RELEASE, 54, 394_496), (LABELLED_RELEASE, 54, 402_249)]


def test_the_released_tutorial_runs_command_for_command(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOURCAST_OFFLINE", "1")
    # The demo's first run has its own tests. With its results copied here, the tutorial's run finds no new input.
    shutil.copytree(demo.root, "demo")
    outputs = run_markdown_commands(Path(__file__).with_name("tutorial.md"))
    assert len(outputs) == 15
    assert "Simland" in Path("first.html").read_text("utf-8")
    header, row = (line.split() for line in outputs[12].splitlines())
    assert header == ["market", "forecast", "target", "target_probability"]
    assert (row[0], row[2]) == ("Simland", "1500000")
    board = tmp_path / "board"
    assert query_release(board, "SELECT label FROM releases WHERE status = 'live'") == [("Budget 2027",)]
    ratios = query_release(board, "SELECT forecast / unadjusted FROM forecasts WHERE forecast <> unadjusted")
    assert ratios == [(pytest.approx(1.08),)] * 7


@pytest.fixture
def board(tmp_path):
    if not ARCHIVE.is_file():
        pytest.skip(f"the released workspace is absent: {ARCHIVE}")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "board"


def test_a_directory_that_the_released_version_published_to_is_adopted_by_the_workspace_and_its_backup(board):
    shared = shutil.copytree(board / "published/current", board.parent / "shared")
    settings = board / "tourcast.toml"
    settings.write_text('publish_to = "../shared"\n' + settings.read_text("utf-8"), "utf-8")
    backup = shutil.copytree(board, board.parent / "backup")
    for root, release in ((board, FIRST_RELEASE), (backup, LABELLED_RELEASE)):
        run_cli("publish", release, "-w", root)
        assert pl.read_parquet(shared / "releases.parquet").filter(status="live")["release"].item() == release


def test_the_released_workspace_opens_takes_its_next_month_and_rolls_back(board):
    stored_files = read_stored_files(board)
    labelled_forecasts = query_release(board, "FROM forecasts")
    assert "Budget 2027" in run_cli("status", "-w", board).out
    rows = run_cli("sql", HISTORY_QUERY, "--csv", "-w", board).rows
    assert [(name, int(count), float(total)) for name, count, total in map(dict.values, rows)] == EXPECTED_HISTORY

    run_cli("add", "demand", board.parent / "next_month.csv", "-w", board)
    run_pipeline(board)
    assert len(list_release_ids(board)) == 3
    assert query_release(board, "SELECT DISTINCT origin FROM forecasts") == [(date(2026, 11, 1),)]
    assert set(EXPECTED_HISTORY) < set(query_release(board, HISTORY_QUERY))
    assert ("Budget 2027",) in query_release(board, "SELECT earlier_label FROM forecast_changes")
    for table in ("adjustments", "scenario_forecasts", "driver_paths", "outlook WHERE target IS NOT NULL"):
        assert query_release(board, f"FROM {table}"), table
    assert ("Near",) in query_release(board, 'SELECT "group" FROM group_forecasts')

    run_cli("publish", "Budget 2027", "-w", board)
    assert query_release(board, "SELECT release FROM releases WHERE status = 'live'") == [(LABELLED_RELEASE,)]
    # `real_forecast` was added later, and is delivered as null.
    expected = [(*row, None) for row in labelled_forecasts]
    assert query_release(board, "FROM forecasts") == expected
    assert pl.read_parquet(board / "published/current/forecasts.parquet").rows() == expected
    current_files = read_stored_files(board)
    assert all(
        current_files[path].startswith(content) for path, content in stored_files.items() if path.name != "format.json"
    )
