"""The fixed names that dashboards read, in `published/current/` and in `publish_to`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from tourcast_dagster.domain.errors import TourcastError, format_names
from tourcast_dagster.publish.ownership import UNRECORDED_TABLES, Owner
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.files import copy_atomically, write_json
from tourcast_dagster.store.releases import DATABASE, REPORT, WORKBOOK
from tourcast_dagster.store.tables import read_parquet

# It names the workspace and the tables that it owns, and a release only after all of that release's files are copied.
_MARKER_FILE = "release.json"
_UNRECORDED_MARKER_KEYS = {"release", "label", "published_at", "turn", "data_status"}


def list_file_names(table_names: Iterable[str] = ()) -> list[str]:
    tables = [f"{name}.{suffix}" for name in table_names or load_table_definitions() for suffix in ("parquet", "csv")]
    return [DATABASE, *tables, REPORT, WORKBOOK]


def is_up_to_date(directory: Path, marker: Mapping[str, object], owner: Owner) -> bool:
    stored, expected = _read_marker(directory) or {}, {**marker, "workspace": owner.workspace_id}
    return all(stored.get(key) == value for key, value in expected.items()) and all(
        (directory / name).exists() for name in list_file_names()
    )


def sync_directory(source: Path, target: Path, marker: Mapping[str, object], owner: Owner) -> bool:
    """Replace each file atomically, unless `target` is up to date. A locked file does not block the others."""
    if is_up_to_date(target, marker, owner):
        return False
    target.mkdir(parents=True, exist_ok=True)
    owned_tables = _list_owned_tables(target, owner)
    owned = set(list_file_names(owned_tables)) if owned_tables else set()
    if foreign := [name for name in list_file_names() if name not in owned and (target / name).exists()]:
        raise _build_foreign_error(target, foreign)
    ownership = {"workspace": owner.workspace_id, "tables": sorted({*owned_tables, *load_table_definitions()})}
    write_json(target / _MARKER_FILE, {"release": None, **ownership})
    # DuckDB would replay a leftover write-ahead log into the new database.
    (target / f"{DATABASE}.wal").unlink(missing_ok=True)
    errors = []
    for name in list_file_names():
        try:
            copy_atomically(source / name, target / name)
        except TourcastError as error:
            errors.append(str(error))
    if errors:
        raise TourcastError("\n".join(errors))
    write_json(target / _MARKER_FILE, {**marker, **ownership})
    return True


def _read_marker(directory: Path) -> dict[str, Any] | None:
    """Return None if there is no marker file, and an empty dictionary if it is not a JSON object."""
    try:
        marker = json.loads((directory / _MARKER_FILE).read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        return {}
    return marker if isinstance(marker, dict) else {}


def _list_owned_tables(directory: Path, owner: Owner) -> Sequence[str]:
    """Return the tables that `owner` has written to `directory`. Raise if the marker file is not its own."""
    marker = _read_marker(directory)
    if marker and {"workspace", "tables"} <= marker.keys():
        if marker["workspace"] != owner.workspace_id:
            raise TourcastError(
                f"{directory} has the files of another tourcast workspace, and was not changed. "
                "Set `publish_to` to another directory, or move those files away."
            )
        return list(marker["tables"])
    # Version 0.1.0 wrote the marker, or the user deleted it.
    is_unrecorded = marker is None or ("release" in marker and marker.keys() <= _UNRECORDED_MARKER_KEYS)
    if is_unrecorded and owner.has_built_any(_read_builds(directory)):
        return UNRECORDED_TABLES if marker else list(load_table_definitions())
    if marker not in (None, {"release": None}):
        raise _build_foreign_error(directory, [_MARKER_FILE])
    return ()


def _read_builds(directory: Path) -> list[tuple[Any, ...]]:
    try:
        return read_parquet(directory / "releases.parquet").select("release", "built_at").rows()
    except (FileNotFoundError, pl.exceptions.PolarsError):
        return []


def _build_foreign_error(directory: Path, names: Sequence[str]) -> TourcastError:
    return TourcastError(
        f"{directory} has files that tourcast did not write: {format_names(names)}. They are yours or another "
        "workspace's, and were not changed. Move them away, or set `publish_to` to another directory."
    )
