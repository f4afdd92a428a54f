"""The files in `inbox/SOURCE/`, and each source's intake errors."""

import re
from pathlib import Path

from tourcast_dagster.store.files import read_json, write_json
from tourcast_dagster.store.workspace import Workspace

# Temporary and metadata files of Office, browsers and file managers.
_IGNORED_PATTERNS = (".*", "~$*", "*.tmp", "*.crdownload", "*.part", "*.download", "desktop.ini", "thumbs.db")
# How Dropbox, Nextcloud, Syncthing and Google Drive name the losing side of two concurrent edits.
_CONFLICT_PATTERN = re.compile(r"(?i)conflicted copy|[._-]conflict-\d|[(\[].*(conflict|konflikt|conflit).*[)\]]")
# What OneDrive (the computer's name) and file managers append to the name of a file that still exists.
_COPY_SUFFIX_PATTERN = re.compile(
    r"(?i)-(desktop|laptop|pc|win)-[\w-]+|-.*(-pc|macbook|imac)\b.*"
    r"|( -)? (copy|kopie|copie)\b.*"
)


def list_inbox_files(workspace: Workspace, source: str) -> list[Path]:
    """Return the files to read, sorted by modification time, so that the newest file takes precedence."""
    paths = _list_data_files(workspace, source)
    return [path for path in paths if not _is_conflict_copy(path, paths)]


def list_conflict_copies(workspace: Workspace, source: str) -> list[Path]:
    paths = _list_data_files(workspace, source)
    return [path for path in paths if _is_conflict_copy(path, paths)]


def _is_conflict_copy(path: Path, siblings: list[Path]) -> bool:
    suffixes = (path.stem.removeprefix(other.stem) for other in siblings if path.stem.startswith(other.stem))
    return bool(_CONFLICT_PATTERN.search(path.name)) or any(map(_COPY_SUFFIX_PATTERN.fullmatch, suffixes))


def _list_data_files(workspace: Workspace, source: str) -> list[Path]:
    paths = (path for path in (workspace.inbox_directory / source).glob("*") if path.is_file())
    data_files = [
        path for path in paths if not any(Path(path.name.lower()).match(pattern) for pattern in _IGNORED_PATTERNS)
    ]
    return sorted(data_files, key=lambda path: (path.stat().st_mtime, path.name))


def record_errors(workspace: Workspace, source: str, errors: list[str]) -> None:
    """Store the errors of the source's inbox files and downloads, until its next intake."""
    recorded = read_errors(workspace)
    if recorded.get(source, []) != errors:
        write_json(workspace.state_directory / "errors.json", recorded | {source: errors})


def read_errors(workspace: Workspace) -> dict[str, list[str]]:
    return dict(read_json(workspace.state_directory / "errors.json", {}))
