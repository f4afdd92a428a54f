"""The commands that change a workspace."""

import os
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tourcast_dagster.cli.options import OfflineOption, WorkspaceOption, add_read_options, build_date_option
from tourcast_dagster.cli.terminal import display_progress, log_message, print_text
from tourcast_dagster.store.workspace import OFFLINE_VARIABLE, find_workspace, get_today, lock_workspace

# The new release is held, or demand or one of the analyst's lists could not be used.
EXIT_DEGRADED = 3


def init_workspace(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The workspace's directory.")],
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="demo, us-inbound, us-outbound, europe or custom.")
    ] = "custom",
) -> None:
    """Make a workspace, with a commented tourcast.toml."""
    from tourcast_dagster.config.settings import read_settings
    from tourcast_dagster.pipeline.presets import create_workspace

    workspace = create_workspace(directory, preset, log_message)
    settings, quoted_path = (
        read_settings(workspace.settings_file),
        f'"{directory}"' if " " in str(directory) else directory,
    )
    print_text(f"Wrote {workspace.settings_file}. Next:")
    if not settings.simulated and any(dataset.source == "demand" for dataset in settings.datasets.values()):
        print_text(f"  tourcast add demand FILE -w {quoted_path}")
    print_text(f"  tourcast run -w {quoted_path}")


@add_read_options
def add_source_files(
    source: Annotated[str, typer.Argument(help="A publisher, or demand, drivers, events, adjustments or targets.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    known_on: Annotated[
        date | None, build_date_option("The day on which the files came out. By default today.")
    ] = None,
    is_replacement: Annotated[
        bool, typer.Option("--replace", help="This file is the whole dataset: markets that it lacks are dropped.")
    ] = False,
    workspace_directory: WorkspaceOption = None,
    *,
    read_options: dict[str, Any],
) -> None:
    """Take files in, and show what they hold.

    The workspace remembers the options that say how to read them.
    """
    from tourcast_dagster.cli.summaries import describe_file
    from tourcast_dagster.ingest.add_files import add_files

    workspace = find_workspace(workspace_directory)
    added_files = add_files(
        workspace, source, files, known_on or get_today(), read_options, log_message, is_replacement
    )
    for added in added_files:
        is_routed = len(added_files) > 1 or added.parsed.dataset_options
        label = f" for {added.parsed.dataset}" if added.parsed.dataset and is_routed else ""
        name = added.receipt.name + label
        print_text(describe_file(source, name, added.parsed.result, added.dataset, with_question=True))
        outcome = "Kept as" if added.is_new else "Nothing in it is new: it is the same as"
        print_text(f"  {outcome} snapshot {added.receipt.snapshot}. The next run checks and uses it.")


def run_pipeline(
    workspace_directory: WorkspaceOption = None,
    offline: OfflineOption = False,
    draft: Annotated[bool, typer.Option("--draft", help="Build a release, but do not make it live.")] = False,
    as_of: Annotated[date | None, build_date_option("Use only what was known on this day. It never goes live.")] = None,
    if_new: Annotated[
        bool, typer.Option("--if-new", help="For a daily job: download drivers only if demand is new.")
    ] = False,
) -> None:
    """Run the whole pipeline, and publish a release.

    The exit status is 3 if the release is held by a failed check, or if demand or one of your lists could not be used.
    """
    workspace = find_workspace(workspace_directory)
    with display_progress() as report_progress:
        from tourcast_dagster.cli.summaries import print_run_summary
        from tourcast_dagster.defs.graph import execute_job
        from tourcast_dagster.pipeline.context import Reporter, RunOptions
        from tourcast_dagster.pipeline.run import list_run_problems, open_run

        options = RunOptions(offline or bool(os.environ.get(OFFLINE_VARIABLE)), draft, as_of, if_new, unattended=if_new)
        with open_run(workspace, options, Reporter(log_message, report_progress), "tourcast run") as executor:
            execute_job(executor)
    problems = list_run_problems(executor)
    print_run_summary(executor, problems)
    if executor.results["release"].is_held or any(problem.is_degrading for problem in problems):
        raise typer.Exit(EXIT_DEGRADED)


def make_release_live(
    release: Annotated[str, typer.Argument(help="A name or label from `tourcast status`, or `latest`.")],
    label: Annotated[
        str | None, typer.Option(help="A name to compare later releases with, such as 'Budget 2027'.")
    ] = None,
    reason: Annotated[
        str | None, typer.Option(help="Why a release that failed its checks is right. It is published with it.")
    ] = None,
    workspace_directory: WorkspaceOption = None,
) -> None:
    """Make a draft or an earlier release the live one."""
    from tourcast_dagster.publish.delivery import publish_release

    workspace = find_workspace(workspace_directory)
    with lock_workspace(workspace, "tourcast publish", log_message):
        live = publish_release(workspace, release, label, reason)
    print_text(f"Release {live.id}{f' ({live.label})' if live.label else ''} is live in {workspace.current_directory}")


SnapshotArgument = Annotated[str, typer.Argument(help="The snapshot's name, from `tourcast status`.")]
ReasonOption = Annotated[str, typer.Option(help="Why. This goes on record.")]


def accept_snapshot(
    snapshot: SnapshotArgument, reason: ReasonOption, workspace_directory: WorkspaceOption = None
) -> None:
    """Use a snapshot that failed its checks."""
    _record_decision(snapshot, "accepted", reason, workspace_directory)


def withdraw_snapshot(
    snapshot: SnapshotArgument, reason: ReasonOption, workspace_directory: WorkspaceOption = None
) -> None:
    """Stop using a snapshot that was added by mistake."""
    _record_decision(snapshot, "withdrawn", reason, workspace_directory)


def _record_decision(
    snapshot: str, decision: Literal["accepted", "withdrawn"], reason: str, workspace_directory: Path | None
) -> None:
    from tourcast_dagster.store.raw import RawLog

    workspace = find_workspace(workspace_directory)
    with lock_workspace(workspace, f"a decision on snapshot {snapshot}", log_message):
        decided = RawLog(workspace).record_decision(snapshot, decision, reason)
    print_text(f"Snapshot {decided.id} ({decided.receipt.name}) is {decision}, from the next run on.")


def start_ui(
    workspace_directory: WorkspaceOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
    offline: OfflineOption = False,
) -> None:
    """Start the Dagster UI, with the schedule and the inbox sensor."""
    workspace = find_workspace(workspace_directory)
    from tourcast_dagster.defs.server import serve_ui

    raise typer.Exit(serve_ui(workspace, port, offline, print_text))
