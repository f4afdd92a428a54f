"""The workspace steps before forecasting: collecting sources, and loading the inputs available on the as-of date."""

from dataclasses import dataclass
from datetime import date
from functools import partial

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.ingest.collection import (
    CollectionResult,
    collect_source,
    list_cached_responses,
    list_ignored_files,
)
from tourcast_dagster.ingest.download_requests import build_demand_request, build_driver_request
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.workspace_settings import list_used_sources
from tourcast_dagster.pipeline.context import RunContext
from tourcast_dagster.pipeline.forecast_steps import DatasetRequest, ForecastRequest
from tourcast_dagster.pipeline.workspace_inputs import WorkspaceInputs, list_dataset_markets, load_workspace_inputs
from tourcast_dagster.publish.manifest import compute_fingerprint
from tourcast_dagster.publish.marts.data_status import SourceFault, build_data_status
from tourcast_dagster.registry import SOURCES
from tourcast_dagster.sources.interface import DownloadRequest
from tourcast_dagster.store.inbox import read_errors, record_errors
from tourcast_dagster.store.releases import Release, list_releases
from tourcast_dagster.store.table_store import TableStore


@dataclass(frozen=True)
class SourceUpdate:
    collection: CollectionResult
    has_new_demand: bool


@dataclass(frozen=True, eq=False)
class RunInputs:
    as_of: date
    stored: WorkspaceInputs
    # By dataset name, for the datasets that have demand on `as_of`.
    panels: dict[str, Panel]
    data_status: pl.DataFrame
    fingerprint: str
    # The latest release, if its fingerprint equals `fingerprint`.
    unchanged_release: Release | None


def update_source(context: RunContext, source: str, has_new_demand: bool) -> SourceUpdate:
    """Store the source's new inbox files and downloads. With `if_new`, drivers download only if `has_new_demand`."""
    is_demand, options = SOURCES[source].holds == "demand", context.options
    # A replay cannot use data downloaded after its as-of date.
    is_online = not (options.offline or context.is_replay) and (is_demand or has_new_demand or not options.if_new)
    build_request = partial(_build_download_request, context, source) if is_online else None
    collection = collect_source(context.workspace, context.log, source, context.settings, build_request)
    record_errors(context.workspace, source, collection.errors)
    return SourceUpdate(collection, is_demand and any(s.is_pending for s in context.log.list_snapshots(source)))


def _build_download_request(context: RunContext, source: str) -> DownloadRequest:
    cached_responses = list_cached_responses(context.log, source)
    if SOURCES[source].holds == "demand":
        return build_demand_request(context.settings, source, context.today, cached_responses)
    dataset_markets = [
        (dataset, list_dataset_markets(context.log, context.warehouse, dataset))
        for dataset in context.settings.datasets.values()
        if source in dataset.drivers
    ]
    return build_driver_request(dataset_markets, context.today, cached_responses)


def load_inputs(context: RunContext) -> RunInputs:
    settings, log, sources = context.settings, context.log, list_used_sources(context.settings)
    # East of Greenwich, a file's `known_on` can be later than the current UTC date.
    as_of = context.options.as_of or max([context.today, *(receipt.known_on for receipt in log.receipts)])
    stored = load_workspace_inputs(log, context.warehouse, settings, as_of)
    faults = _list_source_faults(context, sources, as_of) + stored.faults
    panels = {name: panel for name, archive in stored.archives.items() if (panel := build_panel(archive, as_of)).demand}
    if not panels:
        messages = [fault.message for fault in faults if SOURCES[fault.source].holds == "demand"]
        raise TourcastError("\n".join(messages) or f"No demand was known on {as_of}.")
    data_status = build_data_status(sources, stored.used, stored.ended, faults, as_of, settings.simulated)
    fingerprint = compute_fingerprint(settings, log, panels, data_status, context.options.as_of)
    latest = [r for r in list_releases(context.workspace) if r.manifest.is_replay == context.is_replay][-1:]
    unchanged = next((r for r in latest if r.manifest.fingerprint == fingerprint and not r.is_pruned), None)
    return RunInputs(as_of, stored, panels, data_status, fingerprint, unchanged)


def _list_source_faults(context: RunContext, sources: list[str], as_of: date) -> list[SourceFault]:
    errors, faults = read_errors(context.workspace), []
    for source in sources:
        rejected = [s for s in context.log.list_open_rejections(source) if s.receipt.known_on <= as_of]
        faults += [SourceFault(source, "rejected", snapshot.rejection_message) for snapshot in rejected]
        faults += [SourceFault(source, "failed", message) for message in errors.get(source, ())]
        faults += [SourceFault(source, "ignored", text) for text in list_ignored_files(context.workspace, source)]
    return faults


def build_request(context: RunContext, inputs: RunInputs) -> ForecastRequest:
    """Request every dataset; or, if a release has the same inputs, request none and read that release's tables."""
    settings, stored, report_progress = context.settings, inputs.stored, context.reporter.report_progress
    if inputs.unchanged_release:
        return ForecastRequest(settings, {}, report_progress, TableStore(inputs.unchanged_release.directory))
    datasets = {}
    for name, panel in inputs.panels.items():
        # `snaive` is the benchmark in `model_comparison`.
        models = list(dict.fromkeys([DEFAULT_MODEL, "snaive", *settings.datasets[name].models]))
        datasets[name] = DatasetRequest(stored.archives[name], panel, models)
    return ForecastRequest(
        settings,
        datasets,
        report_progress,
        context.tables,
        stored.analyst_inputs,
        context.warehouse,
        context.options.offline,
    )
