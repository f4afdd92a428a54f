"""The workspace steps after forecasting: building a release, and making it live."""

from dataclasses import replace

import polars as pl

from tourcast_dagster.pipeline.context import RunContext
from tourcast_dagster.pipeline.forecast_steps import ModelFits, TableNames, read_tables
from tourcast_dagster.pipeline.input_steps import RunInputs
from tourcast_dagster.publish.checks import check_release
from tourcast_dagster.publish.checks.results import CheckResult, build_checks_table, build_findings_table
from tourcast_dagster.publish.checks.stored_inputs import (
    build_declared_changes,
    build_panel_tables,
    list_demand_snapshots,
    read_previous_tables,
)
from tourcast_dagster.publish.delivery import deliver_release, write_release
from tourcast_dagster.publish.manifest import build_manifest
from tourcast_dagster.publish.marts.data_status import build_data_revisions
from tourcast_dagster.publish.marts.release_tables import build_release_tables
from tourcast_dagster.publish.marts.sql_marts import build_releases_table
from tourcast_dagster.store import releases
from tourcast_dagster.store.releases import Manifest, Release
from tourcast_dagster.store.tables import Tables, read_parquet


def build_release(context: RunContext, inputs: RunInputs, fits: ModelFits, *table_names: TableNames) -> Release:
    """Build a release from the tables that earlier steps wrote to `context.tables`."""
    if inputs.unchanged_release:
        return inputs.unchanged_release
    workspace, earlier = context.workspace, releases.list_releases(context.workspace)
    name, number = releases.allocate_release_name(earlier, context.today)
    manifest = build_manifest(context.settings, name, number, inputs.as_of, inputs.fingerprint)
    manifest = replace(manifest, is_replay=context.is_replay and not context.is_seed, is_draft=context.is_draft)
    parts = [read_tables(context.tables, names) for names in (fits.table_names, *table_names)]
    revisions = build_data_revisions(inputs.stored.used, inputs.as_of)
    parts.append({"data_status": inputs.data_status, "data_revisions": revisions})
    release = Release(workspace.published_directory, manifest)
    tables = build_release_tables(parts, context.settings.datasets, release, earlier)
    results = _run_release_checks(context, inputs, manifest, tables)
    # A replay is never held: it cannot go live, unless it seeds a simulated workspace.
    failures = [f"{r.name}: {r.message} {r.remedy}" for r in results if r.is_blocking and not context.is_replay]
    snapshots = list_demand_snapshots(context.log, context.settings.datasets)
    manifest = replace(manifest, failed_checks=tuple(failures), demand_snapshots=snapshots)
    tables["release_checks"] = build_checks_table(results)
    tables["releases"] = build_releases_table([*earlier, replace(release, manifest=manifest)], name)
    write_release(workspace, manifest, tables, build_findings_table(results))
    if not context.is_replay:
        context.warehouse.prune_fits(fits.used_keys)
    return releases.find_release(workspace, name)


def _run_release_checks(
    context: RunContext, inputs: RunInputs, manifest: Manifest, tables: Tables
) -> list[CheckResult]:
    live = None if context.is_replay else releases.find_live_release(context.workspace)
    unpublished = {"declared_changes": build_declared_changes(context.log, context.settings.datasets, manifest, live)}
    unpublished |= build_panel_tables(inputs.panels)
    return check_release({**tables, **unpublished}, read_previous_tables(live) if live else None)


def publish_release(context: RunContext, inputs: RunInputs, release: Release) -> list[str]:
    """Make `release` live unless it is in review or held, deliver the live one, and list the updated destinations."""
    if context.is_replay:
        return []
    is_in_review = context.is_draft or (context.options.unattended and release.manifest.is_draft)
    # A release with a `publication_index` is either live or was rolled back deliberately.
    if release.publication_index is None and not (is_in_review or release.is_held):
        releases.set_live_release(context.workspace, release)
    releases.prune_releases(context.workspace, context.settings.keep_releases)
    if not (live := releases.find_live_release(context.workspace)):
        return []
    status = merge_data_status(inputs, release) if live.id == release.id else None
    return deliver_release(context.workspace, context.settings, live, status)


def merge_data_status(inputs: RunInputs, release: Release | None) -> pl.DataFrame:
    """Return the sources' current status, after the rows for scenarios and adjustments that `release` rejected."""
    if release is None:
        return inputs.data_status
    release_status = read_parquet(release.directory / "data_status.parquet")
    return pl.concat([release_status.filter(pl.col("credit").is_null()), inputs.data_status])
