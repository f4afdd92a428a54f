"""Parse a file of any source, and build the receipt under which it is stored."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from tourcast_dagster import registry
from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest.incomplete_periods import drop_incomplete_periods
from tourcast_dagster.ingest.read_options import USER_DEMAND_SOURCE
from tourcast_dagster.sources.download_options import DownloadOptions
from tourcast_dagster.sources.interface import ParseResult
from tourcast_dagster.store.raw import RawLog, Receipt, compute_checksum
from tourcast_dagster.store.workspace import get_today
from tourcast_dagster.tabular.options import ReadOptions

_MAX_LISTED_MARKETS = 50
_FORMERLY_DETECTED_ENCODINGS = ("cp1251", "cp950")


@dataclass(frozen=True, eq=False)
class ParsedFile:
    source: str
    file: File
    result: ParseResult
    options: Section
    # For the user's demand: the dataset that the file was read for, and its `read` table.
    dataset: str | None = None
    dataset_options: Mapping[str, Any] = field(default_factory=dict)


def read_file(path: Path) -> File:
    from tourcast_dagster.tabular.grid import MAX_FILE_BYTES

    if not path.exists() or path.is_dir():
        raise TourcastError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TourcastError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
    try:
        return File(path.name, path.read_bytes())
    except PermissionError:
        raise TourcastError(f"{path} cannot be read. Close it in other programs, or check its permissions.") from None


def parse_file(source: str, file: File, options: Section, known_on: date | None = None) -> ParseResult:
    parsed = registry.load_source(source).parse(file, options)
    if source != USER_DEMAND_SOURCE:
        return parsed
    return drop_incomplete_periods(parsed, file.name, known_on or get_today(), options)


def parse_snapshot(log: RawLog, receipt: Receipt) -> ParseResult:
    options = registry.load_source(receipt.source).options.model_validate(receipt.options)
    file = read_stored_file(log, receipt)
    try:
        parsed = _parse_as_received(file, receipt, options)
    except TourcastError as error:
        raise TourcastError(
            f"The stored file {receipt.name} (raw/{receipt.source}/{receipt.checksum}) can no longer be read. {error}\n"
            f'Run: tourcast withdraw {receipt.snapshot} --reason "...". Then add a corrected copy, with '
            f"--known-on {receipt.known_on} and the options that it needs."
        ) from None
    if receipt.source != USER_DEMAND_SOURCE:
        return parsed
    # Receipts without `last_day` were admitted by their `received_on`, and could hold future periods.
    known_on = receipt.known_on if receipt.last_day else receipt.received_on
    return drop_incomplete_periods(parsed, receipt.name, known_on, options, is_stored=True)


def _parse_as_received(file: File, receipt: Receipt, options: Section) -> ParseResult:
    """Parse a stored file. Earlier versions counted equal rows once and detected more code pages without an option."""
    parse = registry.load_source(receipt.source).parse
    if receipt.last_day or not isinstance(options, ReadOptions):
        return parse(file, options)
    duplicates = options.duplicates or ("first" if receipt.source == USER_DEMAND_SOURCE else None)
    for encoding in [options.encoding] if options.encoding else [None, *_FORMERLY_DETECTED_ENCODINGS]:
        with suppress(TourcastError):
            parsed = parse(file, options.model_copy(update={"encoding": encoding, "duplicates": duplicates}))
            if _matches_receipt(parsed.rows, receipt):
                return parsed
    return parse(file, options)


def _matches_receipt(rows: pl.DataFrame, receipt: Receipt) -> bool:
    if not receipt.markets:
        return _compute_values_checksum(rows.drop("layout", strict=False).sort(*OBSERVATIONS)) == receipt.values
    return (set(rows["market"]), set(rows["variable"])) == (set(receipt.markets), set(receipt.variables))


def _compute_values_checksum(rows: pl.DataFrame) -> str:
    return compute_checksum(rows.write_csv().encode())


def read_stored_file(log: RawLog, receipt: Receipt) -> File:
    return File(receipt.name, log.read_content(receipt), receipt.request)


def store_snapshot(log: RawLog, parsed: ParsedFile, known_on: date, via: str) -> tuple[Receipt, bool]:
    return log.record_receipt(build_receipt(parsed, known_on, via), parsed.file.content)


def build_receipt(parsed: ParsedFile, known_on: date, via: str) -> Receipt:
    # The order of a file's rows does not make it new.
    rows, file = parsed.result.rows.drop("layout", strict=False), parsed.file
    is_list = registry.SOURCES[parsed.source].holds == "list"
    # Download options do not affect parsing, and a URL may contain a password.
    read_options = {
        key: value
        for key, value in parsed.options.model_dump(mode="json", exclude_defaults=True).items()
        if key not in DownloadOptions.model_fields and "url" not in key
    }
    markets = [] if is_list else rows["market"].unique().sort().to_list()
    first_day = last_day = None
    if parsed.source == USER_DEMAND_SOURCE and len(rows):
        frequency, first_day, last = rows.select(pl.first("frequency"), pl.min("period"), last=pl.max("period")).row(0)
        last_day = Frequency(frequency).shift_period(last, 1) - timedelta(days=1)
    return Receipt(
        snapshot="",
        source=parsed.source,
        via=via,
        name=file.name,
        request=file.request,
        checksum=compute_checksum(file.content),
        values=_compute_values_checksum(rows if is_list else rows.sort(rows.columns)),
        variables=[] if is_list else rows["variable"].unique().sort().to_list(),
        markets=markets if len(markets) <= _MAX_LISTED_MARKETS else [],
        frequency=None if is_list else rows["frequency"].min(),  # type: ignore[arg-type]
        received_on=get_today(),
        known_on=known_on,
        options=read_options,
        dataset_options=parsed.dataset_options,
        first_day=first_day,
        last_day=last_day,
    )
