"""Parsing of SDMX responses, in CSV, JSON or XML, into observations of the supported drivers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

import polars as pl

from tourcast_dagster.domain.countries import find_country_code
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.publishers import euro
from tourcast_dagster.sources.publishers.parsing import Header, build_observations, read_complete_grid
from tourcast_dagster.tabular.formats.loading import convert_frame_to_grid
from tourcast_dagster.tabular.grid import Grid


@dataclass(frozen=True)
class DriverSpec:
    variable: str
    frequency: str
    lag_days: int
    # The code that each dimension must have.
    codes: Mapping[str, str]


def read_sdmx_grid(file: File) -> Grid:
    """Read `file` into the SDMX-CSV layout: a column for each dimension, TIME_PERIOD and OBS_VALUE."""
    prefix = file.content[:2000].lstrip(b"\xef\xbb\xbf \t\r\n")
    is_json = prefix.startswith(b"{")
    if not is_json and not (prefix.startswith(b"<") and b"StructureSpecificData" in prefix):
        return read_complete_grid(file)
    try:
        rows = _parse_json_rows(file.content) if is_json else _parse_xml_rows(file.content)
        names = dict.fromkeys(["TIME_PERIOD", "OBS_VALUE", *(name for row in rows for name in row)], pl.String)
        return convert_frame_to_grid(file.name, pl.DataFrame(rows, schema=names))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SyntaxError, pl.exceptions.PolarsError):
        raise TourcastError(f"{file.name} is truncated, or is not SDMX data. Download it again.") from None


def _parse_json_rows(content: bytes) -> list[dict[str, str | None]]:
    data = json.loads(content)["data"]
    dimensions = data["structures"][0]["dimensions"]
    rows = []
    for key, series in data["dataSets"][0].get("series", {}).items():
        positions = zip(dimensions["series"], key.split(":"), strict=True)
        codes = {dimension["id"]: dimension["values"][int(position)]["id"] for dimension, position in positions}
        for position, (value, *_) in series.get("observations", {}).items():
            period = dimensions["observation"][0]["values"][int(position)]["value"]
            rows.append({**codes, "TIME_PERIOD": period, "OBS_VALUE": None if value is None else str(value)})
    return rows


def _parse_xml_rows(content: bytes) -> list[dict[str, str | None]]:
    root = ElementTree.fromstring(content)
    dated = root.find("*[@PUBLICATION_DATE]")
    edition = {} if dated is None else {"PUBLICATION_DATE": dated.get("PUBLICATION_DATE")}
    return [
        {**edition, **series.attrib, **point.attrib} for series in root.iter("Series") for point in series.iter("Obs")
    ]


def read_coded_records(header: Header) -> pl.DataFrame:
    """Return the rows that have a TIME_PERIOD. Of a cell `CODE: label`, only the code is kept."""
    table = header.read_records().drop_nulls("TIME_PERIOD")
    code_columns = pl.exclude("row", "DATAFLOW", "STRUCTURE_ID", "TIME_PERIOD", "OBS_VALUE")
    return table.with_columns(code_columns.str.replace(r"^([A-Z0-9_@-]+):.*", "$1"))


def list_dataflows(table: pl.DataFrame) -> list[str]:
    columns = [table[name] for name in ("DATAFLOW", "STRUCTURE_ID") if name in table]
    return [flow for column in columns for flow in column.drop_nulls().unique()]


def parse_periods_and_values(
    header: Header, table: pl.DataFrame, frequency: str, is_count: bool = False
) -> pl.DataFrame:
    """Add the columns `period` and `value` to `table`."""
    periods = header.get_cells("TIME_PERIOD", table).parse_periods(frequency)
    values = header.get_cells("OBS_VALUE", table).parse_numbers(is_count=is_count)
    return table.with_columns(period=periods, value=values)


def extract_drivers(
    header: Header, table: pl.DataFrame, drivers: Sequence[DriverSpec], area_dimension: str, euro_area: str
) -> pl.DataFrame:
    """Return the observations of `drivers`. Rows whose `area_dimension` is not a country are dropped."""
    file_name = header.grid.name
    if table.is_empty():
        raise TourcastError(f"{file_name} contains no observations. Check the query's codes, and download it again.")
    parts = []
    for driver in drivers:
        if {area_dimension, *driver.codes} <= set(table.columns) and (rows := table.filter(**driver.codes)).height:
            rows = parse_periods_and_values(header, rows, driver.frequency).select(
                "period", "value", market=area_dimension
            )
            codes = {name: find_country_code(name) for name in rows["market"].drop_nulls().unique()}
            is_rate = driver.variable == "exchange_rate"
            codes[euro_area] = euro_area if is_rate else None
            rows = rows.with_columns(pl.col.market.replace_strict(codes, return_dtype=pl.String)).drop_nulls("market")
            rows = euro.expand_euro_area(rows, euro_area) if is_rate else rows
            constants = {"variable": driver.variable, "frequency": driver.frequency, "lag_days": driver.lag_days}
            parts.append(rows.with_columns(**{name: pl.lit(value) for name, value in constants.items()}))
    if not parts:
        raise _build_unknown_series_error(file_name, table, drivers)
    return build_observations(file_name, pl.concat(parts))


def _build_unknown_series_error(name: str, table: pl.DataFrame, drivers: Sequence[DriverSpec]) -> TourcastError:
    first_row = table.row(0, named=True)
    dimensions = dict.fromkeys(dimension for driver in drivers for dimension in driver.codes)
    found_codes = ", ".join(f"{key}={first_row[key][:40]}" for key in dimensions if first_row.get(key))
    if first_row.get("TRANSFORMATION") in ("GY", "G1") or "PCH" in (first_row.get("TYPE_OF_TRANSFORMATION") or ""):
        description = "year-on-year or period-on-period percentage changes, not an index"
    else:
        description = "none of the series that tourcast reads from this publisher"
    return TourcastError(
        f"{name} contains {description} ({found_codes or 'no known dimension'}). Download levels, with their codes: "
        "the monthly consumer price or production index, the average monthly rate per US dollar, or quarterly real GDP."
    )
