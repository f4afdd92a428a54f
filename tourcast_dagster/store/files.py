"""Atomic file writes, which never expose a partial file, and typed JSON."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

from tourcast_dagster.domain.errors import TourcastError

# A spreadsheet evaluates CSV text with this prefix as a formula, unless an apostrophe precedes it.
FORMULA_PATTERN = r"^[=+\-@\t\r]"
# Windows cannot replace a file that is open, and virus scanners and dashboards open them for a moment.
_RETRY_DELAYS = (0.1, 0.2, 0.5, 1.0, 2.0, 4.0)

RecordT = TypeVar("RecordT")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` when the block exits without an error."""
    temporary_path = path.with_name(f".{path.name}.partial")
    temporary_path.unlink(missing_ok=True)
    try:
        yield temporary_path
        flush_file(temporary_path)
        move_path(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def flush_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def move_path(source: Path, target: Path) -> None:
    for delay in _RETRY_DELAYS:
        try:
            source.replace(target)
        except PermissionError:
            sleep(delay)
        else:
            return
    raise TourcastError(f"{target} cannot be replaced. Close the program that has it open, and run again.")


def copy_atomically(source: Path, target: Path) -> None:
    with replace_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value, indent=1, ensure_ascii=False, default=str).encode())


def read_json(path: Path, default: Any, record_type: type | None = None) -> Any:
    """Return the file's content, validated as `record_type` if that is given, or `default` if the file is missing."""
    try:
        value = json.loads(path.read_bytes())
        return parse_record(record_type, value) if record_type else value
    except FileNotFoundError:
        return default
    except ValueError as error:
        raise TourcastError(f"{path} is damaged ({error}). Restore it from a backup.") from None


def parse_record(record_type: type[RecordT], value: object) -> RecordT:
    """Convert decoded JSON to the dataclass `record_type`, or raise `ValueError`."""
    record: RecordT = _build_adapter(record_type).validate_python(value)  # type: ignore[arg-type]
    return record


@cache
def _build_adapter(record_type: Any) -> Any:
    # Imported here, since `tourcast --help` and `tourcast sql` must start quickly.
    from pydantic import TypeAdapter

    return TypeAdapter(record_type)
