"""DuckDB connections without network access, and quoting for statements that cannot bind values."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tourcast_dagster.domain.errors import TourcastError


def connect_database(
    path: Path | None = None, *, read_only: bool = False, **config: str | bool
) -> duckdb.DuckDBPyConnection:
    # By default, DuckDB downloads any extension that a statement mentions.
    settings = {"autoinstall_known_extensions": False, "python_enable_replacements": False, **config}
    connection = duckdb.connect(path or ":memory:", read_only, settings)  # type: ignore[arg-type]
    connection.execute("SET enable_progress_bar = false")
    return connection


def check_file_in_use(error: duckdb.Error, path: Path) -> None:
    """Raise a `TourcastError` if `error` means that another process has locked `path`."""
    # DuckDB has one error class for a locked file and a corrupt one, and its message differs by platform.
    if any(text in str(error) for text in ("set lock", "already open", "used by another process")):
        raise TourcastError(f"{path} is open in another program. Close it there, and run again.") from None


@contextmanager
def open_transaction(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    connection.begin()
    try:
        yield
    except BaseException:
        connection.rollback()
        raise
    connection.commit()


def quote_literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
