"""Intake of files from the user, the inbox or a publisher. A file is stored only if it parses."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import file_digest
from pathlib import Path

from tourcast_dagster import registry
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError, format_names
from tourcast_dagster.domain.files import File
from tourcast_dagster.ingest.parsing import read_file, store_snapshot
from tourcast_dagster.ingest.read_options import USER_DEMAND_SOURCE
from tourcast_dagster.ingest.reparsing import reparse_stored_files
from tourcast_dagster.ingest.routing import parse_for_datasets
from tourcast_dagster.ingest.workspace_settings import get_source_options
from tourcast_dagster.sources.download_options import DownloadOptions
from tourcast_dagster.sources.interface import CachedResponse, DownloadRequest
from tourcast_dagster.store.inbox import list_conflict_copies, list_inbox_files
from tourcast_dagster.store.raw import RawLog, Receipt
from tourcast_dagster.store.workspace import Workspace, get_today


@dataclass
class CollectionResult:
    """The new receipts and the errors of one source in one run."""

    new: list[Receipt] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def collect_source(
    workspace: Workspace,
    log: RawLog,
    source: str,
    settings: Settings,
    build_request: Callable[[], DownloadRequest] | None,
) -> CollectionResult:
    """Ingest the source's new inbox files, then download if `build_request` is given. Errors are returned."""
    result = CollectionResult()
    option_errors = reparse_stored_files(settings, log) if source == USER_DEMAND_SOURCE else {}

    def ingest_file(item: File | Path) -> None:
        via = "inbox" if isinstance(item, Path) else "download"
        try:
            file = read_file(item) if isinstance(item, Path) else item
            parsed_files = parse_for_datasets(settings, log, source, file, get_today(), {})
        except TourcastError as error:
            result.errors.append(f"In inbox/{source}: {error}" if via == "inbox" else str(error))
            return
        for parsed in parsed_files:
            receipt, is_new = store_snapshot(log, parsed, get_today(), via)
            result.new += [receipt] * is_new
            # The options were changed for this file's layout, so the stored files keep theirs.
            option_errors.pop(parsed.dataset or "", None)

    for path in _list_new_inbox_files(workspace, log, source):
        ingest_file(path)
    result.errors += option_errors.values()
    if not build_request:
        return result
    options, download = get_source_options(settings, source), registry.load_source(source).download
    if download and isinstance(options, DownloadOptions) and options.download:
        try:
            for file in download(build_request(), options):
                ingest_file(file)
        except TourcastError as error:
            result.errors.append(str(error))
    return result


def list_ignored_files(workspace: Workspace, source: str) -> list[str]:
    """Return a message for each inbox file that is not read although it may hold the user's edits."""
    messages = [
        f"In inbox/{source}: {path.name} is a conflict copy, and is not read. Merge its changes, and delete it."
        for path in list_conflict_copies(workspace, source)
    ]
    if registry.SOURCES[source].holds == "list" and len(files := list_inbox_files(workspace, source)) > 1:
        others = format_names([path.name for path in files[:-1]])
        messages.append(
            f"In inbox/{source}: only the newest of {len(files)} files, {files[-1].name}, is used, "
            f"and not {others}. Merge them in one."
        )
    return messages


def list_cached_responses(log: RawLog, source: str) -> dict[str, CachedResponse]:
    downloads = (receipt for receipt in log.receipts if receipt.source == source and receipt.request)
    return {
        receipt.request: CachedResponse(receipt.known_on, partial(log.read_content, receipt)) for receipt in downloads
    }


def list_pending_files(workspace: Workspace, sources: Iterable[str]) -> dict[str, float]:
    """Return the modification time of each inbox file that has not been ingested."""
    log = RawLog(workspace)
    return {
        f"{source}/{path.name}": path.stat().st_mtime
        for source in sources
        for path in _list_new_inbox_files(workspace, log, source)
    }


def _list_new_inbox_files(workspace: Workspace, log: RawLog, source: str) -> list[Path]:
    """Files stay in the inbox, where the user may edit them. Each version is ingested once."""
    receipts = [receipt for receipt in log.receipts if receipt.source == source and receipt.via == "inbox"]
    paths = list_inbox_files(workspace, source)
    if registry.SOURCES[source].holds == "list":
        # The newest file is the whole list. If it is deleted, the one that remains takes its place again.
        receipts, paths = receipts[-1:], paths[-1:]
    checksums, new = {receipt.name: receipt.checksum for receipt in receipts}, []
    for path in paths:
        # An unreadable file counts as new, so that `read_file` reports the error.
        with suppress(OSError), path.open("rb") as file:
            if path.name in checksums and checksums[path.name] == file_digest(file, "sha256").hexdigest():
                continue
        new.append(path)
    return new
