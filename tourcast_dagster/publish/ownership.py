"""What identifies a destination as this workspace's, so that tourcast overwrites nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass

from tourcast_dagster.store.releases import list_releases
from tourcast_dagster.store.workspace import Workspace, read_workspace_id

# Version 0.1.0 wrote these tables, and recorded neither them nor its workspace in a destination.
UNRECORDED_TABLES = (
    *("accuracy", "adjustments", "backtests", "data_revisions", "data_status", "driver_effects", "driver_paths"),
    *("forecast_changes", "forecast_history", "forecasts", "group_forecasts", "market_groups", "markets"),
    *("model_comparison", "model_fits", "model_forecasts", "outlook", "releases", "scenario_forecasts"),
    *("scenario_outlook", "timeline"),
)


@dataclass(frozen=True)
class Owner:
    workspace_id: str
    # The name and the build time of each of the workspace's releases.
    builds: frozenset[tuple[str, str]] = frozenset()

    def has_built_any(self, releases: Iterable[tuple[object, ...]]) -> bool:
        """Whether a destination's table `releases`, as (release, built_at), came from this workspace."""
        return any((str(name), str(built_at)) in self.builds for name, built_at in releases)


def read_owner(workspace: Workspace) -> Owner:
    builds = frozenset((release.id, release.manifest.built_at) for release in list_releases(workspace))
    return Owner(read_workspace_id(workspace), builds)
