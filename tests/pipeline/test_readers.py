"""Dashboards that read continuously while releases go live."""

import json
import subprocess
import sys

import pytest

from tests import postgres
from tests.postgres import database, server  # noqa: F401
from tests.workspaces import (
    create_test_workspace,
    list_release_ids,
    query_release,
    run_cli,
    run_pipeline,
    write_demand_file,
)

# Each read is one query on a new connection. At the end of its standard input, it prints every result.
READER = """
import json, sys, threading, time
import duckdb
from adbc_driver_postgresql import dbapi

current, url = sys.argv[1:]
SQL = "SELECT count(*), count(DISTINCT origin), max(origin)::TEXT FROM "

def read_duckdb():
    with duckdb.connect(current + "/tourcast.duckdb", read_only=True) as connection:
        return connection.execute(SQL + "forecasts").fetchone()

def read_parquet():
    with duckdb.connect() as connection, open(current + "/forecasts.parquet", "rb") as file:
        import pyarrow.parquet
        connection.register("rows", pyarrow.parquet.read_table(file))
        return connection.execute(SQL + "rows").fetchone()

def read_postgres():
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        return cursor.execute(SQL + "tourcast.forecasts").fetchone()

threading.Thread(target=sys.stdin.read).start()
observed = {read_function.__name__: [] for read_function in (read_duckdb, read_parquet, read_postgres)}
is_last = False
print("ready", flush=True)
while not is_last:
    is_last = threading.active_count() == 1
    for read_function in (read_duckdb, read_parquet, read_postgres):
        observed[read_function.__name__].append(read_function())
    time.sleep(0.02)
print(json.dumps(observed))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there a reader that never pauses keeps a file from being replaced")
def test_a_reader_sees_only_complete_tables_through_ten_releases(tmp_path, monkeypatch, database):  # noqa: F811
    root = create_test_workspace(tmp_path, "[datasets.visits]\nbacktests = 0\nhorizon = 12\n")
    monkeypatch.setenv("TOURCAST_POSTGRES_URL", database)
    run_pipeline(root)
    # The reader uses a whole core, so nine of the releases are built before it starts.
    for months in range(67, 76):
        write_demand_file(root / "inbox" / "demand", months)
        run_pipeline(root, "--draft")
    command = [sys.executable, "-c", READER, root / "published" / "current", database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        assert reader.stdout.readline().strip() == b"ready"
        for draft in list_release_ids(root)[1:]:
            run_cli("publish", draft, "-w", root)
        write_demand_file(root / "inbox" / "demand", 76)
        run_pipeline(root)
        observed, _ = reader.communicate(timeout=60)
    assert reader.returncode == 0
    for results in json.loads(observed).values():
        assert {(rows, origins) for rows, origins, _ in results} == {(24, 1)}
        origins = [origin for *_, origin in results]
        assert origins == sorted(origins) and origins[-1] == "2020-04-01" and len(set(origins)) > 5
    history = "SELECT count(DISTINCT release) FROM {}forecast_history"
    assert (
        postgres.execute_sql(database, history.format("tourcast."))
        == query_release(root, history.format(""))
        == [(11,)]
    )
