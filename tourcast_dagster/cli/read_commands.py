"""The commands that only read. They take no lock, so they work during a run."""

import sys
from typing import Annotated, Any

import typer

from tourcast_dagster.cli.options import WorkspaceOption
from tourcast_dagster.cli.terminal import print_table, print_text
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.releases import Release, list_releases
from tourcast_dagster.store.workspace import Workspace, find_workspace, get_lock_holder

_MAX_TERMINAL_ROWS = 1000
_MAX_RELEASES = 12
_MAX_SNAPSHOTS = 8


def run_query(
    query: Annotated[str, typer.Argument(help='A query in DuckDB\'s SQL, such as "SELECT * FROM outlook".')],
    as_csv: Annotated[bool, typer.Option("--csv", help="Write CSV.")] = False,
    release: Annotated[str | None, typer.Option(help="Query this release, such as a draft.")] = None,
    warehouse: Annotated[bool, typer.Option("--warehouse", help="Query the warehouse's observations.")] = False,
    workspace_directory: WorkspaceOption = None,
) -> None:
    """Run a read-only query on the live release."""
    from tourcast_dagster.store.query import open_release, open_warehouse_reader, write_rows

    if warehouse and release:
        raise TourcastError("--warehouse and --release name different databases. Give only one of them.")
    workspace = find_workspace(workspace_directory)
    with open_warehouse_reader(workspace) if warehouse else open_release(workspace, release) as connection:
        result = connection.execute(query)
        header = [column[0] for column in result.description or ()]
        if as_csv:
            write_rows(header, iter(result.fetchone, None), sys.stdout)
            return
        rows = result.fetchmany(_MAX_TERMINAL_ROWS + 1) if sys.stdout.isatty() else result.fetchall()
    is_truncated = sys.stdout.isatty() and len(rows) > _MAX_TERMINAL_ROWS
    visible = rows[:-1] if is_truncated else rows
    print_table(header, ([f"{cell:.10g}" if isinstance(cell, float) else cell for cell in row] for row in visible))
    if is_truncated:
        print_text(f"These are the first {_MAX_TERMINAL_ROWS:,} rows. --csv gives them all.")


def print_status(workspace_directory: WorkspaceOption = None) -> None:
    """Show each source's freshness, failed checks, failed fits and the releases."""
    workspace = find_workspace(workspace_directory)
    releases = list_releases(workspace)
    print_text(f"Workspace: {workspace.root}")
    if holder := get_lock_holder(workspace):
        print_text(f"In use by {holder}.")
    log = RawLog(workspace)
    notes = [note for release in releases if release.is_live for note in _print_sources(workspace, release)]
    for note in dict.fromkeys([*_list_input_errors(workspace, log), *notes]):
        print_text(f"! {note}")
    _print_snapshots(log)
    print_text()
    if not releases:
        print_text("There is no release yet. Make one with `tourcast run`.")
        return
    visible = [r for r in releases if r.is_live or r.label or r in releases[-_MAX_RELEASES:]]
    rows = [
        (
            r.id,
            r.status + ", held" * r.is_held + ", pruned" * r.is_pruned,
            r.label,
            r.manifest.as_of,
            r.manifest.built_at,
        )
        for r in reversed(visible)
    ]
    print_table(("release", "status", "label", "as of", "built (UTC)"), rows)
    for release in visible:
        if release.reason:
            print_text(f"Release {release.id} was published with the reason: {release.reason}")
    for newest in [release for release in releases if not release.manifest.is_replay][-1:]:
        if newest.is_held:
            print_text(f"! {newest.hold_message}")


def _print_sources(workspace: Workspace, live: Release) -> list[str]:
    """Print the live release's sources, and return messages for its stale sources and failed fits."""
    from tourcast_dagster.pipeline.problems import format_configured_failures, list_problems
    from tourcast_dagster.store.dictionary import read_sql_file
    from tourcast_dagster.store.query import open_release

    with open_release(workspace) as connection:
        result = connection.execute("FROM data_status")
        names = [column[0] for column in result.description or ()]
        series: list[dict[str, Any]] = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
        failed = connection.execute("SELECT dataset, model, market, reason FROM model_fits WHERE status = 'failed'")
        fits = format_configured_failures(failed.fetchall(), live.manifest.settings)
        sources = connection.execute(read_sql_file("marts", "source_summary.sql")).fetchall()
    print_text()
    print_table(("source", "series", "last period", "received", "status"), sources)
    return [*(problem.text for problem in list_problems(series) if problem.status != "no data"), *fits]


def _print_snapshots(log: RawLog) -> None:
    """Print the snapshots that the user added most recently, which are the candidates for `withdraw`."""
    if added := [snapshot for snapshot in log.list_snapshots() if snapshot.receipt.via != "download"][::-1][
        :_MAX_SNAPSHOTS
    ]:
        print_text()
        rows = ((s.id, s.receipt.source, s.receipt.known_on, s.state, s.receipt.name) for s in added)
        print_table(("snapshot", "source", "known on", "state", "file"), rows)


def _list_input_errors(workspace: Workspace, log: RawLog) -> list[str]:
    """Return the current collection errors and open rejections."""
    from tourcast_dagster.pipeline.problems import format_source_error
    from tourcast_dagster.store.inbox import read_errors

    errors = read_errors(workspace)
    notes = [format_source_error(source, message) for source, messages in errors.items() for message in messages]
    for source in dict.fromkeys(receipt.source for receipt in log.receipts):
        notes += [f"{source}: {snapshot.rejection_message}" for snapshot in log.list_open_rejections(source)]
    return notes


def list_models() -> None:
    """List the models, and what each needs."""
    from tourcast_dagster.config.settings import DEFAULT_MODEL
    from tourcast_dagster.registry import MODELS

    default = (DEFAULT_MODEL, "The default: a combination that sees through disruptions. Needs demand only.")
    print_table(
        ("model", "what it is, and needs"), [default, *((name, entry.summary) for name, entry in MODELS.items())]
    )
