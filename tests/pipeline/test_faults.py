"""An unattended workspace under lock contention, corruption, disk errors and killed workers."""

import errno
import json
import os
import shutil
import subprocess
from datetime import date
from pathlib import Path

import duckdb
import pytest

from tests.loopback import StubServer
from tests.workspaces import (
    COMMAND,
    SMALL_SETTINGS,
    create_test_workspace,
    list_release_ids,
    query_release,
    read_forecast_tables,
    read_stored_files,
    run_cli,
    run_cli_in_subprocess,
    run_pipeline,
    write_demand_file,
)
from tourcast_dagster.forecasting import workers
from tourcast_dagster.store import files
from tourcast_dagster.store.workspace import Workspace, lock_workspace


@pytest.fixture(scope="module")
def june(tmp_path_factory):
    root = create_test_workspace(tmp_path_factory.mktemp("june"))
    run_pipeline(root)
    return root


@pytest.fixture
def root(june, tmp_path):
    """It has published June, and has July in its inbox."""
    moved = shutil.copytree(june, tmp_path / "Zoë's 100% #1 forecasts")
    write_demand_file(moved / "inbox" / "demand", 67)
    return moved


def get_origin(root):
    return query_release(root, "SELECT max(origin) FROM forecasts")[0][0]


JUNE, JULY = date(2019, 6, 1), date(2019, 7, 1)


def test_a_second_run_reports_the_lock_holder_and_waits_while_readers_do_not(root):
    with lock_workspace(Workspace(root), "a run started in Dagster", print):
        second = subprocess.Popen([*COMMAND, "run", "--offline", "-w", root], stderr=subprocess.PIPE, encoding="utf-8")
        assert second.stderr.readline().startswith(f"Waiting for a run started in Dagster (process {os.getpid()}")
        assert "In use by a run started in Dagster" in run_cli("status", "-w", root).out
        assert run_cli("sql", "SELECT max(origin) AS o FROM forecasts", "--csv", "-w", root).rows == [{"o": str(JUNE)}]
    second.communicate(timeout=120)
    assert (second.returncode, get_origin(root)) == (0, JULY)


def build_zeroing_function(begin, end=None):
    def zero_bytes(path):
        content = bytearray(path.read_bytes())
        content[begin:end] = bytes(len(content[begin:end]))
        path.write_bytes(content)

    return zero_bytes


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        build_zeroing_function(0, 5000),
        build_zeroing_function(300_000),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    ],
    ids=["deleted", "header", "blocks", "truncated"],
)
def test_a_lost_or_corrupt_warehouse_is_rebuilt_with_the_forecast_history(root, july, damage):
    damage(root / "warehouse.duckdb")
    shutil.rmtree(root / "published" / "current")
    run_pipeline(root)
    assert read_forecast_tables(root) == july
    assert query_release(root, "SELECT DISTINCT origin FROM forecast_history ORDER BY 1") == [(JUNE,), (JULY,)]


@pytest.fixture(scope="module")
def july(june):
    root = shutil.copytree(june, june.parent / "july")
    write_demand_file(root / "inbox" / "demand", 67)
    run_pipeline(root)
    return read_forecast_tables(root)


def test_a_workspace_from_a_newer_version_is_refused_untouched(root):
    (root / "raw" / "format.json").write_text('{"format": 999}', "utf-8")
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    for command in (
        ["run", "--offline"],
        ["add", "demand", write_demand_file(root.parent)],
        ["status"],
        ["publish", "x"],
    ):
        assert "written by a newer tourcast" in run_cli(*command, "-w", root, status=1).err
    assert {path: path.read_bytes() for path in root.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("code", "file_name", "message"),
    [
        (errno.ENOSPC, "receipts.jsonl", "The disk is full"),
        (errno.ENOSPC, "outlook.parquet", "The disk is full"),
        (errno.EACCES, "latest.json", "read-only"),
    ],
)
def test_a_full_or_read_only_disk_is_named_and_loses_nothing(root, july, monkeypatch, code, file_name, message):
    before, original_open = read_stored_files(root), Path.open

    def open_or_fail(path, mode="r", *more, **named):
        if file_name in path.name and mode in ("wb", "rb+"):
            raise OSError(code, os.strerror(code), str(path))
        return original_open(path, mode, *more, **named)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "open", open_or_fail)
        assert message in run_pipeline(root, status=1).err
    assert get_origin(root) == JUNE
    assert all(read_stored_files(root)[path].startswith(content) for path, content in before.items())
    run_pipeline(root)
    assert read_forecast_tables(root) == july


def test_a_file_held_open_is_named_and_is_replaced_by_the_next_run(root, monkeypatch):
    replace = Path.replace

    def replace_as_on_windows(source, target):
        if target == root / "published/current/tourcast.xlsx":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", replace_as_on_windows)
        patched.setattr(files, "sleep", lambda seconds: None)
        assert "tourcast.xlsx cannot be replaced. Close the program" in run_pipeline(root, status=1).err
    assert get_origin(root) == JULY
    run_pipeline(root)
    newest = root / "published/releases" / list_release_ids(root)[-1]
    assert (root / "published/current/tourcast.xlsx").read_bytes() == (newest / "tourcast.xlsx").read_bytes()


def test_a_warehouse_that_is_open_elsewhere_is_named_and_not_rebuilt(root):
    with duckdb.connect(root / "warehouse.duckdb"):
        result = run_cli_in_subprocess("run", "--offline", "-w", root)
    assert result.status == 1 and "warehouse.duckdb is open in another program" in result.err


def test_a_log_left_by_a_client_is_not_replayed_into_the_next_release(root):
    database = root / "published/current/tourcast.duckdb"
    with duckdb.connect(database) as client:
        client.execute("PRAGMA disable_checkpoint_on_shutdown; DELETE FROM forecasts")
    assert database.with_suffix(".duckdb.wal").exists()
    run_pipeline(root)
    assert query_release(root, "SELECT count(*) FROM forecasts") == [(36,)]


def test_a_worker_killed_for_memory_gets_a_clear_message(root, july, monkeypatch):
    settings = root / "tourcast.toml"
    settings.write_text("workers = 2\n" + SMALL_SETTINGS, "utf-8")
    with monkeypatch.context() as patched:
        patched.setattr(workers, "_should_use_workers", lambda *_: True)
        patched.setattr(workers, "_run_indexed_job", lambda *_: os._exit(9))
        assert "A worker process was killed" in run_pipeline(root, status=1).err
    run_pipeline(root)
    assert read_forecast_tables(root) == july


def test_the_time_zone_the_locale_and_the_order_of_rows_change_no_number(june, tmp_path):
    header, *rows = write_demand_file(tmp_path).read_text("utf-8").splitlines()
    root = tmp_path / "elsewhere"
    (root / "inbox" / "demand").mkdir(parents=True)
    (root / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    (root / "inbox/demand/visits.csv").write_text(
        "\n".join([header, *sorted(rows, key=lambda row: row[::-1])]), "utf-8"
    )
    environment = {
        "TZ": "Pacific/Kiritimati",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONHASHSEED": "7",
    }
    assert run_cli_in_subprocess("run", "--offline", "-w", root, env=os.environ | environment).status == 0
    assert read_forecast_tables(root) == read_forecast_tables(june)


def test_an_unreadable_inbox_file_is_named_changes_nothing_and_leaves_the_release_live(root):
    (root / "inbox/demand/visits_67.csv").write_bytes(b"")
    (root / "inbox/demand/~$visits.xlsx").write_bytes(b"Excel's lock file")
    before = read_stored_files(root)
    output = run_pipeline(root, status=3).out
    assert "visits_67.csv" in output and "empty" in output and "~$" not in output
    assert (read_stored_files(root), get_origin(root)) == (before, JUNE)


def test_the_webhook_is_notified_of_stale_demand_once_and_of_each_failed_run(root, monkeypatch):
    with StubServer() as site:
        site.add_route("hook", b"ok")
        monkeypatch.setenv("TOURCAST_WEBHOOK_URL", f"{site.url}/hook/s3cret")
        output = run_pipeline(root).text + run_pipeline(root).text
        (root / "tourcast.toml").write_text("horizon = 3", "utf-8")
        output += run_pipeline(root, status=1).text
        stale, failed = (json.loads(request.body) for request in site.requests)
    assert (stale["event"], failed["event"]) == ("data_problem", "run_failed")
    assert "stale" in stale["text"] and "horizon" in failed["text"]
    output += run_pipeline(root, status=1).text
    assert "could not be reached" in output and "s3cret" not in output
