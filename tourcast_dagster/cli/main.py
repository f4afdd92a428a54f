"""The `tourcast` command. Each command imports what it needs when it is called, so that `--help` is instant."""

import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from tourcast_dagster.cli import file_commands, read_commands, workspace_commands
from tourcast_dagster.cli.options import WorkspaceOption
from tourcast_dagster.domain.errors import TourcastError, translate_errors

DEBUG_VARIABLE = "TOURCAST_DEBUG"

app = typer.Typer(
    help="Tourism demand forecasts, from publishers' files to BI tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "init": workspace_commands.init_workspace,
    "add": workspace_commands.add_source_files,
    "run": workspace_commands.run_pipeline,
    "publish": workspace_commands.make_release_live,
    "accept": workspace_commands.accept_snapshot,
    "withdraw": workspace_commands.withdraw_snapshot,
    "ui": workspace_commands.start_ui,
    "status": read_commands.print_status,
    "sql": read_commands.run_query,
    "forecast": file_commands.forecast_file,
    "backtest": file_commands.backtest_file,
    "models": read_commands.list_models,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"tourcast {version('tourcast')}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
    workspace_directory: WorkspaceOption = None,
) -> None:
    """`-w` may come before the command as well as after it."""
    if workspace_directory:
        context.default_map = {name: {"workspace_directory": workspace_directory} for name in _COMMANDS}


@contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """Exit with 128 + the signal signal_number. Libraries wrap KeyboardInterrupt, so read a wakeup socket."""
    reader, writer = socket.socketpair()
    with reader, writer:
        for endpoint in (reader, writer):
            endpoint.setblocking(False)
        previous_fd = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield
        except SystemExit:
            raise
        except BaseException:
            with suppress(BlockingIOError):
                for signal_number in {signal.SIGINT, signal.SIGTERM}.intersection(reader.recv(1024)):
                    sys.exit(128 + signal_number)
            raise
        finally:
            signal.set_wakeup_fd(previous_fd)


def main() -> None:
    # BLAS reads these only when it is loaded. For small fits, its threads only add overhead.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        with _exit_on_interrupt(), translate_errors():
            app(prog_name="tourcast")
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        if isinstance(error, TourcastError):
            sys.exit(f"Error: {error}")
        sys.exit(f"Error: a bug in tourcast ({type(error).__name__}: {error}). Set {DEBUG_VARIABLE}=1 for details.")
