"""Eurostat's monthly arrivals (tour_occ_arm) and nights (tour_occ_nim) at tourist accommodation."""

import re
from collections.abc import Callable, Iterator

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.countries import WORLD, find_country_code, get_alpha2_code, get_country_name
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.sources.download_options import DownloadOptions, Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers.eurostat_jobs import SoapFaultError, fetch_data, unwrap_file
from tourcast_dagster.sources.publishers.parsing import (
    Cells,
    Header,
    build_observations,
    find_header,
    read_complete_grid,
    select_cells,
)
from tourcast_dagster.sources.publishers.sdmx import list_dataflows, parse_periods_and_values, read_coded_records
from tourcast_dagster.tabular.grid import Grid

_TABLES = {"arrivals": "tour_occ_arm", "nights": "tour_occ_nim"}
_FOREIGN, _ALL_ACCOMMODATION = "FOR", "I551-I553"
_HOLIDAY_LABEL = "holiday and other short-stay accommodation"
_CAMPING_LABEL = "camping grounds, recreational vehicle parks and trailer parks"
# Downloads from the website may contain these labels instead of the codes.
_RESIDENCE = {"foreign country": _FOREIGN, "domestic country": "DOM", "reporting country": "DOM", "total": "TOTAL"}
_ACCOMMODATION = {
    f"hotels; {_HOLIDAY_LABEL}; {_CAMPING_LABEL}": _ALL_ACCOMMODATION,
    "hotels and similar accommodation": "I551",
    _HOLIDAY_LABEL: "I552",
    _CAMPING_LABEL: "I553",
    f"{_HOLIDAY_LABEL}; {_CAMPING_LABEL}": "I552_I553",
}
_DIMENSIONS = ("C_RESID", "UNIT", "NACE_R2", "GEO")
_EUROSTAT_COUNTRY_CODES = {"GRC": "EL", "GBR": "UK"}
_AGGREGATE_PATTERN = r"^(EU|EA)([0-9_]|$)|^Euro(pean Union| area)"
# A month is published at the start of the third month after it; by a late country, 28 days after that.
_LAG_DAYS, _LATE_LAG_DAYS = 61, 89


class Options(DownloadOptions):
    url: Url = Field("https://ec.europa.eu/eurostat/api/dissemination", description="The base URL of the service.")


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    from tourcast_dagster.sources.http import HttpClient

    keys = [_build_series_key(variable) for variable in sorted(set(request.variables or ["arrivals"]))]
    codes = (_EUROSTAT_COUNTRY_CODES.get(code) or get_alpha2_code(code) for code in set(request.countries) - {WORLD})
    countries = "+".join(sorted(codes))
    base_url = options.url.rstrip("/")
    with HttpClient(options) as client:
        for table, key in keys:
            path, name = f"/sdmx/2.1/data/{table}/{key}.{{}}?format=SDMX-CSV", f"{table}.csv"
            try:
                file = fetch_data(client, base_url, path.format(countries), name)
            except SoapFaultError as fault:
                # One unknown GEO code, such as a competitor's, fails the request. The unfiltered table is small.
                if not countries or "GEO=" not in fault.text:
                    raise
                file = fetch_data(client, base_url, path.format(""), name)
            yield file


def _build_series_key(variable: str) -> tuple[str, str]:
    measure, *codes = variable.split(":")
    residence, accommodation = codes if len(codes) == 2 else (_FOREIGN, _ALL_ACCOMMODATION)
    is_known = measure in _TABLES and residence in _RESIDENCE.values() and accommodation in _ACCOMMODATION.values()
    if not is_known or bool(codes) == ((residence, accommodation) == (_FOREIGN, _ALL_ACCOMMODATION)):
        raise TourcastError(
            f'Eurostat has no variable \'{variable}\'. Set `variable` to "arrivals" or "nights" for foreign guests at '
            'all accommodation. For others, add residence (FOR, DOM, TOTAL) and accommodation: "nights:DOM:I551".'
        )
    return _TABLES[measure], f"M.{residence}.NR.{accommodation}"


def parse_file(file: File, options: Options) -> ParseResult:
    grid = read_complete_grid(unwrap_file(file))
    time_header_indices = grid.text.str.contains(r"(?i)\\time").arg_true()
    if header := find_header(grid, "TIME_PERIOD", "OBS_VALUE"):
        table = _parse_csv(header)
    elif len(time_header_indices):
        table = _parse_tsv(grid, *divmod(time_header_indices[0], grid.height))
    else:
        raise _build_wrong_table_error(file.name, "neither Eurostat's TSV nor its SDMX-CSV")
    is_default = (pl.col.C_RESID == _FOREIGN) & (pl.col.NACE_R2 == _ALL_ACCOMMODATION)
    measure = pl.lit(_detect_measure(file, table))
    is_aggregate = pl.col.GEO.str.contains(_AGGREGATE_PATTERN)
    last = pl.col.period.filter(pl.col.value.is_not_null()).max().over("market", "variable")
    table = table.with_columns(
        market="GEO",
        variable=pl.when(is_default).then(measure).otherwise(pl.format("{}:{}:{}", measure, "C_RESID", "NACE_R2")),
    ).with_columns(last=last)
    median_last = table.unique(["market", "variable"]).group_by("variable").agg(pl.col.last.quantile(0.5, "lower"))
    rows = build_observations(
        file.name,
        table.join(median_last, on="variable", suffix="_median"),
        frequency="month",
        kind=pl.when(is_aggregate).then(pl.lit(Kind.SUBTOTAL.value)).otherwise(pl.lit(Kind.MARKET.value)),
        lag_days=pl.when(pl.col.last < pl.col.last_median).then(_LATE_LAG_DAYS).otherwise(_LAG_DAYS),
        # The TSV writes "confidential" as `@C`, and older tables as `c`.
        flag=pl.col.flag.str.replace_all(r"[@\s]", "").str.to_lowercase().replace("", None),
    )
    return ParseResult(rows.filter(pl.col.value.is_not_null().cum_max().over("market", "variable")))


def _parse_csv(header: Header) -> pl.DataFrame:
    table = _select_count_rows(header.grid, read_coded_records(header), header.get_cells)
    flags = [pl.col(name).fill_null("") for name in ("OBS_FLAG", "CONF_STATUS") if name in table]
    table = parse_periods_and_values(header, table, "month", is_count=True)
    return table.with_columns(flag=pl.concat_str(pl.lit(""), *flags))


def _parse_tsv(grid: Grid, key_column: int, header_row: int) -> pl.DataFrame:
    header = Header(grid, header_row)
    labels = header.column_names
    names = labels[key_column].partition("\\")[0].split(",")
    keys = select_cells(grid, header.read_records()["row"], [key_column])
    is_invalid = keys.text.str.count_matches(",").ne_missing(len(names) - 1)
    keys.reject_invalid(is_invalid, f"is not {len(names)} codes, as the header has")
    codes = {name: pl.col.key.str.split(",").list.get(index).str.strip_chars() for index, name in enumerate(names)}
    table = keys.to_frame(key=keys.text).select("row", **codes)
    table = _select_count_rows(grid, table, lambda _, rows: select_cells(grid, rows["row"], [key_column]))
    period_columns = [column for column, label in enumerate(labels) if column != key_column and re.search(r"\d", label)]
    month_cells = select_cells(grid, [header_row], period_columns)
    months = month_cells.to_frame(period=month_cells.parse_periods("month")).drop("row")
    cells = select_cells(grid, table["row"], period_columns)
    text = cells.text
    cells.reject_invalid(text.is_null(), "is neither a value nor ':'")
    # A cell is its value, a space and its flags.
    flags = r"\s+([@A-Za-z ]+)$"
    values = cells.parse_numbers(text.str.replace(flags, ""), is_count=True)
    return cells.to_frame(value=values, flag=text.str.extract(flags)).join(table, on="row").join(months, on="column")


def _select_count_rows(grid: Grid, table: pl.DataFrame, get_cells: Callable[..., Cells]) -> pl.DataFrame:
    """Keep the rows with unit NR, and normalize residence and accommodation to codes and GEO to names."""
    if not set(_DIMENSIONS) <= set(table.columns):
        raise _build_wrong_table_error(grid.name, "another table of Eurostat's")
    count_rows = table.filter(pl.col.UNIT.str.to_uppercase().is_in(["NR", "NUMBER"]))
    if table.height and count_rows.is_empty():
        raise TourcastError(f"{grid.name} contains only percentage changes. Download it with the unit 'Number' (NR).")
    resolvers: dict[str, tuple[Callable[[str], str | None], str]] = {
        "C_RESID": (lambda text: _resolve_code(text, _RESIDENCE), "FOR, DOM or TOTAL"),
        "NACE_R2": (lambda text: _resolve_code(text, _ACCOMMODATION), "a known kind of accommodation"),
        "GEO": (_resolve_market, "a country"),
    }
    for name, (resolve_code, description) in resolvers.items():
        code_by_text = {text: resolve_code(text) for text in count_rows[name].drop_nulls().unique()}
        codes = count_rows[name].replace_strict(code_by_text, default=None, return_dtype=pl.String)
        get_cells(name, count_rows).reject_invalid(codes.is_null(), f"is not {description}, in codes or English labels")
        count_rows = count_rows.with_columns(codes.cast(pl.String))
    return count_rows


def _resolve_code(text: str, labels: dict[str, str]) -> str | None:
    return text.upper() if text.upper() in labels.values() else labels.get(" ".join(text.lower().split()))


def _resolve_market(geo: str) -> str | None:
    if re.search(_AGGREGATE_PATTERN, geo):
        return re.sub(r"^European Union - (\d+) countries \(from (\d+)\)$", r"EU\1_\2", geo)
    return get_country_name(code) if (code := find_country_code(geo)) else None


def _detect_measure(file: File, table: pl.DataFrame) -> str:
    # The TSV does not name its table; only the request or the file's name does.
    flows = list_dataflows(table)
    text = " ".join(flows or [file.request or file.name]).lower()
    measures = [name for name, code in _TABLES.items() if code in text] or [name for name in _TABLES if name in text]
    if len(measures) == 1:
        return measures[0]
    if flows:
        raise _build_wrong_table_error(file.name, f"from {' and '.join(sorted(flows)[:2])[:100]}")
    raise TourcastError(
        f"{file.name} does not indicate whether it counts arrivals or nights. Put one of the two words in its name, "
        "or keep Eurostat's name for it, which has tour_occ_arm or tour_occ_nim."
    )


def _build_wrong_table_error(name: str, description: str) -> TourcastError:
    return TourcastError(
        f"{name} is {description}. Download tour_occ_arm (arrivals) or tour_occ_nim (nights) as TSV or SDMX-CSV."
    )


SOURCE = Source(parse_file, Options, download_files)
