"""Parsers for the user's demand and drivers, from a file or a frame in any common layout."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS, VERSION_COLUMNS, Kind
from tourcast_dagster.sources.interface import ParseResult, Source
from tourcast_dagster.tabular import keywords
from tourcast_dagster.tabular.formats.loading import convert_frame_to_grid, read_selected_grids
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.detection import NoTableError, find_tables
from tourcast_dagster.tabular.layout.table import Table
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.series.assembly import CellLocator, assemble_series, unify_spellings
from tourcast_dagster.tabular.series.layouts import build_layouts
from tourcast_dagster.tabular.series.names import NamedTable, name_demand_series, name_driver_series
from tourcast_dagster.tabular.series.records import read_records
from tourcast_dagster.tabular.series.row_counts import append_count_column, name_counted_series, sum_row_counts
from tourcast_dagster.tabular.series.selection import filter_tables, rename_markets
from tourcast_dagster.tabular.series.spellings import merge_spellings
from tourcast_dagster.tabular.series.versions import find_versioned_tables, read_versions
from tourcast_dagster.tabular.values.date_formats import YEAR

_GENERIC_SHEET_PATTERN = r"(?i)(sheet|tabelle|feuil|hoja|foglio|blad) ?\d+|.*(\(\d+\)|copy|backup|old).*"


@dataclass(frozen=True, eq=False)
class _ParsedTable:
    named: NamedTable
    records: pl.DataFrame

    @property
    def table(self) -> Table:
        return self.named.table


def read_demand_frame(frame: pl.DataFrame, options: ReadOptions) -> ParseResult:
    return _parse_demand([_convert_frame(frame, "the demand frame")], options)


def read_drivers_frame(frame: pl.DataFrame, options: ReadOptions) -> ParseResult:
    return _parse_drivers([_convert_frame(frame, "the drivers frame")], options)


def _convert_frame(frame: pl.DataFrame, name: str) -> Grid:
    if frame.is_empty():
        raise TourcastError(f"{name} has no rows.")
    return convert_frame_to_grid(name, frame)


def _parse_demand(grids: Iterable[Grid], options: ReadOptions) -> ParseResult:
    parsed_tables, notes = _read_tables(grids, options, name_demand_series)
    titles = _select_titles(parsed_tables, lambda parsed: parsed.named.market is None)
    records = _concat_records(
        parsed.records.with_columns(
            pl.col("market").fill_null(title or options.market or parsed.named.heading or "Demand"), driver=pl.lit("")
        )
        for parsed, title in zip(parsed_tables, titles, strict=True)
    )
    locator = CellLocator([parsed.table.grid for parsed in parsed_tables])
    _validate_demand(records, locator)
    records = records.with_columns(
        market=unify_spellings(rename_markets(records["market"], options.rename, notes), notes)
    )
    if options.count_rows:
        records = sum_row_counts(records, locator.grids[0].name)
    records = assemble_series(merge_spellings(records, notes), locator, options, notes, one_frequency=True)
    layouts = build_layouts(records, [parsed.named for parsed in parsed_tables])
    totals = [name for name in layouts if keywords.is_grand_total(name)]
    is_total = pl.col("market").is_in(totals if len(totals) < len(layouts) else [])
    records = records.with_columns(
        variable=pl.lit(options.dataset or "demand"),
        kind=pl.when(is_total).then(pl.lit(Kind.TOTAL.value)).otherwise(pl.lit(Kind.MARKET.value)),
        layout=pl.col("market").replace_strict({name: layout.to_json() for name, layout in layouts.items()}),
    )
    # A SUM formula over empty cells gives a total of zero for future periods.
    last = records.filter((pl.col("kind") == str(Kind.MARKET)) | (pl.col("value") > 0))["period"].max()
    return _build_result(records.filter(pl.col("period") <= last), options, notes)


def _validate_demand(records: pl.DataFrame, locator: CellLocator) -> None:
    if len(negative := records.filter(pl.col("value") < 0)):
        record = negative.row(0, named=True)
        raise TourcastError(
            f"{locator.format_location(record)}: demand cannot be negative, but the cell contains "
            f"{locator.get_text(record)}. Correct it, or leave it empty if the value is missing."
        )
    # Month headers may be full dates that Excel displays as `Jan`. The years would then be parsed as markets.
    names = records["market"].unique()
    years = names.filter(names.str.contains(f"^{YEAR}$")).cast(int).sort()
    if len(years) > max(1, len(names) - 2) and years.diff().max() == 1 and records["day"].dt.year().n_unique() == 1:
        record = records.row(0, named=True)
        raise TourcastError(
            f"{locator.format_location(record, 'date_index')}: this is a date in {record['day'].year}, "
            f"but the table also has the years {years[0]} to {years[-1]}. Type the months as text: Jan, Feb, Mar."
        )


def _parse_drivers(grids: Iterable[Grid], options: ReadOptions) -> ParseResult:
    if options.count_rows:
        raise TourcastError("--count-rows applies only to demand. Give each driver's values in a column.")
    parsed_tables, notes = _read_tables(grids, options, name_driver_series)
    titles = _select_titles(parsed_tables, lambda parsed: parsed.named.driver is None or parsed.named.market is None)

    def fill_names(parsed: _ParsedTable, title: str | None) -> pl.DataFrame:
        named = parsed.named
        # The title fills in the name that the table lacks; the driver takes precedence over the market.
        title_market = title if named.driver is not None else None
        market = pl.col("market").fill_null("" if named.market is not None else title_market or options.market or "")
        driver = title or options.dataset or _derive_driver_name(parsed.table.grid)
        return parsed.records.with_columns(market, pl.col("driver").fill_null(driver))

    records = _concat_records(map(fill_names, parsed_tables, titles))
    global_names = [name for name in records["market"].unique() if keywords.is_all_markets(name)]
    markets = unify_spellings(rename_markets(records["market"], options.rename, notes).replace(global_names, ""), notes)
    # Search queries that differ only in case are separate columns with distinct values.
    merge_notes: list[str] = []
    drivers = unify_spellings(records["driver"], merge_notes)
    keys = records.select("day", VERSION_COLUMNS, market=markets, driver=drivers)
    if merge_notes and keys.n_unique() < keys.with_columns(records["driver"]).n_unique():
        drivers, merge_notes = records["driver"], []
    records = records.with_columns(market=markets, driver=drivers)
    notes += merge_notes
    locator = CellLocator([parsed.table.grid for parsed in parsed_tables])
    records = assemble_series(records, locator, options, notes, one_frequency=False)
    return _build_result(records.with_columns(variable="driver", kind=pl.lit(str(Kind.MARKET))), options, notes)


def _derive_driver_name(grid: Grid) -> str:
    """Return the file's stem without digits, so that next month's file extends the same driver."""
    return " ".join(re.findall(r"[^\W\d_]+", PurePath(grid.name).stem)) or "driver"


def _build_result(records: pl.DataFrame, options: ReadOptions, notes: list[str]) -> ParseResult:
    rows = (
        records.with_columns(lag_days=options.lag_days)
        .select(*OBSERVATIONS, "^layout$", VERSION_COLUMNS)
        .cast(OBSERVATIONS)
    )
    return ParseResult(rows.sort("market", "variable", "period"), tuple(dict.fromkeys(notes)))


def _concat_records(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat((part.with_columns(grid=index) for index, part in enumerate(parts)), how="diagonal")


def _read_tables(
    grids: Iterable[Grid], options: ReadOptions, name_series: Callable[[Table, ReadOptions], NamedTable]
) -> tuple[list[_ParsedTable], list[str]]:
    """Return every table in `grids`, and parsing notes. A sheet without a table, such as a notes page, is skipped."""
    sheets, skipped, is_demand = [], [], name_series is name_demand_series
    for grid in grids:
        try:
            counted = append_count_column(grid) if options.count_rows else grid
            sheets.append(
                find_tables(counted, options.date_column) if is_demand else find_versioned_tables(grid, options)
            )
        except NoTableError as error:
            skipped.append((grid, error))
        except TourcastError as error:
            raise TourcastError(f"{error} To read another sheet, give --sheet." if sheets else str(error)) from None
    if not sheets:
        raise max(skipped, key=lambda item: item[0].text.count())[1]
    if is_demand:
        sheets = [tables for tables in sheets if not keywords.is_derived(tables[0].grid.sheet)] or sheets
    # A cover sheet may contain a date next to a number.
    sheets = [tables for tables in sheets if len(tables[0].rows) * len(tables[0].columns) > 1] or sheets
    if len(sheets) > 1:
        _require_same_layout([tables[0] for tables in sheets], options.sheet)
    tables = [table for tables in sheets for table in tables]
    # A caption that the first table has too, such as `Unit: persons, growth in %`, does not mark a table of changes.
    if is_demand and not keywords.is_derived(tables[0].caption):
        tables = [table for table in tables if not keywords.is_derived(table.caption)]
    tables = filter_tables(tables, options.where)
    named_tables = ((name_counted_series if options.count_rows else name_series)(table, options) for table in tables)
    parsed_tables = [
        _ParsedTable(named, read_records(named, options, is_demand).with_columns(read_versions(named.table, options)))
        for named in named_tables
    ]
    notes = [note for parsed in parsed_tables for note in parsed.table.notes]
    grid = tables[0].grid
    if grid.sheet is not None:
        notes.insert(0, f"Sheets read: {keywords.format_names(table.grid.sheet for table in tables)}.")
    if skipped:
        names = keywords.format_names(grid.sheet for grid, _ in skipped)
        notes.insert(1, f"Sheets without a table of periods: {names}.")
    return parsed_tables, notes + grid.notes


def _require_same_layout(tables: list[Table], sheet: str | None) -> None:
    """Raise unless the sheets are partitions of one table, by year or by market."""

    def get_layout_key(table: Table) -> object:
        if table.metadata:
            return tuple(row.heading for row in table.metadata)
        headings = (
            [] if table.has_period_columns or not table.headings else table.select_labels(table.headings[0]).to_list()
        )
        return table.has_period_columns, frozenset(keywords.compute_name_key(heading or "") for heading in headings)

    names = [table.grid.sheet or "" for table in tables]
    measures = [name for name in names if keywords.has_keyword(name, keywords.VALUE) or keywords.is_derived(name)]
    is_by_year = all(re.search(r"\d{4}", name) for name in names)
    if len(set(map(get_layout_key, tables))) > 1 or (measures and not is_by_year) or sheet is not None:
        unknown = "" if sheet is None else f" There is no sheet '{sheet}'. {suggest_choice(sheet, names)}"
        raise TourcastError(
            f"{tables[0].grid.name} has tables on several sheets: {keywords.format_names(names)}. "
            f'Choose one, as with --sheet "{names[0]}".{unknown}'
        )


def _select_titles(parsed_tables: list[_ParsedTable], lacks_name: Callable[[_ParsedTable], bool]) -> list[str | None]:
    """Return each table's caption or sheet name if its series would otherwise collide with another's, else None."""
    if len(parsed_tables) == 1:
        return [None]
    keys = _concat_records(
        parsed.records.drop_nulls("value")
        .select("market", "driver", "day", VERSION_COLUMNS, heading=pl.lit(parsed.named.heading, pl.String))
        .unique()
        for parsed in parsed_tables
    ).drop("grid")
    if keys.n_unique() == len(keys):
        return [None] * len(parsed_tables)
    sheets = [parsed.table.grid.sheet for parsed in parsed_tables]
    by_sheet = len(set(sheets)) == len(sheets)
    is_copy = any(re.fullmatch(_GENERIC_SHEET_PATTERN, sheet or "") for sheet in sheets)
    if by_sheet and (is_copy or not all(map(lacks_name, parsed_tables))):
        values = pl.concat(
            parsed.records.drop_nulls("value").select("market", "driver", "day", "value") for parsed in parsed_tables
        )
        if values.n_unique() > values.drop("value").n_unique():
            raise TourcastError(
                f"{parsed_tables[0].table.grid.name} has different values for the same periods on several sheets: "
                f'{keywords.format_names(sheets)}. Choose one, as with --sheet "{sheets[0]}".'
            )
        return [None] * len(parsed_tables)
    titles = sheets if by_sheet else [parsed.table.caption for parsed in parsed_tables]
    return [title if lacks_name(parsed) else None for title, parsed in zip(titles, parsed_tables, strict=True)]


def _build_source(parse_grids: Callable[[Iterable[Grid], ReadOptions], ParseResult]) -> Source:
    def parse_file(file: File, options: ReadOptions) -> ParseResult:
        return parse_grids(read_selected_grids(file, options), options)

    return Source(parse_file, ReadOptions)


DEMAND = _build_source(_parse_demand)
DRIVERS = _build_source(_parse_drivers)
