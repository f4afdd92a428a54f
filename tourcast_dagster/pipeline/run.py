"""Opening a workspace for a run, and reporting its outcome."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from tourcast_dagster.domain.errors import TourcastError, translate_errors
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.pipeline import alerts
from tourcast_dagster.pipeline.context import Reporter, RunContext, RunOptions
from tourcast_dagster.pipeline.flow import StepExecutor
from tourcast_dagster.pipeline.presets import initialize_workspace, is_demo
from tourcast_dagster.pipeline.problems import Problem, list_problems
from tourcast_dagster.pipeline.release_steps import merge_data_status
from tourcast_dagster.registry import SOURCES
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.releases import list_releases, set_live_release
from tourcast_dagster.store.table_store import TableStore
from tourcast_dagster.store.warehouse import open_warehouse
from tourcast_dagster.store.workspace import Workspace, get_today, lock_workspace


@contextmanager
def open_run(
    workspace: Workspace, options: RunOptions, reporter: Reporter, lock_description: str = "a run"
) -> Iterator[StepExecutor]:
    """Hold the workspace's lock and warehouse for a run, and notify the webhook of its outcome."""
    title, log_message = workspace.root.name, reporter.log_message
    try:
        with translate_errors(), lock_workspace(workspace, lock_description, log_message):
            settings, today = load_settings(workspace), get_today()
            if options.as_of and options.as_of > today + timedelta(days=1):
                raise TourcastError(f"The as-of date {options.as_of} is in the future.")
            log, tables = RawLog(workspace), TableStore(workspace.state_directory / "tables")
            initialize_workspace(workspace, log)
            with open_warehouse(workspace.warehouse_file, today, log_message) as warehouse:
                context = RunContext(workspace, settings, options, log, warehouse, tables, today, reporter)
                executor = StepExecutor({"context": context}, reporter.report_progress)
                yield executor
                # Dagster does not raise a step's exception in the resource that it tears down.
                if isinstance(executor.failure, Exception):
                    alerts.notify_failure(title, str(executor.failure), log_message)
                elif "inputs" in executor.results and not context.is_replay:
                    messages = [problem.text for problem in list_run_problems(executor) if problem.is_urgent]
                    alerts.notify_problems(workspace, title, messages, log_message)
                    if release := executor.results.get("release"):
                        alerts.notify_held_release(workspace, title, release, log_message)
    except Exception as error:
        alerts.notify_failure(title, str(error), log_message)
        raise


def list_run_problems(executor: StepExecutor) -> list[Problem]:
    status = merge_data_status(executor.results["inputs"], executor.results.get("release"))
    return list_problems(status.iter_rows(named=True))


def seed_previous_release(context: RunContext) -> None:
    """Give a new simulated workspace the previous month's release, so that its first run has changes to report."""
    if not is_demo(context.settings) or context.is_replay or list_releases(context.workspace):
        return
    demand_dates = sorted({r.known_on for r in context.log.receipts if SOURCES[r.source].holds == "demand"})
    if len(demand_dates) > 1:
        datasets = {name: d.model_copy(update={"backtests": 0}) for name, d in context.settings.datasets.items()}
        settings, as_of = context.settings.model_copy(update={"datasets": datasets}), demand_dates[-1] - timedelta(1)
        options = RunOptions(offline=context.options.offline, as_of=as_of)
        previous = replace(context, settings=settings, options=options, tables=TableStore(), today=as_of, is_seed=True)
        set_live_release(context.workspace, StepExecutor({"context": previous}).execute_step("release"), "Last month")
