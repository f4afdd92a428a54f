"""The infectious-disease equity market volatility tracker of Baker, Bloom, Davis and Kost, by day or by month."""

import re
from collections.abc import Iterator

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.download_options import DownloadOptions, Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers.parsing import Header, build_observations, find_header, read_complete_grid
from tourcast_dagster.tabular.values.date_formats import FIRST_YEAR, LAST_YEAR
from tourcast_dagster.tabular.values.frequency import infer_spacing

_FRED_SERIES, _MONTHLY_COLUMN = "INFECTDISEMVTRACKD", "INFECTIOUS DISEASE EMV TRACKER"
# Each layout lists the date columns, then the value column.
_LAYOUTS = (
    ("YEAR", "MONTH", "DAY", "DAILY_INFECT_EMV_INDEX"),
    ("OBSERVATION_DATE", _FRED_SERIES),
    ("DATE", _FRED_SERIES),
    ("YEAR", "MONTH", _MONTHLY_COLUMN),
)
_LAG_DAYS = {"day": 1, "month": 5}


class Options(DownloadOptions):
    url: Url = Field(
        "https://www.policyuncertainty.com/media/All_Infectious_EMV_Data.csv", description="The authors' daily file."
    )
    fred_url: Url = Field(
        f"https://fred.stlouisfed.org/graph/fredgraph.csv?id={_FRED_SERIES}",
        description="FRED's copy, the fallback for `url`.",
    )
    monthly_url: Url = Field(
        "https://www.policyuncertainty.com/media/EMV_Data.xlsx", description="The authors' monthly workbook."
    )


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    errors = []
    for name, urls in ("emv_daily.csv", (options.url, options.fred_url)), ("emv_monthly.xlsx", (options.monthly_url,)):
        failures = []
        for url in urls:
            try:
                yield _fetch_file(name, url, options)
                break
            except TourcastError as error:
                failures.append(str(error))
        else:
            errors += failures
    if errors:
        raise TourcastError("\n".join(errors))


def _fetch_file(name: str, url: str, options: Options) -> File:
    from tourcast_dagster.sources.http import HttpClient

    # Each of the three URLs gets a third of the deadline, so that a stalled request leaves time for the fallback.
    with HttpClient(options, deadline_fraction=1 / 3) as client:
        response = client.fetch_url(url)
    parse_file(File(response.url, response.content), options)
    return File(name, response.content, response.url)


def parse_file(file: File, options: Options) -> ParseResult:
    grid = read_complete_grid(file)
    for *date_columns, name in _LAYOUTS:
        if header := find_header(grid, *date_columns, name):
            break
    else:
        raise TourcastError(
            f"{file.name} is not the infectious-disease EMV tracker. Download All_Infectious_EMV_Data.csv or "
            f"EMV_Data.xlsx from policyuncertainty.com, or the series {_FRED_SERIES} from FRED."
        )
    # Values always have two decimals, so fewer in an unterminated last line indicate truncation.
    if re.search(rb"\.\d\d\r?\n.*\.\d\d\r?\n.*,\d*\.?\Z", file.content[-200:]):
        raise TourcastError(f"{file.name} is truncated: its last line is incomplete. Download it again.")
    table = header.read_records()
    cells = header.get_cells(name, table)
    values = cells.parse_numbers()
    cells.reject_invalid(values < 0, "is negative, but the tracker is non-negative")
    frequency = "month" if name == _MONTHLY_COLUMN else "day"
    rows = pl.DataFrame({"period": _parse_periods(header, table, date_columns), "value": values})
    if rows.height > 1 and infer_spacing(rows["period"].to_numpy()).unit != frequency:
        raise TourcastError(f"{file.name} does not have frequency '{frequency}'. Download it again without resampling.")
    rows = rows.with_columns(market=pl.lit(""), variable=pl.lit("emv"))
    return ParseResult(build_observations(file.name, rows, frequency=frequency, lag_days=_LAG_DAYS[frequency]))


def _parse_periods(header: Header, table: pl.DataFrame, date_columns: list[str]) -> pl.Series:
    columns = [header.get_cells(name, table) for name in date_columns]
    if len(columns) == 1:
        return columns[0].parse_dates("day")
    parts = []
    for name, cells, bounds in zip(date_columns, columns, [(FIRST_YEAR, LAST_YEAR), (1, 12), (1, 31)], strict=False):
        numbers = cells.parse_numbers()
        cells.reject_invalid(~numbers.is_between(*bounds).fill_null(False), f"is not a {name.lower()}")
        parts.append(pl.lit(numbers.cast(pl.Int32)))
    text = table.select(pl.concat_str([*parts, pl.lit(1)][:3], separator="-")).to_series()
    periods = text.str.to_date("%Y-%m-%d", strict=False)
    columns[-1].reject_invalid(periods.is_null(), "is not a day of its month")
    return periods


SOURCE = Source(parse_file, Options, download_files)
