"""What all assets share: the `run` resource, which holds the workspace's lock, and table metadata."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.pipeline.context import Reporter, RunOptions
from tourcast_dagster.pipeline.flow import StepExecutor
from tourcast_dagster.pipeline.run import open_run
from tourcast_dagster.store.workspace import OFFLINE_VARIABLE, Workspace

PREVIEW_ROW_COUNT = 10
Run = dg.ResourceParam[StepExecutor]


def build_run_resource(workspace: Workspace) -> dg.ResourceDefinition:
    @dg.resource(
        description="A run of the workspace. It waits for any other, from the UI or the CLI.",
        config_schema={
            "offline": dg.Field(bool, default_value=False, description="Download nothing."),
            "draft": dg.Field(bool, default_value=False, description="Build a release, but do not make it live."),
            "if_new": dg.Field(bool, default_value=False, description="Download drivers only if demand is new."),
            "unattended": dg.Field(bool, default_value=False, description="Leave a waiting draft as it is."),
            "as_of": dg.Field(str, is_required=False, description="Use only what was known on this date: 2024-11-01."),
        },
    )
    def open_dagster_run(context: dg.InitResourceContext) -> Iterator[StepExecutor]:
        config = context.resource_config
        options = RunOptions(
            offline=config["offline"] or bool(os.environ.get(OFFLINE_VARIABLE)),
            **{key: config[key] for key in ("draft", "if_new", "unattended")},
            as_of=date.fromisoformat(config["as_of"]) if "as_of" in config else None,
        )
        reporter = Reporter(context.log.warning) if context.log else Reporter()
        with open_run(workspace, options, reporter, "a run started in Dagster") as executor:
            yield executor

    return open_dagster_run


@contextmanager
def translate_failures() -> Iterator[None]:
    try:
        yield
    except TourcastError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


def build_table_metadata(row_count: int, preview: pl.DataFrame) -> dict[str, Any]:
    schema = dg.TableSchema([dg.TableColumn(name, str(dtype)) for name, dtype in preview.schema.items()])
    # A `TableRecord` accepts no dates, and JSON has no NaN.
    rows = preview.with_columns(pl.selectors.temporal().cast(pl.String), pl.selectors.float().fill_nan(None))
    return {
        "dagster/row_count": row_count,
        "dagster/column_schema": schema,
        "preview": dg.MetadataValue.table([dg.TableRecord(row) for row in rows.to_dicts()], schema=schema),
    }


def describe_table(table: pl.LazyFrame) -> dict[str, Any]:
    """Return the asset metadata for `table`: its row count, column schema and first rows."""
    return build_table_metadata(table.select(pl.len()).collect().item(), table.head(PREVIEW_ROW_COUNT).collect())
