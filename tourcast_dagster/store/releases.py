"""The releases in `published/releases/`, and their publication history in `published/latest.json`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.store.files import flush_file, move_path, read_json, write_json
from tourcast_dagster.store.workspace import Workspace

DATABASE, REPORT, WORKBOOK = "tourcast.duckdb", "report.html", "tourcast.xlsx"
# The newest actuals as the release knew them: where `forecast_history` finds each period's first actual.
RECENT_ACTUALS = "recent_actuals.parquet"
# The violations that the release checks found, one a row.
FINDINGS = "findings.parquet"
_MANIFEST = "release.json"
_NEVER_PRUNED = {_MANIFEST, RECENT_ACTUALS, "forecasts.parquet", "group_forecasts.parquet", "outlook.parquet"}


@dataclass(frozen=True)
class Manifest:
    release: str
    number: int
    as_of: str
    built_at: str
    # A checksum of all the release's inputs.
    fingerprint: str
    title: str
    is_simulated: bool
    version: str
    settings: str
    # How it was built: as of a past date; for review.
    is_replay: bool = False
    is_draft: bool = False
    # One message for each failed error-level check. If there is any, only a publication with a reason makes it live.
    failed_checks: tuple[str, ...] = ()
    # The IDs of the accepted demand snapshots. None if version 0.1.0 built the release.
    demand_snapshots: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Publication:
    release: str
    label: str | None
    at: str
    reason: str | None = None


@dataclass(frozen=True)
class _LivePointer:
    release: str
    publications: list[Publication]


@dataclass(frozen=True)
class Release:
    directory: Path
    manifest: Manifest
    label: str | None = None
    published_at: str | None = None
    # The index of its latest publication. None if it has never been live.
    publication_index: int | None = None
    is_live: bool = False
    # True after a rollback to an earlier release.
    was_taken_down: bool = False
    # The latest reason given to `publish`.
    reason: str | None = None

    @property
    def id(self) -> str:
        return self.manifest.release

    @property
    def status(self) -> str:
        if self.publication_index is None:
            return "as_of" if self.manifest.is_replay else "draft"
        return "live" if self.is_live else "earlier"

    @property
    def is_held(self) -> bool:
        return bool(self.manifest.failed_checks) and self.publication_index is None

    @property
    def hold_message(self) -> str:
        return "\n".join(
            [
                f"Release {self.id} is held as a draft, because it failed these checks:",
                *(f"  {message}" for message in self.manifest.failed_checks),
                "  Fix the input and run again. "
                f'If the release is right as it is, run: tourcast publish {self.id} --reason "..."',
            ]
        )

    @property
    def is_pruned(self) -> bool:
        return not (self.directory / DATABASE).exists()


def list_releases(workspace: Workspace) -> list[Release]:
    """Oldest first."""
    # Read the pointer first: a release's directory exists before the pointer names it.
    publications = _read_publications(workspace)
    releases = {}
    for path in (workspace.published_directory / "releases").glob(f"*/{_MANIFEST}"):
        manifest = read_json(path, None, Manifest)
        releases[manifest.release] = Release(path.parent, manifest)
    for index, entry in enumerate(publications):
        if release := releases.get(entry.release):
            previous = releases.get(publications[index - 1].release) if index else None
            if previous and previous.manifest.number > release.manifest.number:
                releases[previous.id] = replace(previous, was_taken_down=True)
            label, is_live = entry.label or release.label, index == len(publications) - 1
            releases[release.id] = replace(
                release,
                label=label,
                reason=entry.reason or release.reason,
                published_at=entry.at,
                publication_index=index,
                is_live=is_live,
                was_taken_down=False,
            )
    return sorted(releases.values(), key=lambda release: release.manifest.number)


def find_live_release(workspace: Workspace) -> Release | None:
    return next((release for release in list_releases(workspace) if release.is_live), None)


def find_release(workspace: Workspace, name: str) -> Release:
    """Find a release by ID or label. `latest` is the newest that is not a replay."""
    releases = list_releases(workspace)
    names = {key: release for release in releases for key in (release.label, release.id) if key}
    for newest in [release for release in releases if not release.manifest.is_replay][-1:]:
        names["latest"] = newest
    if name not in names:
        raise TourcastError(f"There is no release '{name}'. {suggest_choice(name, list(reversed(names)))}")
    if names[name].is_pruned:
        raise TourcastError(f"Release {name} has been pruned. Only its forecasts remain, in {names[name].directory}.")
    return names[name]


def allocate_release_name(releases: list[Release], today: date) -> tuple[str, int]:
    number = max((release.manifest.number for release in releases), default=0) + 1
    return f"{today}-{number}", number


def format_current_time() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"


@contextmanager
def create_release_directory(workspace: Workspace, manifest: Manifest) -> Iterator[Path]:
    """Yield an empty directory, which atomically becomes the release when the block exits."""
    with create_staging_directory(workspace) as directory:
        yield directory
        write_json(directory / _MANIFEST, asdict(manifest))
        for path in directory.iterdir():
            flush_file(path)
        (workspace.published_directory / "releases").mkdir(exist_ok=True)
        move_path(directory, workspace.published_directory / "releases" / manifest.release)


@contextmanager
def create_staging_directory(workspace: Workspace) -> Iterator[Path]:
    directory = workspace.published_directory / ".staging"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def set_live_release(
    workspace: Workspace, release: Release, label: str | None = None, reason: str | None = None
) -> None:
    if release.manifest.is_replay:
        raise TourcastError(f"Release {release.id} was run as of a past date, and cannot go live.")
    if reason is not None and not reason.strip():
        raise TourcastError("--reason is empty. Give the reason, which is published with the release.")
    if release.is_held and reason is None:
        raise TourcastError(release.hold_message)
    publications = [*_read_publications(workspace), Publication(release.id, label, format_current_time(), reason)]
    write_json(workspace.published_directory / "latest.json", asdict(_LivePointer(release.id, publications)))


def prune_releases(workspace: Workspace, keep_count: int) -> None:
    """Delete the large files of all releases except the newest `keep_count`, the live one and labelled ones."""
    releases = list_releases(workspace)
    # Drafts are counted separately, so that many drafts do not evict the previous published release.
    published, drafts = (
        [r for r in releases if (r.publication_index is None) == is_draft] for is_draft in (False, True)
    )
    for release in (*published[:-keep_count], *drafts[:-keep_count]):
        if not (release.is_live or release.label):
            # Delete the database first, since its absence marks a release as pruned.
            for path in sorted(release.directory.iterdir(), key=lambda path: path.name != DATABASE):
                try:
                    if path.name not in _NEVER_PRUNED:
                        path.unlink()
                except PermissionError:
                    # Another process has the file open. A later run retries.
                    break


def _read_publications(workspace: Workspace) -> list[Publication]:
    return list(
        read_json(workspace.published_directory / "latest.json", _LivePointer("", []), _LivePointer).publications
    )
