"""`tourcast add`: the files are stored only if all of them parse."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from tourcast_dagster import registry
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.ingest.parsing import ParsedFile, build_receipt, read_file
from tourcast_dagster.ingest.read_options import USER_DEMAND_SOURCE
from tourcast_dagster.ingest.reparsing import reparse_stored_files
from tourcast_dagster.ingest.routing import parse_for_datasets
from tourcast_dagster.ingest.workspace_settings import list_used_sources, load_settings, save_options
from tourcast_dagster.store.raw import RawLog, Receipt
from tourcast_dagster.store.workspace import Workspace, get_today, lock_workspace

# These options describe one file, not the user's layout, so they are not saved in the settings.
_PER_FILE_OPTIONS = ("market", "dataset", "keep_last_period")


@dataclass(frozen=True, eq=False)
class AddedFile:
    receipt: Receipt
    parsed: ParsedFile
    is_new: bool
    # The settings under which the file's structure is shown.
    dataset: Dataset


def add_files(
    workspace: Workspace,
    source: str,
    paths: Sequence[Path],
    known_on: date,
    read_options: Mapping[str, Any],
    log_message: Callable[[str], None],
    is_replacement: bool = False,
) -> list[AddedFile]:
    settings = load_settings(workspace)
    if source not in registry.SOURCES:
        raise TourcastError(f"There is no source '{source}'. {suggest_choice(source, registry.SOURCES)}")
    if len(paths) > 1 and registry.SOURCES[source].holds == "list":
        raise TourcastError(f"The newest file is the whole list of {source}. Put all the rows in one file.")
    if is_replacement and (source != USER_DEMAND_SOURCE or len(paths) > 1):
        raise TourcastError("--replace takes one file of `demand`, which becomes the whole dataset.")
    if known_on > get_today() + timedelta(days=1):
        raise TourcastError(f"--known-on {known_on} lies in the future.")
    for name in read_options.keys() - registry.load_source(source).options.model_fields.keys():
        raise TourcastError(f"--{name.replace('_', '-')} does not apply to files of `{source}`.")
    with lock_workspace(workspace, "tourcast add", log_message):
        log, added = RawLog(workspace), []
        if source == USER_DEMAND_SOURCE:
            # A new receipt has the current options, and would hide an edit of them from the next run.
            for message in reparse_stored_files(settings, log).values():
                log_message(message)
        parsed_files = [
            parsed
            for file in map(read_file, paths)
            for parsed in parse_for_datasets(settings, log, source, file, known_on, read_options)
        ]
        for parsed in parsed_files:
            saved = parsed.options.model_dump(mode="json", include=read_options.keys() - _PER_FILE_OPTIONS)
            receipt = replace(build_receipt(parsed, known_on, "add"), is_replacement=is_replacement)
            if parsed.dataset:
                receipt = replace(receipt, dataset_options={**parsed.dataset_options, **saved})
            receipt, is_new = log.record_receipt(receipt, parsed.file.content)
            added.append(AddedFile(receipt, parsed, is_new, settings.datasets.get(parsed.dataset or "", Dataset())))
            if saved:
                keys = ("datasets", parsed.dataset, "read") if parsed.dataset else ("sources", source)
                save_options(workspace, keys, saved)
    if source not in list_used_sources(settings):
        key = "source" if registry.SOURCES[source].holds == "demand" else "drivers"
        log_message(f"No dataset uses `{source}` yet. Name it in a dataset's `{key}` in {workspace.settings_file}.")
    return added
