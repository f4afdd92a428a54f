"""The workspace's own Dagster instance, which the CLI and the UI share."""

import json
import shutil
from pathlib import Path
from tempfile import mkdtemp

import dagster as dg

from tourcast_dagster.defs.event_log import PooledEventLogStorage
from tourcast_dagster.store.files import move_path, write_atomically
from tourcast_dagster.store.workspace import Workspace

# The repository's dagster.yaml has the same settings, for users who start Dagster directly.
INSTANCE_SETTINGS = {
    "telemetry": {"enabled": False},
    "run_coordinator": {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"},
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
    "nux": {"enabled": False},
    "retention": {"sensor": {"purge_after_days": 7}},
}
CLI_TAG = "tourcast/started_from"


def prepare_dagster_home(workspace: Workspace) -> Path:
    """Create the instance directory atomically: Dagster cannot recover from partly created databases."""
    home = workspace.state_directory / "dagster"
    if not home.exists():
        workspace.state_directory.mkdir(exist_ok=True)
        staging_directory = Path(mkdtemp(prefix="dagster-", dir=workspace.state_directory))
        write_atomically(staging_directory / "dagster.yaml", json.dumps(INSTANCE_SETTINGS, indent=2).encode())
        with open_instance(staging_directory) as instance:
            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
        if not home.exists():
            move_path(staging_directory, home)
        for stale_directory in workspace.state_directory.glob("dagster-*"):
            shutil.rmtree(stale_directory, ignore_errors=True)
    return home


def open_instance(home: Path) -> dg.DagsterInstance:
    # Dagster treats the path of dagster.yaml as a glob pattern. If `home` contains `[`, it would not find the file
    # and would enable telemetry.
    event_log = {
        "module": PooledEventLogStorage.__module__,
        "class": PooledEventLogStorage.__name__,
        # Dagster's default directory, which the UI reads.
        "config": {"base_dir": str(home / "history" / "runs")},
    }
    return dg.DagsterInstance.local_temp(str(home), overrides={**INSTANCE_SETTINGS, "event_log_storage": event_log})


def close_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """Mark unfinished CLI runs as failed. The caller holds the workspace's lock, so their processes have ended."""
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses, tags={CLI_TAG: "cli"})):
        instance.report_run_failed(run, "The process ended before the run did.")
