"""The Dagster UI and daemon for one workspace, on loopback."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable

from tourcast_dagster.defs.graph import build_definitions
from tourcast_dagster.defs.instance import prepare_dagster_home
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.store.workspace import HOME_VARIABLE, OFFLINE_VARIABLE, Workspace

_HOST = "127.0.0.1"


def serve_ui(workspace: Workspace, port: int, offline: bool, print_text: Callable[[str], None]) -> int:
    """Run until interrupted, and return Dagster's exit status."""
    # Report invalid settings here in one line, rather than later in Dagster's traceback.
    build_definitions(workspace, load_settings(workspace))
    if "[" in str(workspace.root):
        raise TourcastError("Dagster's UI cannot read its settings under a path with `[` in it. Rename that directory.")
    try:
        socket.create_server((_HOST, port)).close()
    except OSError:
        raise TourcastError(f"Port {port} is in use. Choose another with --port.") from None
    home = prepare_dagster_home(workspace)
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", "tourcast_dagster.definitions"]
    command += ["--host", _HOST, "--port", str(port), "--log-level", "warning"]
    # Dagster warns that `dev` is superseded, but its replacement needs a project directory, which a wheel lacks.
    environment = os.environ | {"DAGSTER_HOME": str(home), "PYTHONWARNINGS": "ignore"}
    environment |= {HOME_VARIABLE: str(workspace.root)} | ({OFFLINE_VARIABLE: "1"} if offline else {})
    print_text(f"Dagster is starting at http://{_HOST}:{port}. Schedules run while it does. Stop it with Ctrl-C.")
    with subprocess.Popen(command, cwd=home, env=environment) as dagster:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            # On Windows the console gives Ctrl-C to both processes, and `terminate` would orphan Dagster's own.
            signal.signal(signal_number, lambda *_: None if sys.platform == "win32" else dagster.terminate())
        return dagster.wait()
