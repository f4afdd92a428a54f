"""Read-only queries on a release or on the warehouse."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NoReturn, TextIO

import duckdb

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.store.connection import check_file_in_use, connect_database
from tourcast_dagster.store.files import FORMULA_PATTERN
from tourcast_dagster.store.releases import DATABASE, find_live_release, find_release
from tourcast_dagster.store.workspace import Workspace, get_lock_holder, lock_workspace


@contextmanager
def open_release(workspace: Workspace, release: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Connect to the named or the live release. This takes no lock, so it works during a run."""
    if release:
        path = find_release(workspace, release).directory / DATABASE
    elif not (path := workspace.current_directory / DATABASE).exists():
        if not (live := find_live_release(workspace)):
            raise TourcastError("No release is live yet. Make one with `tourcast run`.")
        path = live.directory / DATABASE
    with _connect_read_only(path) as connection:
        yield connection


@contextmanager
def open_warehouse_reader(workspace: Workspace) -> Iterator[duckdb.DuckDBPyConnection]:
    """Connect to the warehouse. DuckDB allows no writer beside a reader, so this holds the lock, and a run waits."""

    def raise_in_use(_: str) -> NoReturn:
        holder = get_lock_holder(workspace) or "another process"
        raise TourcastError(f"The warehouse is in use by {holder}. Query it when that has finished.")

    path = workspace.warehouse_file
    with lock_workspace(workspace, "tourcast sql", raise_in_use):
        if path.exists():
            with _connect_read_only(path) as connection:
                if connection.execute("FROM duckdb_views() WHERE view_name = 'observations'").fetchall():
                    yield connection
                    return
    raise TourcastError(f"{path} has no observations yet. Load them with `tourcast run`.")


@contextmanager
def _connect_read_only(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """The connection can write nothing, and can read no other file."""
    try:
        with connect_database(path, read_only=True, enable_external_access=False) as connection:
            yield connection
    except duckdb.Error as error:
        check_file_in_use(error, path)
        raise TourcastError(str(error)) from None


def write_rows(header: Sequence[str], rows: Iterable[Sequence[object]], stream: TextIO) -> None:
    """Write CSV without Polars, whose import would double the time of a query."""
    csv.writer(stream, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and re.match(FORMULA_PATTERN, cell) else cell for cell in row]
        for row in chain([header], rows)
    )
