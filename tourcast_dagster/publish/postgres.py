"""A release's tables in PostgreSQL, replaced in one transaction while dashboards go on reading.

Rows are deleted and inserted. Dropping or renaming a table would lose its grants and views, and TRUNCATE would
wait for every reader and show the table empty to those inside a transaction.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from tourcast_dagster.domain.errors import TourcastError, format_names
from tourcast_dagster.publish.ownership import UNRECORDED_TABLES, Owner
from tourcast_dagster.store.dictionary import Column, Table, load_table_definitions

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Cursor

SCHEMA_VARIABLE = "TOURCAST_POSTGRES_SCHEMA"
LOCK_TIMEOUT_SECONDS = 10
_MARKER_TABLE = Table(
    "loaded_release",
    "Which release the other tables hold. Delete its row to have them loaded again.",
    (Column("marker", "VARCHAR", "The release, its label and when it was published, as JSON."),),
)
_OWNER_TABLE = Table(
    "owned_tables",
    "The tables that tourcast has written in this schema. It changes no others.",
    (Column("workspace", "VARCHAR", "The ID of the workspace that wrote it."), Column("name", "VARCHAR", "The table.")),
)
_POSTGRES_TYPES = {"VARCHAR": "TEXT", "DOUBLE": "DOUBLE PRECISION"}
# Without these, libpq waits for the operating system's TCP timeout when a server stops responding.
_CONNECTION_OPTIONS = {
    "application_name": "tourcast",
    "connect_timeout": 15,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_URL_PATTERN = re.compile(r"postgres(?:ql)?://(?:[^:/@]*(?::(?P<password>[^/@]*))?@)?[^@?]*(?:\?(?P<options>[^@]*))?")
_LOCK_NOT_AVAILABLE = "55P03"


def load_release(url: str, directory: Path, marker: Mapping[str, object], owner: Owner) -> bool:
    """Load the TABLE.parquet files in `directory`. Return False if the database already contains `marker`."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise TourcastError("PostgreSQL needs an extra. Install it: pip install 'tourcast[postgres]'") from None
    from pyarrow import ArrowException

    connection_url, secrets = _parse_url(url.strip())
    schema = os.environ.get(SCHEMA_VARIABLE) or "tourcast"
    try:
        # Closing the connection rolls back whatever was not committed.
        with dbapi.connect(connection_url, autocommit=True) as connection, connection.cursor() as cursor:
            return _load_tables(cursor, schema, directory, json.dumps(dict(marker), sort_keys=True, default=str), owner)
    except (dbapi.Error, ArrowException, OSError) as error:
        reason = _redact_secrets(" ".join(str(error).split()), secrets)
        if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            reason = f"another session kept a table locked for {LOCK_TIMEOUT_SECONDS} seconds; end its transaction"
    # Raised out here so that the driver's error, which may quote the address, is not attached to it.
    raise TourcastError(f"PostgreSQL was not updated, and the next run will try again: {reason}")


def _load_tables(cursor: "Cursor", schema: str, directory: Path, marker: str, owner: Owner) -> bool:
    tables = [*load_table_definitions().values(), _MARKER_TABLE, _OWNER_TABLE]
    cursor.execute(f"SET lock_timeout = {LOCK_TIMEOUT_SECONDS * 1000}")
    # Two loads that overlapped would each delete only the rows that they can see, and leave both releases.
    cursor.execute("SELECT pg_advisory_lock(hashtext('tourcast'), hashtext($1))::text", (schema,))
    cursor.fetchall()
    existing = _list_columns(cursor, schema)
    owned = _list_owned_tables(cursor, schema, existing, owner)
    if foreign := [table.name for table in tables if table.name in existing and table.name not in owned]:
        raise TourcastError(
            f"The PostgreSQL schema {schema} has tables that this workspace did not write: {format_names(foreign)}. "
            f"They are yours or another workspace's, and were not changed. Set {SCHEMA_VARIABLE} to another schema, "
            "or rename or drop them."
        )
    marker_table = _quote_identifier(schema, _MARKER_TABLE.name)
    if all({column.name for column in table.columns} <= existing.get(table.name, set()) for table in tables):
        cursor.execute(f"SELECT marker FROM {marker_table}")
        if cursor.fetchall() == [(marker,)]:
            return False
    # ADD COLUMN blocks readers until it commits, so it runs before the long transaction.
    for table in tables:
        for column in table.columns:
            if table.name in existing and column.name not in existing[table.name]:
                cursor.execute(
                    f"ALTER TABLE {_quote_identifier(schema, table.name)} ADD COLUMN {_format_column(column)}"
                )
    cursor.execute("BEGIN")
    _create_schema(cursor, schema)
    for table in tables:
        _reset_table(cursor, schema, table, exists=table.name in existing)
    for name in load_table_definitions():
        _copy_parquet(cursor, schema, name, directory / f"{name}.parquet")
    cursor.execute(f"INSERT INTO {marker_table} (marker) VALUES ({_quote_literal(marker)})")
    names = sorted(owned | {table.name for table in tables})
    rows = ", ".join(f"({_quote_literal(owner.workspace_id)}, {_quote_literal(name)})" for name in names)
    cursor.execute(f"INSERT INTO {_quote_identifier(schema, _OWNER_TABLE.name)} (workspace, name) VALUES {rows}")
    cursor.execute("COMMIT")
    return True


def _list_owned_tables(cursor: "Cursor", schema: str, existing: Mapping[str, set[str]], owner: Owner) -> set[str]:
    if {"workspace", "name"} <= existing.get(_OWNER_TABLE.name, set()):
        cursor.execute(f"SELECT workspace, name FROM {_quote_identifier(schema, _OWNER_TABLE.name)}")
        return {name for workspace_id, name in cursor.fetchall() if workspace_id == owner.workspace_id}
    # Version 0.1.0 did not write `_OWNER_TABLE`.
    if _MARKER_TABLE.name in existing and {"release", "built_at"} <= existing.get("releases", set()):
        cursor.execute(f"SELECT release, built_at FROM {_quote_identifier(schema, 'releases')}")
        if owner.has_built_any(cursor.fetchall()):
            return {*UNRECORDED_TABLES, _MARKER_TABLE.name}
    return set()


def _list_columns(cursor: "Cursor", schema: str) -> dict[str, set[str]]:
    cursor.execute(
        "SELECT relname::text, attname::text FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid "
        "JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = $1 AND attnum > 0",
        (schema,),
    )
    columns: dict[str, set[str]] = {}
    for table, column in cursor.fetchall():
        columns.setdefault(table, set()).add(column)
    return columns


def _create_schema(cursor: "Cursor", schema: str) -> None:
    # IF NOT EXISTS requires the privilege to create schemas even if this schema exists.
    cursor.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", (schema,))
    if not cursor.fetchall():
        cursor.execute(f"CREATE SCHEMA {_quote_identifier(schema)}")


def _reset_table(cursor: "Cursor", schema: str, table: Table, *, exists: bool) -> None:
    name = _quote_identifier(schema, table.name)
    columns = ", ".join(map(_format_column, table.columns))
    cursor.execute(f"DELETE FROM {name}" if exists else f"CREATE TABLE {name} ({columns})")
    cursor.execute(f"COMMENT ON TABLE {name} IS {_quote_literal(table.description)}")
    for column in table.columns:
        cursor.execute(f"COMMENT ON COLUMN {name}.{_quote_identifier(column.name)} IS {_quote_literal(column.comment)}")


def _copy_parquet(cursor: "Cursor", schema: str, table: str, path: Path) -> None:
    from pyarrow import RecordBatchReader
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        rows = RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
        cursor.adbc_ingest(table, rows, mode="append", db_schema_name=schema)


def _format_column(column: Column) -> str:
    return f"{_quote_identifier(column.name)} {_POSTGRES_TYPES.get(column.type, column.type)}"


def _quote_identifier(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def _quote_literal(value: str) -> str:
    # An E string reads the same whatever the server's `standard_conforming_strings` is.
    return "E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def _parse_url(url: str) -> tuple[str, list[str]]:
    """Return `url` with default timeouts, which its own options override, and its secret substrings."""
    match = _URL_PATTERN.fullmatch(url)
    if not match:
        # libpq would take part of such a password for the host or the port, and quote it in its error.
        raise TourcastError(
            "The PostgreSQL address must look like postgresql://USER:PASSWORD@HOST:5432/DATABASE. "
            "In a user name or password, write @ as %40, / as %2F and % as %25."
        )
    options = match["options"] or ""
    base = url if match["options"] is None else url[: match.start("options") - 1]
    defaults = "&".join(f"{key}={value}" for key, value in _CONNECTION_OPTIONS.items())
    secrets = [match["password"] or "", *re.findall("password=(.*)", options)]
    return f"{base}?{defaults}&{options}".rstrip("&"), [form for s in secrets if s for form in (s, unquote(s))]


def _redact_secrets(message: str, secrets: list[str]) -> str:
    """libpq quotes the part of a URL that it cannot parse, which may be any substring of a secret."""
    for secret in secrets:
        message = message.replace(secret, "***")
    return re.sub('"([^"]+)"', lambda q: '"***"' if any(q[1] in secret for secret in secrets) else q[0], message)
