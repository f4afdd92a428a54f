"""A workspace's directories, format version and write lock."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.store.files import read_json, write_json

# Increment on any change to the format of `raw/` or `published/`. The warehouse has its own migrations.
FORMAT = 1
HOME_VARIABLE = "TOURCAST_HOME"
OFFLINE_VARIABLE = "TOURCAST_OFFLINE"
_IDENTITY_FILE = "workspace.json"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def settings_file(self) -> Path:
        return self.root / "tourcast.toml"

    @property
    def inbox_directory(self) -> Path:
        return self.root / "inbox"

    @property
    def raw_directory(self) -> Path:
        return self.root / "raw"

    @property
    def warehouse_file(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def published_directory(self) -> Path:
        return self.root / "published"

    @property
    def current_directory(self) -> Path:
        return self.published_directory / "current"

    @property
    def state_directory(self) -> Path:
        """The lock, Dagster's records and the last run's messages. Deleting it loses no data."""
        return self.root / ".tourcast"


def find_workspace(directory: Path | None = None) -> Workspace:
    workspace = Workspace((directory or Path(os.environ.get(HOME_VARIABLE) or ".")).resolve())
    if not workspace.settings_file.is_file():
        raise TourcastError(
            f"{workspace.root} is not a workspace: it has no tourcast.toml. "
            "Name one with -w DIR, or make one with `tourcast init DIR --preset NAME`."
        )
    check_format_version(
        read_json(workspace.raw_directory / "format.json", {"format": FORMAT})["format"], FORMAT, workspace.root
    )
    return workspace


def get_today() -> date:
    """Return the date in UTC, so that no result depends on the time zone."""
    return datetime.now(UTC).date()


def check_format_version(stored_version: int, supported_version: int, path: Path) -> None:
    if stored_version > supported_version:
        raise TourcastError(
            f"{path} was written by a newer tourcast (format {stored_version}; this one knows {supported_version}). "
            "Nothing was changed. Upgrade tourcast to use it."
        )


@contextmanager
def lock_workspace(workspace: Workspace, activity: str, on_wait: Callable[[str], None]) -> Iterator[None]:
    """Hold the exclusive write lock. The operating system releases it when the process ends."""
    from filelock import FileLock, Timeout

    workspace.state_directory.mkdir(exist_ok=True)
    lock = FileLock(workspace.state_directory / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait(f"Waiting for {read_json(workspace.state_directory / 'holder.json', 'another process')}.")
        lock.acquire()
    try:
        since = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        holder = f"{activity} (process {os.getpid()} on {socket.gethostname()}, since {since})"
        write_json(workspace.state_directory / "holder.json", holder)
        if not (workspace.raw_directory / "format.json").exists():
            write_json(workspace.raw_directory / "format.json", {"format": FORMAT})
        if not (workspace.raw_directory / _IDENTITY_FILE).exists():
            write_json(workspace.raw_directory / _IDENTITY_FILE, {"id": _create_workspace_id(workspace)})
        yield
    finally:
        lock.release()


def read_workspace_id(workspace: Workspace) -> str:
    """Return the ID that `lock_workspace` stored. A copy of the workspace has the same one."""
    return str(read_json(workspace.raw_directory / _IDENTITY_FILE, None)["id"])


def _create_workspace_id(workspace: Workspace) -> str:
    # A workspace from version 0.1.0 derives its ID, so that its earlier backups get the same one.
    manifest_path = min(workspace.published_directory.glob("releases/*-1/release.json"), default=None)
    return sha256(manifest_path.read_bytes()).hexdigest()[:32] if manifest_path else uuid4().hex


def get_lock_holder(workspace: Workspace) -> str | None:
    from filelock import FileLock, Timeout

    if not os.access(workspace.state_directory / "lock", os.W_OK):
        return None
    try:
        with FileLock(workspace.state_directory / "lock", blocking=False):
            return None
    except Timeout:
        return str(read_json(workspace.state_directory / "holder.json", "another process"))
