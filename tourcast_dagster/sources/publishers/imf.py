"""The IMF's SDMX service: exchange rates, consumer prices, industrial production and quarterly real GDP."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.countries import WORLD, find_country_code
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.download_options import DownloadOptions, Url
from tourcast_dagster.sources.interface import CachedResponse, DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers import euro
from tourcast_dagster.sources.publishers.parsing import Header, find_header, parse_period_labels, select_cells
from tourcast_dagster.sources.publishers.sdmx import DriverSpec, extract_drivers, read_coded_records, read_sdmx_grid
from tourcast_dagster.tabular.formats.loading import convert_frame_to_grid
from tourcast_dagster.tabular.grid import Grid

_EURO_AREA = "G163"
IMF_COUNTRY_CODES = {"XKX": "KOS", "PSE": "WBG"}
_TRANSFORM, _FREQ = "TYPE_OF_TRANSFORMATION", "FREQUENCY"
_REAL_GDP = {"INDICATOR": "B1GQ", "PRICE_TYPE": "Q", "S_ADJUSTMENT": "SA"}
# Keyed by dataflow. The codes are in the order of the flow's series key, after the country.
_DRIVERS = {
    "ER": DriverSpec("exchange_rate", "month", 61, {"INDICATOR": "XDC_USD", _TRANSFORM: "PA_RT", _FREQ: "M"}),
    "CPI": DriverSpec("cpi", "month", 61, {"INDEX_TYPE": "CPI", "COICOP_1999": "_T", _TRANSFORM: "IX", _FREQ: "M"}),
    "PI": DriverSpec("production", "month", 92, {"PRODUCTION_INDEX": "IND", _TRANSFORM: "SA_IX", _FREQ: "M"}),
    "QNEA": DriverSpec("gdp", "quarter", 92, {**_REAL_GDP, _TRANSFORM: "XDC", _FREQ: "Q"}),
}
# These cover nearly every country, so a gap is reported even on the first download. The other flows are partial.
_FULL_COVERAGE_FLOWS = ("ER", "CPI")


class Options(DownloadOptions):
    url: Url = Field("https://api.imf.org/external/sdmx", description="The service's base URL, without the version.")
    api: Literal["3.0", "2.1"] = Field("3.0", description="Which of the IMF's two SDMX interfaces to use.")
    first_year: int = Field(1995, ge=1900, le=2100, description="The first year to request.")


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    from tourcast_dagster.sources.http import HttpClient

    countries = set(request.countries) - {WORLD}
    if not countries:
        return
    accept = "text/csv" if options.api == "3.0" else "application/vnd.sdmx.data+csv;version=1.0.0"
    errors = []
    with HttpClient(options) as client:
        for flow, driver in _DRIVERS.items():
            response = client.send_request("GET", _build_url(flow, countries, options), headers={"Accept": accept})
            if response.status == 429:
                raise response.build_error(driver.variable)
            file = File(f"imf_{driver.variable}.csv", response.content, response.url)
            try:
                if response.status != 200:
                    raise response.build_error(driver.variable)
                # An invalid key also returns HTTP 200, and a country without matches is silently omitted.
                missing = _find_missing_countries(file.request, parse_file(file, options).rows)
            except TourcastError as error:
                errors.append(str(error))
            else:
                cached = request.cached_responses.get(file.request)
                reported = _find_reported_gaps(file, cached, options) if cached else set()
                yield file
                if missing - reported and (cached or flow in _FULL_COVERAGE_FLOWS):
                    errors.append(_describe_gap(driver.variable, missing - reported))
            client.delay_next_request()
    if errors:
        raise TourcastError("\n".join(errors))


def _build_url(flow: str, countries: Iterable[str], options: Options) -> str:
    codes = sorted(IMF_COUNTRY_CODES.get(country, country) for country in countries)
    if flow == "ER" and euro.MEMBERS.keys() & codes:
        codes.append(_EURO_AREA)
    key = ".".join(["+".join(codes), *_DRIVERS[flow].codes.values()])
    base_url, start = options.url.rstrip("/"), f"{options.first_year}-01"
    if options.api == "2.1":
        return f"{base_url}/2.1/data/IMF.STA,{flow}/{key}?startPeriod={start}&detail=dataonly"
    # The version `+` selects the flow's latest version.
    return f"{base_url}/3.0/data/dataflow/IMF.STA/{flow}/+/{key}?c%5BTIME_PERIOD%5D=ge%3A{start}"


def parse_file(file: File, options: Options) -> ParseResult:
    grid = read_sdmx_grid(file)
    if header := find_header(grid, "SERIES_CODE"):
        grid = _convert_portal_export(header)
    if not (header := find_header(grid, "TIME_PERIOD", "OBS_VALUE")):
        raise TourcastError(
            f"{file.name} is not IMF data: it has neither the columns TIME_PERIOD and OBS_VALUE, nor SERIES_CODE. "
            "Download it from data.imf.org as CSV."
        )
    rows = extract_drivers(header, read_coded_records(header), list(_DRIVERS.values()), "COUNTRY", _EURO_AREA)
    missing = _find_missing_countries(file.request, rows)
    return ParseResult(rows, (_describe_gap(rows["variable"][0], missing),) if missing else ())


def _find_reported_gaps(file: File, cached: CachedResponse, options: Options) -> set[str]:
    """Return the countries missing from `cached`. A persistent gap (Taiwan) is an error once, then a note."""
    cached_file = replace(file, content=cached.read_content())
    try:
        return _find_missing_countries(file.request, parse_file(cached_file, options).rows)
    except TourcastError:
        return set()


def _describe_gap(variable: str, missing: set[str]) -> str:
    return f"The IMF sent no {variable} for {', '.join(sorted(missing))}. Another source in `drivers` may have it."


def _find_missing_countries(request_url: str, rows: pl.DataFrame) -> set[str]:
    match = re.search(r"/([A-Z0-9+]+)\.[^/]+$", request_url)
    codes = match[1].split("+") if match else []
    missing = {find_country_code(code) or code for code in codes if code != _EURO_AREA} - set(rows["market"])
    # Without the area's rate, members still have their former currencies, which end at adoption.
    member_count = rows.filter(pl.col.market.is_in(list(euro.MEMBERS)))["market"].n_unique()
    if _EURO_AREA in codes and member_count < len(euro.MEMBERS):
        missing.add("the euro area")
    return missing


def _convert_portal_export(header: Header) -> Grid:
    """Convert a portal export to SDMX-CSV. Its codes are only in SERIES_CODE, and its periods are usually columns."""
    grid, table, names = header.grid, header.read_records(), header.column_names
    if not {"TIME_PERIOD", "OBS_VALUE"} <= set(names):
        labels = pl.Series(names)
        cells = select_cells(grid, table["row"], parse_period_labels(labels)["period"].is_not_null().arg_true())
        values = cells.to_frame(TIME_PERIOD=labels.gather(cells.indices // grid.height), OBS_VALUE=cells.text)
        if "OBS_MEASURE" in table:
            table = table.filter(OBS_MEASURE="OBS_VALUE")
        table = values.drop_nulls("OBS_VALUE").join(table.select("row", "SERIES_CODE"), on="row")
    table = table.select("SERIES_CODE", "TIME_PERIOD", "OBS_VALUE", COUNTRY=pl.col.SERIES_CODE.str.extract(r"^([^.]*)"))
    parts = [
        table.filter(pl.col.SERIES_CODE.str.ends_with("." + ".".join(driver.codes.values()))).with_columns(
            **{name: pl.lit(code) for name, code in driver.codes.items()}
        )
        for driver in _DRIVERS.values()
    ]
    matched = pl.concat(parts, how="diagonal")
    return convert_frame_to_grid(grid.name, matched if matched.height else table.rename({"SERIES_CODE": "INDICATOR"}))


SOURCE = Source(parse_file, Options, download_files)
