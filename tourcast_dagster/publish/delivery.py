"""Writing a release, and delivering the live one to dashboards."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import polars as pl

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError, translate_errors
from tourcast_dagster.ingest.workspace_settings import POSTGRES_VARIABLE, load_settings
from tourcast_dagster.publish import current_directory
from tourcast_dagster.publish.checks.results import accept_failed_checks
from tourcast_dagster.publish.marts.sql_marts import build_forecast_history, build_releases_table
from tourcast_dagster.publish.output_files import write_document
from tourcast_dagster.publish.ownership import read_owner
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.raw import compute_checksum
from tourcast_dagster.store.releases import (
    DATABASE,
    FINDINGS,
    RECENT_ACTUALS,
    REPORT,
    WORKBOOK,
    Manifest,
    Release,
    create_release_directory,
    create_staging_directory,
    find_release,
    list_releases,
    set_live_release,
)
from tourcast_dagster.store.tables import (
    Tables,
    add_missing_columns,
    cast_to_schema,
    get_table_schema,
    list_database_tables,
    read_parquet,
    write_csv,
    write_database,
    write_parquet,
)
from tourcast_dagster.store.workspace import Workspace

Marker = Mapping[str, object]


def write_release(workspace: Workspace, manifest: Manifest, tables: Tables, findings: pl.DataFrame) -> None:
    with create_release_directory(workspace, manifest) as directory:
        write_database(tables, directory / DATABASE)
        for name, frame in tables.items():
            write_parquet(frame, directory / f"{name}.parquet")
        write_parquet(findings, directory / FINDINGS)
        period = pl.col("period")
        actuals = tables["timeline"].filter(~pl.col("is_forecast"), pl.col("value").is_not_null())
        recent = actuals.filter(period > period.max().over("dataset", "market").dt.offset_by("-2y"))
        write_parquet(recent.select("dataset", "market", "period", "value"), directory / RECENT_ACTUALS)
        for name in (REPORT, WORKBOOK):
            write_document(tables, directory / name)


def publish_release(workspace: Workspace, name: str, label: str | None, reason: str | None = None) -> Release:
    settings, release = load_settings(workspace), find_release(workspace, name)
    if label and any(other.label == label and other.id != release.id for other in list_releases(workspace)):
        raise TourcastError(f"Another release has the label '{label}'. Choose a different one.")
    set_live_release(workspace, release, label, reason)
    live = find_release(workspace, release.id)
    deliver_release(workspace, settings, live)
    return live


def _build_marker(live: Release, status: pl.DataFrame) -> Marker:
    identity = {
        "release": live.id,
        "label": live.label,
        "published_at": live.published_at,
        "turn": live.publication_index,
    }
    return {**identity, "data_status": compute_checksum(status.write_csv().encode())[:12]}


def deliver_release(
    workspace: Workspace, settings: Settings, live: Release, status: pl.DataFrame | None = None
) -> list[str]:
    """Update each destination to the `live` release, and return the names of those that changed.

    A failing destination does not block the others. `status` is a newer `data_status` than the release's own.
    """
    release_status = read_parquet(live.directory / "data_status.parquet")
    status = release_status if status is None else status
    marker, delivered, errors = _build_marker(live, status), [], []
    owner = read_owner(workspace)
    directories = [
        workspace.current_directory,
        *([workspace.root / settings.publish_to.expanduser()] if settings.publish_to else []),
    ]
    with ExitStack() as stack:
        source = workspace.current_directory
        if not current_directory.is_up_to_date(source, marker, owner):
            source = stack.enter_context(create_staging_directory(workspace))
            updated = {} if marker == _build_marker(live, release_status) else {"data_status": status}
            _stage_release(workspace, live, updated, source)
        steps = {
            str(directory): partial(current_directory.sync_directory, source, directory, marker, owner)
            for directory in directories
        }
        if url := os.environ.get(POSTGRES_VARIABLE):
            from tourcast_dagster.publish.postgres import load_release

            steps["PostgreSQL"] = partial(load_release, url, source, marker, owner)
        for name, step in steps.items():
            try:
                with translate_errors():
                    delivered += [name] * step()
            except TourcastError as error:
                errors.append(str(error))
    if errors:
        raise TourcastError("\n".join([f"Release {live.id} is live, but has not reached every destination.", *errors]))
    return delivered


def _stage_release(workspace: Workspace, live: Release, updated: Tables, directory: Path) -> None:
    """Copy the release's files to `directory`, and rebuild the tables that change after a release is built."""
    releases = list_releases(workspace)
    stored_names = list_database_tables(live.directory / DATABASE)
    # A table that was introduced after the release was built is delivered empty.
    missing = {name: cast_to_schema(name) for name in load_table_definitions() if name not in stored_names}
    tables = missing | {
        name: read_parquet(live.directory / f"{name}.parquet") for name in load_table_definitions().keys() - missing
    }
    if live.manifest.failed_checks and live.reason:
        updated = {**updated, "release_checks": accept_failed_checks(tables["release_checks"], live.reason)}
    changed = {
        **missing,
        **{
            name: add_missing_columns(name, rows)
            for name, rows in tables.items()
            if set(rows.columns) < set(get_table_schema(name))
        },
        "releases": build_releases_table(releases, live.id),
        "forecast_history": build_forecast_history(releases, tables["timeline"].filter(~pl.col("is_forecast"))),
        **updated,
    }
    shutil.copyfile(live.directory / DATABASE, directory / DATABASE)
    write_database(changed, directory / DATABASE)
    for name in (REPORT, WORKBOOK):
        if updated:
            write_document({**tables, **updated}, directory / name)
        else:
            shutil.copyfile(live.directory / name, directory / name)
    for name, frame in (tables | changed).items():
        write_csv(frame, directory / f"{name}.csv")
        if name in changed:
            write_parquet(frame, directory / f"{name}.parquet")
        else:
            shutil.copyfile(live.directory / f"{name}.parquet", directory / f"{name}.parquet")
