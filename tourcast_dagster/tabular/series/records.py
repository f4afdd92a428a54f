"""Conversion of a table's values to records of market, driver, date, value and source cell."""

import re
from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.layout.cell_types import FISCAL_YEAR, PLAIN_YEAR, WORDED_YEAR
from tourcast_dagster.tabular.layout.table import Labels, Table
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.series.key_columns import NAME_SEPARATOR
from tourcast_dagster.tabular.series.names import NamedTable
from tourcast_dagster.tabular.values.date_formats import FIRST_YEAR, LAST_YEAR, YEAR, parse_period
from tourcast_dagster.tabular.values.dates import read_dates
from tourcast_dagster.tabular.values.numbers import ERROR_VALUE, read_numbers


def read_records(named: NamedTable, options: ReadOptions, is_demand: bool) -> pl.DataFrame:
    """Return `market`, `driver`, `day`, `unit`, `value`, `flag`, `cell_index` and `date_index`."""
    table = named.table
    indices = table.grid.get_cell_indices(table.rows, table.columns)
    _reject_error_labels(named)
    counts = is_demand and not any(words.has_keyword(text, words.SCALED) for text in (named.heading, table.caption))
    null_name = pl.lit(None, pl.String)
    column, row = pl.col("cell_index") // table.grid.height, pl.col("cell_index") % table.grid.height
    offset = table.periods.index
    return pl.DataFrame({"cell_index": indices}).with_columns(
        *_read_cell_dates(table, options),
        *read_numbers(table.grid, indices, table.notes, options.decimal, counts),
        market=null_name if named.market is None else named.market,
        driver=null_name if named.driver is None else named.driver,
        date_index=column * table.grid.height + offset if table.periods.is_row else offset * table.grid.height + row,
    )


def _reject_error_labels(named: NamedTable) -> None:
    """Raise if a series is named by an error value such as #REF!, which leaves its identity unknown."""
    grid = named.table.grid
    for names in (names.unique() for names in (named.market, named.driver) if names is not None):
        parts = names.str.split(NAME_SEPARATOR).explode()
        if len(errors := parts.filter(parts.str.contains(ERROR_VALUE))):
            problem = f"a name is the error value {errors[0]}. Correct its formula, or type the name."
            raise grid.build_cell_error(grid.text.index_of(errors[0]) or 0, problem)


def _read_cell_dates(table: Table, options: ReadOptions) -> pl.DataFrame:
    indices = table.grid.get_cell_indices(table.rows, table.columns)

    texts = table.broadcast_labels(table.periods)
    if texts.has_nulls():
        cell_index = table.get_label_index(table.periods, indices[texts.is_null().arg_true()[0]])
        raise table.grid.build_cell_error(cell_index, "the date is missing. Fill it in, or delete its values.")
    if table.year is not None:
        texts = _prepend_years(table, table.year, table.broadcast_labels(table.year), texts)
    if table.day is not None:
        days = table.broadcast_labels(table.day).str.strip_suffix(".0").fill_null("?")
        texts = texts + " " + days

    def build_error(text: str, problem: str) -> TourcastError:
        cell_index = table.get_label_index(table.periods, indices[(texts == text).arg_true()[0]])
        return table.grid.build_cell_error(cell_index, problem)

    dates = read_dates(texts, build_error, table.notes, options.date_order, table.unit)
    heading = table.periods.heading
    if words.has_keyword(heading, words.UNITS["week"]) and words.has_keyword(heading, words.ENDING):
        table.notes.append("The dates end their weeks, so each week is stored under the day six days earlier.")
        return dates.with_columns(pl.col("day") - timedelta(days=6), unit=pl.lit("week"))
    return dates


def _prepend_years(table: Table, labels: Labels, years: pl.Series, parts: pl.Series) -> pl.Series:
    """Prefix each month or quarter with its calendar year."""
    pairs = pl.DataFrame({"year": years, "part": parts}).with_row_index()
    distinct = pairs.unique(["year", "part"], keep="first", maintain_order=True)
    indices = table.grid.get_cell_indices(table.rows, table.columns)

    def build_error(index: int, problem: str) -> TourcastError:
        return table.grid.build_cell_error(table.get_label_index(labels, indices[index]), problem)

    months: dict[str, list[int]] = defaultdict(list)
    parsed = []
    for index, year, part in distinct.rows():
        if year is None or not (number := _parse_year(year)):
            raise build_error(index, f"'{year or ''}' is not a year from {FIRST_YEAR} to {LAST_YEAR - 1}. Correct it.")
        period = parse_period(f"2004 {part}")
        month = period.dmy.month if period and period.dmy and period.unit == "month" else 0
        months[year] += [month] if month else []
        parsed.append((index, year, part, number, month))
    start = _infer_start_month(months)
    is_fiscal = labels.has_keyword(frozenset(("fiscal", "financial", "fy")))
    texts = []
    for index, year, part, number, month in parsed:
        if re.search(YEAR, part):
            texts.append(part)
            continue
        spans_two_years = bool(re.match(FISCAL_YEAR, year))
        is_ambiguous = not spans_two_years and (start > 1 or is_fiscal or "fy" in year.casefold())
        if is_ambiguous or (spans_two_years and start == 1):
            raise build_error(
                index,
                f"'{year}' seems to be a fiscal year, so the calendar year of '{part}' is ambiguous. "
                "Write the years like 2019/20 with the months in their order, or give calendar dates.",
            )
        texts.append(f"{number + (0 < month < start)} {part}")
    distinct = distinct.select("year", "part", text=pl.Series(texts))
    return pairs.join(distinct, on=["year", "part"], how="left", maintain_order="left")["text"]


def _parse_year(text: str) -> int | None:
    if match := re.match(PLAIN_YEAR, text) or re.match(FISCAL_YEAR, text) or re.match(WORDED_YEAR, text):
        return int(match[1])
    period = parse_period(f"Jan {text}") if re.fullmatch(r"'?\d\d", text) else None
    return period.dmy.year if period and period.dmy else None


def _infer_start_month(months: dict[str, list[int]]) -> int:
    """Return the month in which the years start: not January if January follows December within every year."""
    spanning = [sequence for sequence in months.values() if {1, 12} <= set(sequence)]
    wraps = all((12, 1) in pairwise(sequence) for sequence in spanning)
    is_marked = all(re.match(FISCAL_YEAR, year) for year in months)
    return max(spanning, key=len)[0] if wraps and len(spanning) >= 2 - is_marked else 1
