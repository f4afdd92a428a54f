"""The DuckDB file of parsed series and cached fits. All of it can be rebuilt from `raw/`."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Series
from tourcast_dagster.store.connection import check_file_in_use, connect_database, open_transaction
from tourcast_dagster.store.dictionary import read_sql_file
from tourcast_dagster.store.workspace import check_format_version

# How long a fit stays cached after the live release last used it, so that reverting a setting needs no refit.
_FIT_RETENTION = timedelta(days=60)


class Warehouse:
    def __init__(self, connection: duckdb.DuckDBPyConnection, today: date) -> None:
        self._db = connection
        self._today = today
        # The histories built from `read_series`, which several steps of a run need.
        self.history_cache: dict[Hashable, Any] = {}

    def list_loaded_snapshots(self) -> set[str]:
        return {row[0] for row in self._db.execute("SELECT snapshot FROM snapshots").fetchall()}

    def add_snapshot(self, snapshot: str, source: str, series: pl.DataFrame) -> None:
        self.history_cache.clear()
        with open_transaction(self._db):
            self._db.execute("INSERT INTO snapshots VALUES (?, ?)", [snapshot, source])
            self._db.execute("DELETE FROM series WHERE snapshot = ?", [snapshot])
            self._db.register("incoming", series)
            self._db.execute("INSERT INTO series BY NAME SELECT ? AS snapshot, * FROM incoming", [snapshot])

    def read_series(
        self, snapshots: Sequence[str], markets: Collection[str] | None = None, *, newest_only: bool = False
    ) -> pl.DataFrame:
        parameters = {"snapshots": list(snapshots), "markets": markets and list(markets), "newest_only": newest_only}
        return self._db.sql(read_sql_file("staging", "select_series.sql"), params=parameters).pl()

    def list_accepted_snapshots(self, source: str) -> list[str]:
        query = "SELECT snapshot FROM accepted_snapshots WHERE source = ? ORDER BY ordinal"
        return [row[0] for row in self._db.execute(query, [source]).fetchall()]

    def write_vintages(
        self,
        source: str,
        known_on: Mapping[str, date],
        is_cumulative: bool,
        retained: Collection[str],
        merged: Sequence[tuple[str, SeriesKey, int, Series]],
    ) -> None:
        """Set the accepted snapshots of `source` to those in `known_on`. The `retained` ones are already stored.

        `merged` has the snapshot, key, lag in days and values of each new row of `merged_series`.
        """
        obsolete = [snapshot for snapshot in self.list_accepted_snapshots(source) if snapshot not in retained]
        accepted = [(key, source, day, index, is_cumulative) for index, (key, day) in enumerate(known_on.items())]
        merged_rows = [
            (snapshot, key.market, key.variable, key.frequency.value, lag_days, series.start, pl.Series(series.values))
            for snapshot, key, lag_days, series in merged
        ]
        with open_transaction(self._db):
            for table, rows in (("accepted_snapshots", accepted[len(retained) :]), ("merged_series", merged_rows)):
                if obsolete:
                    self._db.execute(f"DELETE FROM {table} WHERE list_contains(?::VARCHAR[], snapshot)", [obsolete])
                if rows:
                    self._db.register("incoming", pl.DataFrame(list(zip(*rows, strict=True)), orient="col"))
                    self._db.execute(f"INSERT INTO {table} FROM incoming")

    def preview_observations(self, source: str, limit: int) -> tuple[int, pl.DataFrame]:
        """Return the number of rows that `source` has in `observations`, and `limit` of them."""
        [(row_count,)] = self._db.execute("SELECT count(*) FROM observations WHERE source = ?", [source]).fetchall()
        return row_count, self._db.sql("FROM observations WHERE source = ? LIMIT ?", params=[source, limit]).pl()

    def load_fits(self, keys: Sequence[str]) -> dict[str, str]:
        query = "SELECT key, result FROM fits WHERE key IN (SELECT unnest(?::VARCHAR[]))"
        return dict(self._db.execute(query, [list(keys)]).fetchall())

    def save_fits(self, texts: Mapping[str, str]) -> None:
        self._db.register("fitted", pl.DataFrame({"key": list(texts), "result": list(texts.values())}))
        self._db.execute("INSERT INTO fits SELECT key, result, ? FROM fitted ANTI JOIN fits USING (key)", [self._today])

    def prune_fits(self, used_keys: Collection[str]) -> None:
        with open_transaction(self._db):
            query = "UPDATE fits SET used_on = ? WHERE key IN (SELECT unnest(?::VARCHAR[]))"
            self._db.execute(query, [self._today, list(used_keys)])
            self._db.execute("DELETE FROM fits WHERE used_on < ?", [self._today - _FIT_RETENTION])


@contextmanager
def open_warehouse(path: Path, today: date, log_message: Callable[[str], None]) -> Iterator[Warehouse]:
    """Open the warehouse for writing. It is created, migrated or, if corrupt, rebuilt."""
    wal_path = path.with_name(f"{path.name}.wal")
    if not path.exists():
        wal_path.unlink(missing_ok=True)
    try:
        connection = _connect_and_verify(path)
    except duckdb.Error as error:
        check_file_in_use(error, path)
        log_message(f"{path.name} is damaged, and is being rebuilt from raw/.")
        path.unlink(missing_ok=True)
        wal_path.unlink(missing_ok=True)
        connection = _connect_and_verify(path)
    with connection:
        yield Warehouse(connection, today)


def _connect_and_verify(path: Path) -> duckdb.DuckDBPyConnection:
    connection = connect_database(path)
    try:
        _apply_migrations(connection, path)
        # DuckDB verifies a block's checksum only on reading it, so read every block before the run starts.
        for table in ("snapshots", "series", "fits", "accepted_snapshots", "merged_series"):
            connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def _apply_migrations(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    directory = files("tourcast_dagster.sql").joinpath("migrations")
    migrations = {int(file.name[:4]): file.name for file in directory.iterdir() if file.name.endswith(".sql")}
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
    [(version,)] = connection.execute("SELECT coalesce(max(version), 0) FROM migrations").fetchall()
    check_format_version(version, max(migrations), path)
    if pending := sorted(number for number in migrations if number > version):
        with open_transaction(connection):
            for number in pending:
                connection.execute(read_sql_file("migrations", migrations[number]))
                connection.execute("INSERT INTO migrations VALUES (?)", [number])
            connection.execute(read_sql_file("staging", "observations.sql"))
