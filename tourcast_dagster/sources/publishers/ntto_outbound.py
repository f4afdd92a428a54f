"""NTTO's workbook of US citizens' air departures by world region, from CBP's APIS records."""

import re
from collections.abc import Iterator
from datetime import date

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.sources.download_options import Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers.ntto import WorkbookOptions, fetch_workbook
from tourcast_dagster.sources.publishers.parsing import (
    build_observations,
    find_header,
    read_complete_grid,
    select_cells,
)
from tourcast_dagster.tabular.formats.loading import is_workbook, list_sheet_names, read_grids
from tourcast_dagster.tabular.grid import Grid

REGIONS = ("Europe", "Caribbean", "Asia", "South America", "Central America", "Oceania", "Middle East", "Africa")
_TOTAL = "Total Overseas"
# APIS replaced paper forms in mid-2010, and the oldest sheets differ in layout and units.
_FIRST_YEAR = 2011
_LAG_DAYS = 63


class Options(WorkbookOptions):
    page_url: Url = Field(
        "https://www.trade.gov/us-international-air-travel-statistics-i-92-data",
        description="The page with the workbook link.",
    )
    url: Url = Field(
        "https://www.trade.gov/sites/default/files/2024-02/US-Outbound-to-World-Regions.xlsx",
        description="The workbook, if the page has no link to it. Once you set this, the page is not requested.",
    )


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    yield fetch_workbook(options, ("US-Outbound-to-World-Regions",))


def parse_file(file: File, options: Options) -> ParseResult:
    table = _parse_workbook(file) if is_workbook(file) else _parse_long_table(read_complete_grid(file))
    kind = pl.when(pl.col.market == _TOTAL).then(pl.lit(Kind.TOTAL.value)).otherwise(pl.lit(Kind.MARKET.value))
    rows = build_observations(file.name, table, variable="departures", frequency="month", lag_days=_LAG_DAYS, kind=kind)
    return ParseResult(rows)


def _parse_workbook(file: File) -> pl.DataFrame:
    sheet_by_year: dict[int, str] = {}
    # In this order a year's revised sheet, `2020rev`, overrides the original.
    for sheet in sorted(list_sheet_names(file), key=str.strip):
        if (match := re.fullmatch(r"(20[0-9]{2}) ?(rev)?", sheet.strip(), re.I)) and int(match[1]) >= _FIRST_YEAR:
            sheet_by_year[int(match[1])] = sheet
    if not sheet_by_year:
        raise _build_wrong_file_error(file.name)
    grids = read_grids(file, list(sheet_by_year.values()))
    cells = pl.concat(_parse_year_sheet(grid, year) for year, grid in zip(sheet_by_year, grids, strict=True))
    # The total is a formula: where the regions are not yet published, it shows 0.
    is_published = pl.col.value.filter(pl.col.market != _TOTAL).is_not_null()
    value = pl.when((pl.col.market != _TOTAL) | is_published.all().over("period")).then(pl.col.value)
    return cells.filter(is_published.any().over("period")).with_columns(value=value)


def _parse_year_sheet(grid: Grid, year: int) -> pl.DataFrame:
    labels = [re.sub(r"\s*\(\w+\)", "", label or "") for label in grid.get_column(0)]
    header_rows = [row for row, label in enumerate(labels) if label == "Regions"]
    # The blocks below the first repeat the year before.
    start, end = [*header_rows, grid.height, grid.height][:2]
    months = [(cell or "")[:3].lower() for cell in grid.get_row(start)[1:13]] if header_rows else []
    rows = {labels[row]: row for row in reversed(range(start, end)) if labels[row] in (*REGIONS, _TOTAL)}
    if months[::11] != ["jan", "dec"] or len(rows) <= len(REGIONS):
        raise TourcastError(
            f"{grid.title} has no 'Regions' table with January to December, the eight regions and '{_TOTAL}'. "
            "Download NTTO's 'US-Outbound-to-World-Regions.xlsx' again, and add it unmodified."
        )
    cells = select_cells(grid, rows.values(), range(1, 13))
    return cells.to_frame().select(
        market=pl.col.row.replace_strict({row: name for name, row in rows.items()}),
        period=pl.col.column.replace_strict({month: date(year, month, 1) for month in range(1, 13)}),
        value=cells.parse_numbers().round(),
    )


def _parse_long_table(grid: Grid) -> pl.DataFrame:
    if not (header := find_header(grid, "DATE", "REGION", "PASSENGERS")):
        raise _build_wrong_file_error(grid.name)
    table = header.read_records()
    periods = header.get_cells("DATE", table).parse_periods("month")
    is_unknown = ~table["REGION"].is_in([*REGIONS, _TOTAL]).fill_null(False)
    header.get_cells("REGION", table).reject_invalid(is_unknown, "is none of NTTO's eight regions")
    values = header.get_cells("PASSENGERS", table).parse_numbers(is_count=True)
    return pl.DataFrame({"market": table["REGION"], "period": periods, "value": values})


def _build_wrong_file_error(name: str) -> TourcastError:
    return TourcastError(
        f"{name} is neither NTTO's 'US-Outbound-to-World-Regions.xlsx', which has a sheet for each year, nor a table "
        "with the columns Date, Region and Passengers. Add a table of your own as `demand`."
    )


SOURCE = Source(parse_file, Options, download_files)
