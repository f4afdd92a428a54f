"""Decide which datasets a file of the user's demand feeds, and parse it for each."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import combinations
from typing import Any

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.files import File
from tourcast_dagster.ingest.parsing import ParsedFile, parse_file
from tourcast_dagster.ingest.read_options import SELECTOR_KEYS, USER_DEMAND_SOURCE, DatasetReader, list_dataset_readers
from tourcast_dagster.ingest.workspace_settings import get_source_options
from tourcast_dagster.sources.interface import ParseResult
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.tabular.options import ReadOptions


def parse_for_datasets(
    settings: Settings, log: RawLog, source: str, file: File, known_on: date, overrides: Mapping[str, Any]
) -> list[ParsedFile]:
    """Parse `file` once for each dataset that it feeds; a file of any other source than `demand` once in all."""
    readers = list_dataset_readers(settings, log) if source == USER_DEMAND_SOURCE else []
    if not readers:
        options = get_source_options(settings, source, overrides)
        return [ParsedFile(source, file, parse_file(source, file, options, known_on), options)]

    def parse_for(reader: DatasetReader) -> ParsedFile:
        return parse_for_dataset(reader, file, reader.resolve_options(log, overrides), known_on)

    if requested := overrides.get("dataset") or settings.sources.get(source, {}).get("dataset"):
        return [parse_for(_find_reader(readers, requested))]
    if len(readers) == 1:
        return [parse_for(readers[0])]
    named = find_named_readers(readers, file.name)
    has_own_selectors = any(key in overrides for key in SELECTOR_KEYS)
    if len(named) > 1 and (has_own_selectors or not all(reader.selectors for reader in named)):
        raise _build_routing_error(file, readers, {})
    parsed, errors = {reader: parse_for(reader) for reader in named}, {}
    for reader in readers:
        if reader.selectors and reader not in named and not has_own_selectors and can_share_file(reader, named):
            try:
                parsed[reader] = parse_for(reader)
                require_sheet(file, reader)
            except TourcastError as error:
                parsed.pop(reader, None)
                errors[reader] = str(error)
    if not named:
        _validate_matches(file, readers, list(parsed), errors)
    return list(parsed.values())


def parse_for_dataset(reader: DatasetReader, file: File, options: ReadOptions, known_on: date) -> ParsedFile:
    result = parse_file(USER_DEMAND_SOURCE, file, options, known_on)
    _require_columns(file, result, options, reader.name)
    return ParsedFile(USER_DEMAND_SOURCE, file, result, options, reader.name, reader.dataset_options)


def find_named_readers(readers: Sequence[DatasetReader], file_name: str) -> list[DatasetReader]:
    names = [name for reader in readers for name in reader.datasets if name.casefold() in file_name.casefold()]
    # `nights_hotels.csv` is for `nights_hotels`, although it also names `nights`.
    longest = {name for name in names if not any(name != other and name in other for other in names)}
    return [reader for reader in readers if longest.intersection(reader.datasets)]


def can_share_file(reader: DatasetReader, owners: Sequence[DatasetReader]) -> bool:
    """Whether `reader` may also read a file of `owners`. Equal column headings alone are no evidence of that."""
    if not owners or any(map(reader.shares_file_with, owners)):
        return True
    return "where" in reader.selectors and not reader.receipts


def require_sheet(file: File, reader: DatasetReader) -> None:
    """Raise if `file` lacks the dataset's sheet. The parser would read the only sheet, whatever its name."""
    from tourcast_dagster.tabular.formats.loading import list_sheet_names

    sheet = reader.selectors.get("sheet")
    if sheet and sheet.casefold() not in (name.strip().casefold() for name in list_sheet_names(file)):
        raise TourcastError(f"{file.name} has no sheet '{sheet}'.")


def _require_columns(file: File, result: ParseResult, options: ReadOptions, dataset: str) -> None:
    from tourcast_dagster.tabular.layout.table import format_missing_column_note

    for key in ("value_column", "market_column", "date_column"):
        flag, column = f"--{key.replace('_', '-')}", getattr(options, key)
        if column and format_missing_column_note(flag, column) in result.notes:
            raise TourcastError(
                f"{file.name} has no column '{column}', which is the {key} of the dataset {dataset}. "
                f"Restore the column, name another with {flag}, or change [datasets.{dataset}.read]."
            )


def _find_reader(readers: Sequence[DatasetReader], name: str) -> DatasetReader:
    if reader := next((reader for reader in readers if name in (*reader.datasets, reader.variable)), None):
        return reader
    choices = [dataset for reader in readers for dataset in reader.datasets]
    raise TourcastError(f"--dataset: no dataset '{name}' reads your demand. {suggest_choice(name, choices)}")


def _validate_matches(
    file: File, readers: Sequence[DatasetReader], matches: Sequence[DatasetReader], errors: Mapping[DatasetReader, str]
) -> None:
    """Raise unless the options alone identify the file's datasets, and it has all that its predecessors had."""
    is_ambiguous = any(
        first.selectors == second.selectors and not can_share_file(first, [second])
        for first, second in combinations(matches, 2)
    )
    if is_ambiguous or not matches:
        raise _build_routing_error(file, readers, {} if matches else errors)
    for reader, error in errors.items():
        if any(map(reader.shares_file_with, matches)):
            raise TourcastError(
                f"For the dataset {reader.name}: {error} If the file is only for {matches[0].name}, "
                "put that in its name, or give --dataset."
            )


def _build_routing_error(
    file: File, readers: Sequence[DatasetReader], errors: Mapping[DatasetReader, str]
) -> TourcastError:
    names = ", ".join(name for reader in readers for name in reader.datasets)
    reasons = "".join(f"\n  It does not match [datasets.{r.name}.read]: {error}" for r, error in errors.items())
    return TourcastError(
        f"{file.name}: which dataset is it for? Put one of {names} in its name, or give --dataset.{reasons}"
    )
