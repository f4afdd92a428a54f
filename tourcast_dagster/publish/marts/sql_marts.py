"""Tables that SQL derives from other tables, and the rows of earlier releases that they require."""

from collections.abc import Sequence

import polars as pl

from tourcast_dagster.store.connection import connect_database
from tourcast_dagster.store.dictionary import read_sql_file
from tourcast_dagster.store.releases import RECENT_ACTUALS, Release
from tourcast_dagster.store.tables import cast_to_schema, get_table_schema, scan_parquet

_ACTUALS_SCHEMA = pl.Schema({"dataset": pl.String(), "market": pl.String(), "period": pl.Date(), "value": pl.Float64()})


def run_table_query(sql_directory: str, name: str, /, **inputs: pl.DataFrame) -> pl.DataFrame:
    """Execute `sql/SQL_DIRECTORY/NAME.sql` over the frames in `inputs`, and return the published table `name`."""
    # One thread makes the order of floating-point sums, and so the result, reproducible.
    with connect_database(threads="1") as connection:
        for table, frame in inputs.items():
            connection.register(table, frame)
        return cast_to_schema(name, connection.sql(read_sql_file(sql_directory, f"{name}.sql")).pl())


def stack_release_tables(releases: Sequence[Release], table: str, schema: pl.Schema | None = None) -> pl.DataFrame:
    """Concatenate `table` of all `releases`, with each release's name, label and publication state."""
    columns = schema or get_table_schema(table)
    scans = (scan_parquet(release.directory / f"{table}.parquet") for release in releases)
    # An earlier release may lack columns that the table has gained since.
    empty = pl.LazyFrame(schema=columns)
    frames = pl.collect_all(pl.concat([empty, scan], how="diagonal").select(columns.names()) for scan in scans)
    metadata = pl.DataFrame(
        [
            (release.id, release.label, release.publication_index, release.is_live, release.was_taken_down)
            for release in releases
        ],
        schema={
            "release": pl.String,
            "label": pl.String,
            "publication_index": pl.Int32,
            "is_live": pl.Boolean,
            "was_taken_down": pl.Boolean,
        },
        orient="row",
    )
    repeated = metadata.select(pl.all().repeat_by(pl.Series([len(f) for f in frames], dtype=pl.UInt32)))
    rows = pl.concat([pl.DataFrame(schema=columns), *frames])
    return rows.hstack(repeated.explode(metadata.columns).drop_nulls("release"))


def build_forecast_history(releases: Sequence[Release], actuals: pl.DataFrame) -> pl.DataFrame:
    once_live = [release for release in releases if release.publication_index is not None]
    return run_table_query(
        "marts",
        "forecast_history",
        published=stack_release_tables(once_live, "forecasts"),
        recent_actuals=stack_release_tables(once_live, RECENT_ACTUALS.removesuffix(".parquet"), _ACTUALS_SCHEMA),
        actuals=actuals,
    )


def build_releases_table(releases: Sequence[Release], current_id: str) -> pl.DataFrame:
    columns = get_table_schema("releases")
    rows = [
        {name: value for name, value in vars(release.manifest).items() if name in columns}
        | {"label": release.label, "status": release.status, "published_at": release.published_at}
        | {"is_held": release.is_held, "reason": release.reason}
        for release in releases
    ]
    frame = pl.DataFrame(rows, infer_schema_length=None).with_columns(
        pl.col("as_of").str.to_date(),
        pl.col("built_at", "published_at").cast(pl.String).str.to_datetime("%Y-%m-%d %H:%M:%S"),
        is_this=pl.col("release") == current_id,
    )
    return cast_to_schema("releases", frame)
