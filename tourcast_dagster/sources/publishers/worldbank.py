"""The World Bank's Global Economic Monitor: one workbook for each indicator, with a column for each country."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.countries import WORLD, find_country_code
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.download_options import DownloadOptions, Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers import euro
from tourcast_dagster.sources.publishers.parsing import build_observations, select_cells
from tourcast_dagster.tabular.formats.loading import list_sheet_names, read_grid
from tourcast_dagster.tabular.grid import Grid

_MAX_WORKBOOK_BYTES = 50_000_000
# The workbooks round values from this magnitude upward to three significant digits.
_ROUNDING_THRESHOLD = 1e8


@dataclass(frozen=True)
class _Indicator:
    variable: str
    # Matched against the letters of the file name. A workbook's content does not identify its indicator.
    name_pattern: str
    lag_days: int
    frequency: str = "month"


_INDICATORS = (
    _Indicator("cpi", "cpipricenominalnotseasadj", 61),
    _Indicator("exchange_rate", "exchangeratenewlcuperusd", 15),
    _Indicator("exchange_rate:official", "officialexchangeratelcuperusd", 15),
    _Indicator("gdp", "gdpatmarketpricesconstantusd?millions", 92, "quarter"),
    _Indicator("gdp:lcu", "gdpatmarketpricesconstantlcumillions", 92, "quarter"),
    _Indicator("production", "industrialproductionconstantusd?seasadj", 92),
)


class Options(DownloadOptions):
    url: Url = Field(
        "https://datacatalogfiles.worldbank.org/ddh-published/0037798/DR0092042/GemDataEXTR.zip",
        description="The zip archive of all workbooks.",
    )


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    from tourcast_dagster.sources.http import HttpClient

    with HttpClient(options) as client:
        response = client.fetch_url(options.url)
    workbooks = _extract_workbooks(File(response.url, response.content))
    for workbook in workbooks:
        yield File(workbook.name, workbook.content, f"{response.url}#{workbook.name}")
    matched = {_match_indicator(workbook.name) for workbook in workbooks}
    if missing := [item.variable for item in _INDICATORS if item not in matched and ":" not in item.variable]:
        raise TourcastError(f"{response.url} has no workbook for {', '.join(missing)}. It may have been renamed.")


def parse_file(file: File, options: Options) -> ParseResult:
    workbooks = _extract_workbooks(file) if file.name.lower().endswith(".zip") else [file]
    parts = [_parse_workbook(workbook) for workbook in workbooks]
    return ParseResult(pl.concat(part.rows for part in parts), tuple(note for part in parts for note in part.notes))


def _match_indicator(name: str) -> _Indicator | None:
    letters = re.sub("[^a-z]", "", name.lower())
    return next((item for item in _INDICATORS if re.search(item.name_pattern, letters)), None)


def _extract_workbooks(file: File) -> list[File]:
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            # macOS adds an AppleDouble file, prefixed `._`, for each file.
            entries = {entry.filename.rpartition("/")[2]: entry for entry in archive.infolist()}
            matched = {
                _match_indicator(name): (name, entry) for name, entry in sorted(entries.items()) if name[:2] != "._"
            }
            matched.pop(None, None)
            if any(entry.file_size > _MAX_WORKBOOK_BYTES for _, entry in matched.values()):
                raise TourcastError(f"{file.name} has a workbook over the limit of {_MAX_WORKBOOK_BYTES // 10**6} MB.")
            workbooks = [File(name, archive.read(entry)) for name, entry in matched.values()]
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise TourcastError(
            f"{file.name} is not a valid zip archive: it may be empty, truncated or a web page. Download it again."
        ) from None
    if not workbooks:
        raise TourcastError(f"{file.name} contains no Global Economic Monitor workbook. Use GemDataEXTR.zip.")
    return workbooks


def _parse_workbook(file: File) -> ParseResult:
    indicator, grid = _read_indicator_sheet(file)
    cells = _parse_cells(grid, indicator.frequency)
    notes = []
    if indicator.variable.startswith("exchange_rate"):
        cells = cells.filter(pl.col.period < pl.col.period.max())
        notes.append("The last month is omitted: it is the average of only part of a month.")
    if indicator.variable == "exchange_rate:official":
        cells = cells.filter(~pl.col.market.is_in(list(euro.MEMBERS)))
        notes.append("Euro members are omitted: this workbook quotes their former currencies.")
    if indicator.variable == "gdp:lcu":
        cells = cells.filter((pl.col.value.max() < _ROUNDING_THRESHOLD).over("market"))
        notes.append("Series that are rounded to three digits are omitted: the workbook in US$ has them in full.")
    rows = build_observations(
        file.name, cells, variable=indicator.variable, frequency=indicator.frequency, lag_days=indicator.lag_days
    )
    return ParseResult(rows, tuple(notes))


def _read_indicator_sheet(file: File) -> tuple[_Indicator, Grid]:
    indicator = _match_indicator(file.name)
    sheet = f"{indicator.frequency}ly" if indicator else None
    if indicator and sheet in list_sheet_names(file):
        return indicator, read_grid(file, sheet)
    read_grid(file)  # An empty or damaged file, or a web page, raises a more specific error.
    if indicator:
        raise TourcastError(f"{file.name} lacks the World Bank's sheet '{sheet}'. Download it again.")
    raise TourcastError(
        f"{file.name} is not named as a Global Economic Monitor workbook that tourcast reads, and only the name "
        "identifies the indicator. Use the original names: 'CPI Price, nominal, not seas. adj.', 'Exchange rate, new "
        "LCU per USD...', 'GDP at market prices, constant 2010 US$...', 'Industrial Production, constant 2010 US$, "
        "seas. adj.'. Percentage changes cannot replace levels."
    )


def _parse_cells(grid: Grid, frequency: str) -> pl.DataFrame:
    codes = [WORLD if (name or "").startswith("World") else find_country_code(name or "") for name in grid.get_row(0)]
    markets = {column: code for column, code in enumerate(codes) if code and column}
    if not markets:
        raise TourcastError(f"{grid.title} has no countries in its first row. Download it again; add it unmodified.")
    rows = [row for row, label in enumerate(grid.get_column(0)) if label and row]
    date_cells, cells = select_cells(grid, rows, [0]), select_cells(grid, rows, markets)
    dates = date_cells.to_frame(period=date_cells.parse_periods(frequency)).drop("column")
    table = cells.to_frame(value=cells.parse_numbers()).join(dates, on="row")
    return table.with_columns(market=pl.col.column.replace_strict(markets, return_dtype=pl.String))


SOURCE = Source(parse_file, Options, download_files)
