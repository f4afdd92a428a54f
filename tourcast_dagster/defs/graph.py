"""A workspace's Dagster definitions, and running them in this process."""

import dagster as dg

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.defs import automation, forecasts, release
from tourcast_dagster.defs.instance import CLI_TAG, close_abandoned_runs, open_instance, prepare_dagster_home
from tourcast_dagster.defs.resources import build_run_resource
from tourcast_dagster.defs.sources import build_raw_asset, build_warehouse_asset, get_warehouse_key
from tourcast_dagster.ingest.workspace_settings import list_used_sources
from tourcast_dagster.pipeline.flow import StepExecutor
from tourcast_dagster.registry import SOURCES
from tourcast_dagster.store.workspace import Workspace


def build_definitions(workspace: Workspace, settings: Settings) -> dg.Definitions:
    sources = list_used_sources(settings)
    # Demand decides which countries' drivers to download, and whether to.
    demand = [get_warehouse_key(source) for source in sources if SOURCES[source].holds == "demand"]
    assets = [
        *(build_raw_asset(source, demand if _is_driver_publisher(source) else []) for source in sources),
        *(build_warehouse_asset(source) for source in sources),
        forecasts.build_model_fits_asset([get_warehouse_key(source) for source in sources]),
        *(forecasts.features, forecasts.forecasts, forecasts.backtests),
        *(release.release, release.live_release),
    ]
    return dg.Definitions(
        assets=assets,
        jobs=[automation.pipeline],
        schedules=[automation.build_monthly_schedule(settings), automation.late_arrivals],
        sensors=[automation.build_inbox_sensor(workspace, sources)],
        resources={"run": build_run_resource(workspace)},
        # The default executor would repeat every import for each step, and run writers concurrently.
        executor=dg.in_process_executor,
    )


def _is_driver_publisher(source: str) -> bool:
    return SOURCES[source].holds == "drivers" and source != "drivers"


def execute_job(executor: StepExecutor) -> None:
    """Execute every asset as a run recorded in the workspace's Dagster instance. Re-raise a step's exception."""
    context = executor.results["context"]
    job = build_definitions(context.workspace, context.settings).resolve_job_def(automation.PIPELINE)
    with open_instance(prepare_dagster_home(context.workspace)) as instance:
        close_abandoned_runs(instance)
        try:
            job.execute_in_process(
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
                instance=instance,
                resources={"run": executor},
                tags={CLI_TAG: "cli"},
            )
        except dg.Failure as failure:
            raise executor.failure or failure from None
