"""The dashboard queries in `sql/examples/`, on hand-made tables and on the demo's release."""

from importlib.resources import files

import duckdb
import pytest

from tests.postgres import execute_sql, server  # noqa: F401
from tests.publish.example_query_cases import CASES
from tests.table_fixtures import build_test_tables
from tourcast_dagster.publish.ownership import Owner
from tourcast_dagster.publish.postgres import load_release

# ruff: noqa: F811

QUERIES = {
    path.name.removesuffix(".sql"): path.read_text(encoding="utf-8")
    for path in files("tourcast_dagster.sql").joinpath("examples").iterdir()
}


@pytest.fixture(scope="module")
def release(demo):
    with duckdb.connect(demo.current_directory / "tourcast.duckdb", read_only=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def postgres(server, demo):
    execute_sql(server.url(), "CREATE DATABASE examples")
    load_release(server.url("examples"), demo.current_directory, {}, Owner("demo"))
    return server.url("examples")


@pytest.mark.parametrize("name", sorted(QUERIES))
def test_a_query_returns_the_values_computed_by_hand(name):
    tables, expected_rows = CASES[name]
    with duckdb.connect() as connection:
        for table, frame in (build_test_tables() | tables).items():
            connection.register(table, frame)
        rows = connection.sql(QUERIES[name]).fetchall()
    assert rows == [pytest.approx(row) for row in expected_rows]


@pytest.mark.parametrize("name", sorted(QUERIES))
def test_postgresql_gives_the_same_rows(release, postgres, name):
    def normalize_rows(rows):
        return sorted([f"{value:.9g}" if isinstance(value, float) else str(value) for value in row] for row in rows)

    # BI tools wrap a query in one of their own.
    actual = execute_sql(postgres, "SET search_path = tourcast", f"SELECT * FROM ({QUERIES[name]}) AS wrapped")
    assert actual
    assert normalize_rows(actual) == normalize_rows(release.sql(QUERIES[name]).fetchall())


@pytest.mark.parametrize(
    ("name", "part", "whole"), [("change_waterfall", "amount", "forecast"), ("market_shares", "contribution", "growth")]
)
def test_a_querys_parts_add_up_to_the_published_whole(release, name, part, whole):
    key = "dataset || ' ' || span_label"
    sums = release.sql(QUERIES[name]).aggregate(f"{key}, sum({part})", key).fetchall()
    published = dict(release.sql(f"SELECT {key}, {whole} FROM outlook WHERE market = 'All markets'").fetchall())
    assert sums
    assert [total for _, total in sums] == pytest.approx([published[label] for label, _ in sums])
