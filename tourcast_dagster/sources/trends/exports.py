"""The CSV files that the Google Trends website exports: the classic layout in any language, and that of 2026."""

import re

import polars as pl

from tourcast_dagster.domain.countries import find_country_code, find_translated_country_code
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.publishers.parsing import Header, read_complete_grid, select_cells
from tourcast_dagster.sources.trends.responses import BELOW_ONE_VALUE
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.values.date_formats import parse_period

# `keyword: (Region)`. French puts a space before the colon, and Chinese has punctuation of its own.
_CLASSIC_HEADER = re.compile(r"(.*\S)\s*[:\uff1a]\s*[(\uff08](.*)[)\uff09]", re.DOTALL)
_CATEGORY_HEADER = re.compile(r"Geo\s*[:\uff1a]\s*(.*)")
_COMPARISON_HEADER = re.compile(r"(.+) (?:Same period (?:previous|last) \w+|Preceding \w+(?: \w+)?)")


def read_export(file: File, market: str | None) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Return the `market`, `variable`, `period`, `value` and `flag` of every point, and parsing notes."""
    grid = read_complete_grid(file)
    header_row, date_column = _locate_table(grid)
    series, notes = _parse_series_columns(Header(grid, header_row), date_column, market)
    has_number = pl.nth(series["column"].to_list()).str.contains(r"\d")
    rows = grid.to_frame().select(pl.any_horizontal(has_number)).to_series().arg_true().cast(pl.Int64)
    rows = rows.filter(rows > header_row)
    date_cells, cells = select_cells(grid, rows, [date_column]), select_cells(grid, rows, series["column"])
    dates = pl.DataFrame({"row": rows, "period": date_cells.parse_dates()})
    values = cells.parse_numbers(cells.text.str.replace(r"^<\s*1$", str(BELOW_ONE_VALUE)))
    cells.reject_invalid(~values.is_between(0, 100), "is outside the range 0 to 100")
    points = cells.to_frame(value=values).join(series, on="column").join(dates, on="row")
    # An export does not indicate whether its last period is complete.
    is_partial = pl.col.period == pl.col.period.max()
    has_times = date_cells.text.str.contains(r"[T ]0?[1-9]\d?:\d\d").any()
    if has_times and dates["period"].is_duplicated().any():
        points = points.group_by("market", "variable", "period").agg(pl.col.value.mean())
        is_partial |= pl.col.period == pl.col.period.min()
        notes.append("Sub-daily values are averaged by day; the first and last days are partial.")
    return points.with_columns(flag=pl.when(is_partial).then(pl.lit("p"))), tuple(notes)


def _locate_table(grid: Grid) -> tuple[int, int]:
    """Return the header row and the date column. Labels are localized, so both are located from the first date."""
    labels_by_row: dict[int, set[str]] = {}
    for row in range(min(grid.height, 40)):
        cells = {column: cell for column, cell in enumerate(grid.get_row(row)[:100]) if cell}
        periods = {column: parse_period(cell) for column, cell in cells.items()}
        date_columns = [column for column, period in periods.items() if period and period.unit != "year"]
        number_columns = {column for column, cell in cells.items() if re.fullmatch(r"[<\d\s.,]+", cell)}
        if date_columns and number_columns - {date_columns[0]}:
            if not labels_by_row:
                raise TourcastError(f"{grid.name} has no header above its dates to name the queries. Export it again.")
            return max(labels_by_row, key=lambda row: (len(labels_by_row[row]), row)), date_columns[0]
        if len(cells) > 1:
            labels_by_row[row] = {cell for cell in cells.values() if any(map(str.isalpha, cell))}
    problem = "lists regions or other labels, not dates" if len(labels_by_row) > 1 else "has no dates with values"
    if "TOP" in grid.text:
        problem = "lists related queries, not dates"
    raise TourcastError(
        f"{grid.name} is not a time series: it {problem}. On Google Trends, export the chart 'Interest over time'."
    )


def _parse_series_columns(header: Header, date_column: int, market: str | None) -> tuple[pl.DataFrame, list[str]]:
    grid = header.grid
    labels = {column: label for column, label in enumerate(grid.get_row(header.row)) if label and column != date_column}
    classic = {column: parsed for column, label in labels.items() if (parsed := _parse_classic_header(header, label))}
    name_match = re.search(r"time_series_([A-Za-z]+)", grid.name)
    region = name_match[1] if name_match else None
    columns = classic or {column: (keyword, region) for column, keyword in _parse_keyword_headers(labels).items()}
    body = grid.to_frame().slice(header.row + 1)
    columns = {column: pair for column, pair in columns.items() if body[:, column].str.contains(r"^[<\d]").any()}
    notes = [f"The column '{labels[key]}' is not a query, and is ignored." for key in labels if key not in columns]
    if not columns:
        raise TourcastError(f"{grid.name} has no column with a query's own values. Export it again.")
    markets = {region: market or _resolve_market(region) for _, region in columns.values()}
    notes += [
        f"{f'The region {region!r} is not a country' if region else 'The file names no region'}, so its searches apply "
        "to every market. To give them to one, set `market` under [sources.trends]."
        for region, resolved in markets.items()
        if not resolved
    ]
    # Google ignores case, so windows that differ only in that belong to one query.
    rows = [(column, markets[region], keyword.lower()) for column, (keyword, region) in columns.items()]
    return pl.DataFrame(rows, schema=["column", "market", "variable"], orient="row"), notes


def _resolve_market(region: str | None) -> str:
    if region in (None, "Worldwide"):
        return ""
    return find_country_code(region) or find_translated_country_code(region) or ""


def _parse_classic_header(header: Header, label: str) -> tuple[str, str | None] | None:
    """Return the keyword and region in `label`. A search without a keyword is named after its category."""
    if match := _CATEGORY_HEADER.fullmatch(label):
        preamble = header.grid.get_column(0).head(header.row).drop_nulls()
        lines = [re.split(r"[:\uff1a]", line, maxsplit=1) for line in preamble]
        category = next((parts[1].strip() for parts in reversed(lines) if len(parts) == 2), "")
        return category or "all searches", match[1].strip("()")
    match = _CLASSIC_HEADER.fullmatch(label[:1000])
    return (match[1], match[2].strip()) if match else None


def _parse_keyword_headers(labels: dict[int, str]) -> dict[int, str]:
    """Drop comparison columns (an earlier period's values), and the period suffix that they add to keywords."""
    matches = {column: _COMPARISON_HEADER.fullmatch(label) for column, label in labels.items()}
    keywords = [match[1] for match in matches.values() if match]
    return {
        column: max((keyword for keyword in keywords if label.startswith(f"{keyword} ")), key=len, default=label)
        for column, label in labels.items()
        if not matches[column]
    }
