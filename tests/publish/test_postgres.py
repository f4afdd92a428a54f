import re
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event

import pytest

from tests.postgres import PASSWORD, database, execute_sql, open_connection, server  # noqa: F401
from tests.table_fixtures import SPECIAL_NAMES, build_test_tables, list_market_names, write_tables
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.publish import postgres
from tourcast_dagster.publish.ownership import UNRECORDED_TABLES, Owner
from tourcast_dagster.store.dictionary import load_table_definitions

# ruff: noqa: F811

load_release = partial(postgres.load_release, owner=Owner("ours"))
COUNTS = "SELECT (SELECT count(*) FROM tourcast.markets), (SELECT count(*) FROM tourcast.forecasts)"


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """Directories of releases with two and three markets, and 18 forecasts for each."""
    return {
        count: write_tables(build_test_tables(list_market_names(count)), tmp_path_factory.mktemp("release"))
        for count in (2, 3)
    }


@pytest.fixture
def loaded_url(database, releases):
    assert load_release(database, releases[2], {"release": 1})
    return database


@contextmanager
def open_transaction(url, *statements):
    with open_connection(url) as connection, connection.cursor() as cursor:
        for statement in ("BEGIN ISOLATION LEVEL REPEATABLE READ", *statements):
            cursor.execute(statement)
            cursor.fetchall()
        yield cursor


def test_every_value_type_and_comment_is_loaded(database, tmp_path):
    tables = build_test_tables(SPECIAL_NAMES)
    load_release(database, write_tables(tables, tmp_path), {"label": "'; DROP TABLE forecasts; -- \\"})
    for name, frame in tables.items():
        assert sorted(execute_sql(database, f"SELECT * FROM tourcast.{name}"), key=str) == sorted(frame.rows(), key=str)
    comments = (
        "SELECT obj_description(t::oid, 'pg_class'), col_description(t::oid, 1) FROM to_regclass('tourcast.markets') t"
    )
    markets = load_table_definitions()["markets"]
    assert execute_sql(database, comments) == [(markets.description, markets.columns[0].comment)]


def test_a_release_that_is_already_there_is_skipped(loaded_url, releases):
    assert not load_release(loaded_url, releases[3], {"release": 1})
    assert execute_sql(loaded_url, COUNTS) == [(2, 36)]
    assert load_release(loaded_url, releases[3], {"release": 2})
    assert execute_sql(loaded_url, COUNTS) == [(3, 54)]


def test_another_workspaces_schema_is_refused_even_if_its_marker_row_was_deleted(loaded_url, releases):
    execute_sql(loaded_url, "DELETE FROM tourcast.loaded_release")
    with pytest.raises(TourcastError, match="this workspace did not write"):
        load_release(loaded_url, releases[3], {"release": 1}, owner=Owner("theirs"))
    assert execute_sql(loaded_url, COUNTS) == [(2, 36)]
    assert load_release(loaded_url, releases[3], {"release": 1})


def test_the_users_own_table_is_neither_emptied_nor_altered(database, releases):
    execute_sql(database, "CREATE SCHEMA tourcast", "CREATE TABLE tourcast.markets AS SELECT 'mine'::text AS note")
    with pytest.raises(TourcastError, match="did not write: markets"):
        load_release(database, releases[2], {})
    assert execute_sql(database, "SELECT * FROM tourcast.markets") == [("mine",)]


def test_a_schema_from_the_first_version_is_adopted_only_by_its_workspace(loaded_url, releases):
    newer_tables = {"owned_tables", *load_table_definitions()} - set(UNRECORDED_TABLES)
    execute_sql(
        loaded_url,
        *(f"DROP TABLE tourcast.{name}" for name in newer_tables),
        "INSERT INTO tourcast.releases (release, built_at) VALUES ('2026-01-02-1', '2026-01-02 03:04:05')",
    )
    ours, theirs = (Owner("id", frozenset({("2026-01-02-1", f"2026-01-02 03:04:0{second}")})) for second in (5, 6))
    with pytest.raises(TourcastError, match="did not write"):
        load_release(loaded_url, releases[3], {}, owner=theirs)
    assert load_release(loaded_url, releases[3], {}, owner=ours)
    assert execute_sql(loaded_url, COUNTS) == [(3, 54)]


def test_a_load_preserves_grants_views_and_indexes(server, loaded_url, releases):
    execute_sql(
        loaded_url,
        f"CREATE ROLE dashboard LOGIN PASSWORD '{PASSWORD}'",
        "CREATE VIEW tourcast.mine AS SELECT market FROM tourcast.markets",
        "CREATE UNIQUE INDEX my_index ON tourcast.markets (market)",
        "GRANT USAGE ON SCHEMA tourcast TO dashboard",
        "GRANT SELECT ON ALL TABLES IN SCHEMA tourcast TO dashboard",
    )
    load_release(loaded_url, releases[3], {"release": 2})
    reader = server.url(loaded_url.rpartition("/")[2], "dashboard")
    assert execute_sql(reader, COUNTS) == [(3, 54)]
    assert execute_sql(
        reader, "SELECT count(*) FROM tourcast.mine, to_regclass('tourcast.my_index') i WHERE i IS NOT NULL"
    ) == [(3,)]


def test_a_load_recreates_missing_tables_and_columns_and_keeps_user_columns(loaded_url, releases):
    execute_sql(
        loaded_url, "DROP TABLE tourcast.markets", "ALTER TABLE tourcast.forecasts DROP COLUMN horizon, ADD mine text"
    )
    assert load_release(loaded_url, releases[2], {"release": 1})
    assert execute_sql(loaded_url, COUNTS) == [(2, 36)]
    assert execute_sql(loaded_url, "SELECT max(horizon), count(mine) FROM tourcast.forecasts") == [(18, 0)]


def test_the_owner_of_a_schema_needs_no_other_right(server, database, releases, monkeypatch):
    monkeypatch.setenv("TOURCAST_POSTGRES_SCHEMA", 'My "BI"')
    execute_sql(
        database, f"CREATE ROLE loader LOGIN PASSWORD '{PASSWORD}'", 'CREATE SCHEMA "My ""BI""" AUTHORIZATION loader'
    )
    assert load_release(server.url(database.rpartition("/")[2], "loader"), releases[2], {})
    assert execute_sql(database, 'SELECT count(*) FROM "My ""BI""".markets') == [(2,)]


def test_an_open_transaction_neither_blocks_a_load_nor_loses_its_rows(loaded_url, releases):
    with open_transaction(loaded_url, "SELECT * FROM tourcast.markets") as reader:
        assert load_release(loaded_url, releases[3], {"release": 2})
        reader.execute(COUNTS)
        assert reader.fetchall() == [(2, 36)]


def test_a_reader_sees_only_whole_releases_while_ten_load_two_at_a_time(loaded_url, releases):
    done, seen = Event(), set()

    def poll_counts():
        while not done.wait(0.01):
            seen.update(execute_sql(loaded_url, COUNTS))

    with ThreadPoolExecutor(1) as readers, ThreadPoolExecutor(2) as loaders:
        reading = readers.submit(poll_counts)
        try:
            assert all(loaders.map(lambda n: load_release(loaded_url, releases[2 + n % 2], {"turn": n}), range(10)))
        finally:
            done.set()
        reading.result()
    assert seen
    assert seen | set(execute_sql(loaded_url, COUNTS)) <= {(2, 36), (3, 54)}


def test_a_lock_timeout_fails_the_load_with_the_reason(loaded_url, releases, monkeypatch):
    monkeypatch.setattr(postgres, "LOCK_TIMEOUT_SECONDS", 0.2)
    with (
        open_transaction(loaded_url, "LOCK tourcast.markets IN SHARE MODE"),
        pytest.raises(TourcastError, match="locked"),
    ):
        load_release(loaded_url, releases[3], {"release": 2})
    assert execute_sql(loaded_url, COUNTS) == [(2, 36)]


def test_a_server_lost_in_mid_load_keeps_the_old_release_and_a_retry_works(server, loaded_url, releases, monkeypatch):
    copy = postgres._copy_parquet

    def crash_at_markets(cursor, schema, table, path):
        if table == "markets":
            server.crash()
        copy(cursor, schema, table, path)

    with monkeypatch.context() as patch:
        patch.setattr(postgres, "_copy_parquet", crash_at_markets)
        try:
            with pytest.raises(TourcastError, match="PostgreSQL was not updated"):
                load_release(loaded_url, releases[3], {"release": 2})
        finally:
            server.start()
    assert execute_sql(loaded_url, COUNTS) == [(2, 36)]
    assert load_release(loaded_url, releases[3], {"release": 2})
    assert execute_sql(loaded_url, COUNTS) == [(3, 54)]


def test_a_missing_file_leaves_the_old_release(loaded_url, tmp_path):
    (write_tables(build_test_tables(), tmp_path) / "markets.parquet").unlink()
    with pytest.raises(TourcastError, match=r"markets\.parquet"):
        load_release(loaded_url, tmp_path, {"release": 2})
    assert execute_sql(loaded_url, COUNTS) == [(2, 36)]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("postgresql://admin:hunterXYZ@{server}/postgres", "password authentication failed"),
        ("postgresql://admin:hunter%XYZ@{server}/postgres", "percent-encoded"),
        ("postgresql://admin:hunter XYZ@{server}/postgres", "PostgreSQL"),
        ("postgresql://admin:hunter@XYZ@{server}/postgres", "write @ as %40"),
        ("postgresql://admin:hunter/XYZ@{server}/postgres", "/ as %2F"),
        ("postgresql://admin:hunter?XYZ@{server}/postgres", "password authentication failed"),
        ("postgresql://admin@{server}/postgres?password=hunter&XYZ", "separator"),
        ("postgresql+psycopg://admin:hunterXYZ@{server}/postgres", "must look like"),
        ("host=127.0.0.1 password=hunterXYZ", "must look like"),
    ],
)
def test_no_part_of_a_password_reaches_an_error_or_its_traceback(server, releases, capfd, address, message):
    url = address.format(server=f"127.0.0.1:{server.port}")
    with pytest.raises(TourcastError, match=message) as caught:
        load_release(url, releases[2], {})
    output = "".join([*traceback.format_exception(caught.value), *capfd.readouterr()])
    assert "hunter" not in output
    assert "XYZ" not in output


def test_the_manuals_setup_lets_one_user_load_and_the_other_only_read(server, database, releases):
    manual = (Path(__file__).parents[2] / "docs" / "guide" / "postgresql.md").read_text(encoding="utf-8")
    setup = re.sub("'change me.*'", f"'{PASSWORD}'", re.search("```sql(.*?);\n```", manual, re.DOTALL)[1])
    execute_sql(database, *setup.split(";"))
    loader, reader = (server.url(database.rpartition("/")[2], user) for user in ("tourcast", "dashboards"))
    load_release(loader, releases[2], {})
    assert execute_sql(reader, "SELECT count(*) FROM markets") == [(2,)]
    with pytest.raises(Exception, match="permission denied"):
        execute_sql(reader, "DELETE FROM markets")
