"""A release's manifest, and the fingerprint of its inputs, by which a run detects that nothing changed."""

from collections.abc import Mapping
from datetime import date
from importlib.metadata import version

import polars as pl

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.checksums import hash_package, hash_values
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.fit_keys import hash_drivers
from tourcast_dagster.ingest.workspace_settings import list_used_sources
from tourcast_dagster.models.plugins import hash_plugins
from tourcast_dagster.publish.checks.completeness import list_adjustment_errors
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.releases import Manifest, format_current_time

# The other settings are paths and connection options. They affect no result, and may contain secrets.
_PUBLISHED_SETTINGS = {"title", "simulated", "datasets", "derived", "scenarios", "models"}


def compute_fingerprint(
    settings: Settings, log: RawLog, panels: Mapping[str, Panel], data_status: pl.DataFrame, replay_as_of: date | None
) -> str:
    return hash_values(
        hash_package(),
        [hash_plugins(dataset.models) for dataset in settings.datasets.values()],
        settings.model_dump_json(include=_PUBLISHED_SETTINGS),
        [
            snapshot.id
            for source in list_used_sources(settings)
            for snapshot in log.list_snapshots(source)
            if snapshot.is_accepted
        ],
        # Events and dated drivers take effect on their `known_on`, without a new snapshot.
        [(panel.events, hash_drivers(panel)) for panel in panels.values()],
        # An unreadable list has no snapshot, but holds the release until it is removed.
        list_adjustment_errors(data_status),
        replay_as_of,
    )


def build_manifest(settings: Settings, name: str, number: int, as_of: date, fingerprint: str) -> Manifest:
    return Manifest(
        release=name,
        number=number,
        as_of=as_of.isoformat(),
        built_at=format_current_time(),
        fingerprint=fingerprint,
        title=settings.title,
        is_simulated=settings.simulated,
        version=version("tourcast"),
        settings=settings.model_dump_json(include=_PUBLISHED_SETTINGS, exclude_defaults=True),
    )
