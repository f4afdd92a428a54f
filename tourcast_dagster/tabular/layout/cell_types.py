"""Classification of each cell's content, from which a table's layout is detected."""

import numpy as np
import polars as pl

from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.values import numbers
from tourcast_dagster.tabular.values.date_formats import TIME_OF_DAY, YEAR, is_part_of_year, parse_period

# A YEAR_NUMBER is also a number. A PART is a month, quarter or week without a year.
EMPTY, MISSING, NUMBER, YEAR_NUMBER, DATE, PART, TEXT = range(7)

FISCAL_YEAR = rf"(?i)^(?:FY ?)?({YEAR}) ?[-/\u2013] ?(?:{YEAR}|\d\d)\**$"
WORDED_YEAR = rf"^\D*({YEAR})\D*$"
PLAIN_YEAR = rf"(?i)^(?:(?:year|jahr|cy) )?({YEAR})(?:\.0|年| ?[*¹²³]+| ?\(\w+\.?\)| ?[efpr])?$"
# A bound such as `<5` is classified as a number, so that it is rejected rather than ignored as text.
_BOUND = r"^[<>≤≥~]=?\s?\d"


def classify_cells(grid: Grid) -> np.ndarray:
    """Return the type of every cell, indexed by row and column."""
    text = pl.col("text")
    cells = grid.text.to_frame("text")
    is_float = cells.select(text.cast(float, strict=False).is_finite().fill_null(False)).to_series()
    types = np.where(is_float.to_numpy(), NUMBER, EMPTY).astype(np.int8)
    is_short = is_float & grid.text.str.len_bytes().is_in([4, 6])
    types[is_short.arg_true().filter(grid.text.filter(is_short).str.contains(PLAIN_YEAR)).to_numpy()] = YEAR_NUMBER

    is_other = ~is_float & grid.text.is_not_null()
    other_cells = cells.filter(is_other)
    distinct = other_cells.group_by("text").len().with_columns(base=text.str.replace(TIME_OF_DAY, ""))
    base = numbers.normalize_width(pl.col("base"))
    distinct = distinct.with_columns(
        kind=pl.when(base.str.contains(PLAIN_YEAR))
        .then(YEAR_NUMBER)
        .when(base.str.contains(rf"{numbers.NUMBER}|{_BOUND}"))
        .then(NUMBER)
        .when(base.str.contains(numbers.MISSING))
        .then(MISSING)
        .otherwise(TEXT)
    )
    distinct = _classify_periods(distinct)
    other_cells = other_cells.join(distinct, on="text", how="left", maintain_order="left")
    types[is_other.to_numpy()] = other_cells["kind"].to_numpy()
    return _mark_withheld_values(grid, types.reshape(grid.width, grid.height).T)


def _mark_withheld_values(grid: Grid, types: np.ndarray) -> np.ndarray:
    """Classify a single letter as missing where a value belongs: in a period's row or column, among numbers."""
    is_letter = (grid.text.str.len_bytes() == 1).fill_null(False).to_numpy().reshape(grid.width, grid.height).T
    if (is_letter := is_letter & (types == TEXT)).any():
        times, values = is_time(types), types == NUMBER
        in_period_row = times.any(axis=1, keepdims=True) & values.any(axis=0)
        in_period_column = np.logical_or.accumulate(times) & values.any(axis=0)
        types[is_letter & (in_period_row | in_period_column)] = MISSING
    return types


def _classify_periods(distinct: pl.DataFrame) -> pl.DataFrame:
    base, kind = pl.col("base"), pl.col("kind")
    # Filter in Polars first, so that a column of a million booking codes never reaches Python.
    texts = distinct.filter(kind == TEXT, base.str.len_chars() <= 50)
    dated = texts.filter(base.str.contains(r"\d\d"), ~base.str.contains(r"\d{5}") | base.str.contains(r"^\d{6}\D"))

    def find_periods(candidates: pl.DataFrame, localized: bool) -> tuple[list[str], list[str]]:
        periods = ((text, parse_period(text, localized=localized)) for text in candidates["base"].unique())
        dates = [text for text, period in periods if period and period.unit != "year"]
        short = texts.filter(base.str.len_chars() <= 16, ~base.str.contains(r"\d{3}"), ~base.is_in(dates))
        return dates, [text for text in short["base"].unique()[:100_000] if is_part_of_year(text, localized)]

    # Localized month names are slow to load, so they are skipped when English yields enough dates.
    dates, parts = find_periods(dated, localized=False)
    if len(dates) < 3 or len(dated.filter(~base.is_in(dates), base.str.contains(r"^[\d\W]*\p{L}+[\d\W]*$"))):
        dates, parts = find_periods(dated, localized=True)
    return distinct.with_columns(
        kind=pl.when(base.is_in(dates)).then(DATE).when(base.is_in(parts)).then(PART).otherwise(kind)
    )


def is_number(types: np.ndarray) -> np.ndarray:
    return (types == NUMBER) | (types == YEAR_NUMBER)


def is_time(types: np.ndarray) -> np.ndarray:
    return (types == DATE) | (types == PART)
