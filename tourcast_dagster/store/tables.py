"""Schemas of the published tables, and their DuckDB, Parquet and CSV files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import polars as pl

from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.files import FORMULA_PATTERN

Tables = Mapping[str, pl.DataFrame]

_POLARS_TYPES: dict[str, pl.DataType] = {
    "VARCHAR": pl.String(),
    "BOOLEAN": pl.Boolean(),
    "INTEGER": pl.Int32(),
    "DOUBLE": pl.Float64(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime("us"),
}
# The oldest storage format that current DuckDB writes. BI tools' drivers lag behind the library.
_STORAGE_VERSION = "v1.0.0"


def get_table_schema(table: str) -> pl.Schema:
    return pl.Schema({column.name: _POLARS_TYPES[column.type] for column in load_table_definitions()[table].columns})


def cast_to_schema(table: str, *frames: pl.DataFrame) -> pl.DataFrame:
    """Concatenate `frames` with the columns and types of `table`. NaN and infinity become null."""
    schema = get_table_schema(table)
    parts = [frame.select(pl.col(name).cast(dtype) for name, dtype in schema.items()) for frame in frames if len(frame)]
    floats = pl.col(pl.Float64)
    return pl.concat([pl.DataFrame(schema=schema), *parts]).with_columns(pl.when(floats.is_finite()).then(floats))


def add_missing_columns(table: str, frame: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of an earlier release with null in the columns that `table` has gained since."""
    return cast_to_schema(table, frame.with_columns(**dict.fromkeys(set(get_table_schema(table)) - set(frame.columns))))


def build_dataset_frame(table: str, rows: Sequence[tuple[object, ...]]) -> pl.DataFrame:
    """Build a frame from `rows` that contain the columns of `table` in order, without the leading `dataset`."""
    return pl.DataFrame(rows, schema=list(get_table_schema(table).items())[1:], orient="row")


def write_database(tables: Tables, path: Path) -> None:
    """Create or replace `tables` in the DuckDB file at `path`."""
    from tourcast_dagster.store.connection import connect_database, open_transaction, quote_literal

    with connect_database() as connection:
        connection.execute(
            f"ATTACH {quote_literal(path)} AS release (STORAGE_VERSION {quote_literal(_STORAGE_VERSION)})"
        )
        with open_transaction(connection):
            for name, frame in tables.items():
                table = load_table_definitions()[name]
                connection.register("rows", frame)
                connection.execute(f"CREATE OR REPLACE TABLE release.{name} AS FROM rows")
                comments = [f"COMMENT ON TABLE release.{name} IS {quote_literal(table.description)}"]
                comments += [
                    f'COMMENT ON COLUMN release.{name}."{column.name}" IS {quote_literal(column.comment)}'
                    for column in table.columns
                ]
                connection.execute(";".join(comments))
        connection.execute("CHECKPOINT release; DETACH release")


def list_database_tables(path: Path) -> set[str]:
    from tourcast_dagster.store.connection import connect_database

    with connect_database(path, read_only=True) as connection:
        return {name for (name,) in connection.sql("SHOW TABLES").fetchall()}


def read_parquet(path: Path) -> pl.DataFrame:
    return scan_parquet(path).collect()


def scan_parquet(path: Path) -> pl.LazyFrame:
    # A directory name may contain `[`, `*` or `=`, which Polars would otherwise parse as a glob or a partition.
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def write_parquet(frame: pl.DataFrame, path: Path) -> None:
    # Every BI tool reads Snappy. Not all read Polars' default, Zstandard.
    frame.write_parquet(path, compression="snappy")


def write_csv(frame: pl.DataFrame, target: Path | BinaryIO) -> None:
    """Escape formula prefixes. A `Path` target gets a byte order mark, without which Excel misreads UTF-8."""
    escaped = frame.with_columns(pl.col(pl.String).str.replace(FORMULA_PATTERN, "'$0"))
    escaped.write_csv(target, include_bom=isinstance(target, Path), datetime_format="%Y-%m-%d %H:%M:%S")
