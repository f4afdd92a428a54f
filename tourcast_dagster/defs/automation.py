"""The job, its monthly and daily schedules, and the inbox sensor."""

from collections.abc import Sequence
from time import time

import dagster as dg

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.ingest.collection import list_pending_files
from tourcast_dagster.store.workspace import Workspace, get_lock_holder

PIPELINE = "pipeline"
_UNATTENDED = {"resources": {"run": {"config": {"unattended": True}}}}
# A file modified more recently than this may still be open for writing.
_MIN_FILE_AGE_SECONDS = 10

pipeline = dg.define_asset_job(PIPELINE, description="The whole flow, from sources to the live release.")


late_arrivals = dg.ScheduleDefinition(
    name="late_arrivals",
    job=pipeline,
    cron_schedule="0 18 * * *",
    execution_timezone="UTC",
    run_config={"resources": {"run": {"config": {"unattended": True, "if_new": True}}}},
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Looks daily for demand that came out after the monthly run, and finishes what a failed run left.",
)


def build_monthly_schedule(settings: Settings) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name="monthly",
            job=pipeline,
            cron_schedule=settings.schedule,
            execution_timezone="UTC",
            run_config=_UNATTENDED,
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="The regular run. `schedule` in tourcast.toml sets when.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise TourcastError(f"schedule: '{settings.schedule}' is not a cron line such as '0 6 20 * *'.") from None


def build_inbox_sensor(workspace: Workspace, sources: Sequence[str]) -> dg.SensorDefinition:
    @dg.sensor(
        name="inbox",
        job=pipeline,
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Starts a run when a file in the inbox is new or changed.",
    )
    def poll_inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if holder := get_lock_holder(workspace):
            return dg.SkipReason(f"Waiting for {holder}.")
        pending_files = list_pending_files(workspace, sources)
        # An unreadable file stays pending. The cursor prevents it from triggering repeated runs.
        cursor = repr(sorted(pending_files.items()))
        if not pending_files or cursor == context.cursor:
            return dg.SkipReason("Nothing is new.")
        if any(0 <= time() - modified_at < _MIN_FILE_AGE_SECONDS for modified_at in pending_files.values()):
            return dg.SkipReason("A file is still being written.")
        context.update_cursor(cursor)
        return dg.RunRequest(run_config=_UNATTENDED)

    return poll_inbox
