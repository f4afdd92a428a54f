"""The OECD's SDMX service: quarterly real GDP, consumer prices and industrial production."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.countries import WORLD
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.download_options import DownloadOptions, Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers import euro, sdmx
from tourcast_dagster.sources.publishers.parsing import find_header
from tourcast_dagster.sources.publishers.sdmx import DriverSpec
from tourcast_dagster.tabular.formats.loading import convert_frame_to_grid
from tourcast_dagster.tabular.grid import Grid

_REAL_GDP = {"FREQ": "Q", "ADJUSTMENT": "Y", "SECTOR": "S1", "TRANSACTION": "B1GQ", "PRICE_BASE": "LR"}
_INDEX = {"FREQ": "M", "UNIT_MEASURE": "IX"}
_ALL_ITEMS = {"METHODOLOGY": "N", "MEASURE": "CPI", "EXPENDITURE": "_T", "ADJUSTMENT": "N"}
_GDP = DriverSpec("gdp", "quarter", 92, {**_REAL_GDP, "UNIT_MEASURE": "IX", "TRANSFORMATION": "N"})
_CPI = DriverSpec("cpi", "month", 31, {**_INDEX, **_ALL_ITEMS, "TRANSFORMATION": "_Z"})
_DRIVERS = (
    _GDP,
    DriverSpec("gdp:ppp", "quarter", 92, {**_REAL_GDP, "UNIT_MEASURE": "USD_PPP", "TRANSFORMATION": "LA"}),
    DriverSpec("production", "month", 61, {**_INDEX, "MEASURE": "PRVM", "ACTIVITY": "BTE", "ADJUSTMENT": "Y"}),
    DriverSpec("exchange_rate", "month", 31, {"FREQ": "M", "MEASURE": "CC", "UNIT_MEASURE": "XDC_USD"}),
)
_EURO_AREA = "EA20"
_CPI_KEY = "{areas}.M.N.CPI.IX._T.N._Z"


class Options(DownloadOptions):
    url: Url = Field("https://sdmx.oecd.org/public/rest/data", description="The base URL of the data service.")
    first_year: int = Field(1995, ge=1900, le=2100, description="The first year to request.")
    gdp: str = Field(
        "OECD.SDD.NAD,DSD_NAMAIN1@DF_QNA_EXPENDITURE_INDICES,1.1/Q.Y.{areas}.S1.S1.B1GQ._Z._Z._Z.IX.LR.N.T0102",
        description="The flow and key of the real GDP index. `{areas}` stands for the countries. Empty skips it.",
    )
    gdp_ppp: str = Field(
        "OECD.SDD.NAD,DSD_NAMAIN1@DF_QNA,1.1/Q..{areas}.S1..B1GQ._Z...USD_PPP.LR.LA.T0102",
        description="The same for real GDP in PPP dollars.",
    )
    cpi: str = Field(
        f"OECD.SDD.TPS,DSD_PRICES_COICOP2018@DF_PRICES_C2018_ALL,1.0/{_CPI_KEY}",
        description="The same for consumer prices by COICOP 2018.",
    )
    cpi_coicop1999: str = Field(
        f"OECD.SDD.TPS,DSD_PRICES@DF_PRICES_ALL,1.0/{_CPI_KEY}",
        description="The same for consumer prices by COICOP 1999.",
    )
    production: str = Field(
        "OECD.SDD.STES,DSD_STES@DF_INDSERV,4.3/{areas}.M.PRVM.IX.BTE.Y._Z._Z.N",
        description="The same for industrial production.",
    )


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    """Request each flow at most once a day: the OECD blocks an IP address after 60 requests in an hour."""
    from tourcast_dagster.sources.http import HttpClient

    urls = _build_urls(request, options)
    errors, empty_flow_count = [], 0
    with HttpClient(options, retry_on_429=False) as client:
        for name, url in urls.items():
            cached = request.cached_responses.get(client.get_display_url(url))
            if cached and cached.received_on >= request.today:
                continue
            response = client.send_request("GET", url)
            if response.status == 200:
                yield File(f"oecd_{name}.csv", response.content, response.url)
            elif response.status == 429:
                raise response.build_error(name)
            elif response.status == 404 and re.search(b"No(Results|Records)Found", response.content):
                empty_flow_count += 1  # Not an error: each flow covers only some countries.
            else:
                errors.append(str(response.build_error(name)))
            client.delay_next_request()
    if urls and empty_flow_count == len(urls):
        errors.append(f"The OECD has no data for {', '.join(request.countries)}. Remove `oecd` from `drivers`.")
    if errors:
        raise TourcastError("\n".join(errors))


def _build_urls(request: DownloadRequest, options: Options) -> dict[str, str]:
    areas = "+".join(sorted(set(request.countries) - {WORLD}))
    urls = {}
    for name in "gdp", "gdp_ppp", "cpi", "cpi_coicop1999", "production":
        if areas and (query := getattr(options, name).replace("{areas}", areas)):
            start = f"{options.first_year}-{'Q1' if name.startswith('gdp') else '01'}"
            urls[name] = f"{options.url.rstrip('/')}/{query}?startPeriod={start}&format=csvfile"
    return urls


def parse_file(file: File, options: Options) -> ParseResult:
    grid = _convert_legacy_layout(sdmx.read_sdmx_grid(file))
    if not (header := find_header(grid, "TIME_PERIOD", "OBS_VALUE")):
        raise TourcastError(
            f"{file.name} is not OECD data: it has no columns TIME_PERIOD and OBS_VALUE. "
            "In the OECD Data Explorer, download the filtered data as CSV."
        )
    table = sdmx.read_coded_records(header)
    is_2018 = any("COICOP2018" in flow for flow in sdmx.list_dataflows(table))
    cpi = _CPI if is_2018 else replace(_CPI, variable="cpi:coicop1999")
    if {"MEASURE", "REF_AREA"} <= set(table.columns):
        # Whether a member's early rates are in euros is not documented, so members get the area's.
        table = table.filter(pl.col.MEASURE.ne_missing("CC") | ~pl.col.REF_AREA.is_in(list(euro.MEMBERS)))
    return ParseResult(sdmx.extract_drivers(header, table, (cpi, *_DRIVERS), "REF_AREA", _EURO_AREA))


def _convert_legacy_layout(grid: Grid) -> Grid:
    """Convert quarterly GDP from the OECD's former site (DP_LIVE) to SDMX-CSV, preserving row indices."""
    header = find_header(grid, "LOCATION", "INDICATOR", "SUBJECT", "MEASURE", "FREQUENCY", "TIME", "VALUE")
    if not header or header.row != 0:
        return grid
    names = header.column_names
    legacy = pl.DataFrame({name: grid.get_column(column) for column, name in enumerate(names) if name}).slice(1)
    is_index = (pl.col.INDICATOR == "QGDP") & (pl.col.SUBJECT == "VOLIDX") & (pl.col.MEASURE == "IDX")
    codes = {name: pl.lit(code) for name, code in _GDP.codes.items()}
    codes |= {"FREQ": pl.col.FREQUENCY, "UNIT_MEASURE": pl.when(is_index).then(pl.lit("IX")).otherwise("MEASURE")}
    renames = {"TIME": "TIME_PERIOD", "VALUE": "OBS_VALUE", "LOCATION": "REF_AREA"}
    return convert_frame_to_grid(grid.name, legacy.with_columns(**codes).rename(renames))


SOURCE = Source(parse_file, Options, download_files)
