"""The IMF's World Economic Outlook: yearly real GDP growth and inflation in percent, dated by edition."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.countries import WORLD, find_country_code
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS, Kind
from tourcast_dagster.sources.download_options import DownloadOptions, Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers.eurostat_jobs import decompress_file
from tourcast_dagster.sources.publishers.imf import IMF_COUNTRY_CODES
from tourcast_dagster.sources.publishers.parsing import Header, find_header, select_cells
from tourcast_dagster.sources.publishers.sdmx import read_coded_records, read_sdmx_grid
from tourcast_dagster.tabular.formats.loading import list_sheet_names, read_grids
from tourcast_dagster.tabular.values.date_formats import FIRST_YEAR, LAST_YEAR

if TYPE_CHECKING:
    from tourcast_dagster.sources.http import HttpClient

_WORLD_CODE = "G001"
_INDICATORS = {"NGDP_RPCH": "gdp_growth", "PCPIPCH": "inflation"}
_SHEETS = {"ngdp_rpch": "gdp_growth", "pcpi_pch": "inflation"}
_LONG_COLUMNS = ("RELEASE", "ISO3", "VARIABLE", "YEAR", "VALUE")
# From the end of a year's first quarter to the next spring edition. It applies only to a file without a date.
_LAG_DAYS = 395
# Until this year, the spring edition could appear in May.
_LAST_MAY_EDITION = 2001


class Options(DownloadOptions):
    url: Url = Field("https://api.imf.org/external/sdmx", description="The service's base URL, without the version.")


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    from tourcast_dagster.sources.http import HttpClient

    codes = sorted({_WORLD_CODE, *(IMF_COUNTRY_CODES.get(code, code) for code in request.countries if code != WORLD)})
    base_url, key = options.url.rstrip("/"), f"{'+'.join(codes)}.{'+'.join(_INDICATORS)}.A"
    with HttpClient(options) as client:
        response = client.send_request(
            "GET",
            f"{base_url}/2.1/data/IMF.RES,WEO/{key}?detail=dataonly",
            headers={"Accept": "application/vnd.sdmx.data+csv;version=2.0.0"},
        )
        if response.status != 200:
            raise response.build_error("the World Economic Outlook")
        client.delay_next_request()
        # The date is requested last, so that an edition released between the requests is not dated too early.
        try:
            published_on = _fetch_publication_date(client, base_url)
        except TourcastError as error:
            yield File("weo.csv", response.content, response.url)
            raise TourcastError(f"{error} The edition is dated by the day of its download.") from None
        # The data response has no date, so the file name stores it.
        yield File(f"weo_{published_on}.csv", response.content, response.url)


def _fetch_publication_date(client: "HttpClient", base_url: str) -> date:
    url = f"{base_url}/3.0/data/dataflow/IMF.RES/WEO/+/*.NGDP_RPCH.A?attributes=dataset&lastNObservations=1"
    response = client.send_request("GET", url, headers={"Accept": "text/csv"})
    if response.status != 200:
        raise response.build_error("the edition's PUBLICATION_DATE")
    header = find_header(read_sdmx_grid(File("The IMF's response", response.content)), "PUBLICATION_DATE")
    if not (published_on := header and _read_publication_date(header)):
        raise TourcastError("The IMF's response has no PUBLICATION_DATE.")
    return published_on


def _read_publication_date(header: Header) -> date | None:
    if "PUBLICATION_DATE" not in header.column_names:
        return None
    table = header.read_records().drop_nulls("PUBLICATION_DATE").unique("PUBLICATION_DATE")
    cells = header.get_cells("PUBLICATION_DATE", table)
    days = cells.text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    return max(cells.parse_dates() if days.has_nulls() else days, default=None)


def parse_file(file: File, options: Options) -> ParseResult:
    file = replace(file, content=decompress_file(file))
    if sheets := [name for name in list_sheet_names(file) if name.casefold() in _SHEETS]:
        headers = (find_header(grid, "ISOALPHA_3CODE", "YEAR") for grid in read_grids(file, sheets))
        parts = [_read_historical_sheet(header) for header in headers if header]
    elif header := find_header(grid := read_sdmx_grid(file), *_LONG_COLUMNS):
        parts = [_read_long_table(header)]
    else:
        header = find_header(grid, "TIME_PERIOD", "OBS_VALUE")
        parts = [_read_sdmx_table(header, file.name)] if header else []
    if not parts:
        raise TourcastError(
            f"{file.name} is not World Economic Outlook data. Add WEOhistorical.xlsx, a response of the IMF's API, or "
            f"a table with the columns {', '.join(_LONG_COLUMNS).lower()}."
        )
    rows = _build_quarterly_rows(file.name, pl.concat(parts))
    editions = rows["known_on"].drop_nulls().unique().sort()
    note = f"Editions: {len(editions)}, the latest dated {editions[-1]}." if len(editions) else "The file is undated."
    return ParseResult(rows, (note,))


def _read_sdmx_table(header: Header, file_name: str) -> pl.DataFrame:
    table = read_coded_records(header)
    if not {"COUNTRY", "INDICATOR"} <= set(table.columns):
        table = table.clear().with_columns(COUNTRY=pl.lit(""), INDICATOR=pl.lit(""))
    table = table.filter(pl.col.INDICATOR.is_in(list(_INDICATORS)))
    published_on = _read_publication_date(header)
    if not published_on and (match := re.fullmatch(r"weo_(\d{4}-\d\d-\d\d)\.csv", file_name)):
        published_on = pl.Series([match[1]]).str.to_date("%Y-%m-%d", strict=False)[0]
    return table.select(
        market="COUNTRY",
        variable=pl.col.INDICATOR.replace(_INDICATORS),
        year=_parse_years(header, "TIME_PERIOD", table),
        value=header.get_cells("OBS_VALUE", table).parse_numbers(),
        known_on=pl.lit(published_on, pl.Date),
    )


def _read_long_table(header: Header) -> pl.DataFrame:
    table = header.read_records().filter(pl.col.VARIABLE.is_in(list(_SHEETS.values())))
    releases = header.get_cells("RELEASE", table).parse_periods("month")
    return table.select(
        market="ISO3",
        variable="VARIABLE",
        year=_parse_years(header, "YEAR", table),
        value=header.get_cells("VALUE", table).parse_numbers(),
        known_on=_compute_edition_dates(releases.dt.year(), releases.dt.month()),
    )


def _read_historical_sheet(header: Header) -> pl.DataFrame:
    """The sheet has a row for each country and year, and a column for each edition, such as `S2019ngdp_rpch`."""
    table, grid, names = header.read_records(), header.grid, pl.Series(header.column_names)
    cells = select_cells(grid, table["row"], names.str.contains(r"^[SF][0-9]{4}").arg_true())
    editions = names.gather(cells.indices // grid.height)
    months = editions.str.head(1).replace_strict({"S": 4, "F": 10}, return_dtype=pl.Int8)
    values = cells.to_frame(value=cells.parse_numbers()).with_columns(
        known_on=_compute_edition_dates(editions.str.slice(1, 4).cast(pl.Int32), months)
    )
    labels = table.select("row", market="ISOALPHA_3CODE", year=_parse_years(header, "YEAR", table))
    variable = pl.lit(_SHEETS[str(grid.sheet).casefold()]).alias("variable")
    return values.drop_nulls("value").join(labels, on="row").select("market", variable, "year", "value", "known_on")


def _compute_edition_dates(years: pl.Series, months: pl.Series) -> pl.Expr:
    """The historical files give no day of publication, so an edition counts from the end of its month."""
    is_may_edition = (months == 4) & (years <= _LAST_MAY_EDITION)
    return pl.date(pl.lit(years), pl.lit(months + is_may_edition.cast(pl.Int8)), 1).dt.month_end()


def _parse_years(header: Header, column: str, table: pl.DataFrame) -> pl.Series:
    cells = header.get_cells(column, table)
    years = cells.text.str.strip_suffix(".0").cast(pl.Int32, strict=False)
    cells.reject_invalid(~years.is_between(FIRST_YEAR, LAST_YEAR, "left").fill_null(False), "is not a year")
    return years


def _build_quarterly_rows(file_name: str, yearly: pl.DataFrame) -> pl.DataFrame:
    """Repeat each year's percent in its four quarters, since no series has a yearly frequency."""
    codes = {name: find_country_code(name) for name in yearly["market"].drop_nulls().unique()} | {_WORLD_CODE: WORLD}
    yearly = yearly.with_columns(pl.col.market.replace_strict(codes, return_dtype=pl.String))
    yearly = yearly.drop_nulls(["market", "value"]).unique()
    if yearly.is_empty():
        raise TourcastError(
            f"{file_name} has no country's NGDP_RPCH or PCPIPCH. Check the codes and download it again."
        )
    if len(duplicates := yearly.filter(pl.struct(pl.exclude("value")).is_duplicated())):
        market, variable, year = duplicates.row(0)[:3]
        raise TourcastError(f"{file_name} has different values for {market} {variable} in {year}. Download it again.")
    rows = yearly.join(pl.DataFrame({"month": [1, 4, 7, 10]}), how="cross").with_columns(
        period=pl.date("year", "month", 1),
        frequency=pl.lit("quarter"),
        kind=pl.lit(Kind.MARKET.value),
        lag_days=_LAG_DAYS,
        flag=None,
    )
    return rows.select(*OBSERVATIONS, "known_on").cast(OBSERVATIONS).sort("market", "variable", "known_on", "period")


SOURCE = Source(parse_file, Options, download_files)
