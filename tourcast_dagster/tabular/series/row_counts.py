"""The `count_rows` option: demand from a file with one row per booking or visit."""

from dataclasses import replace

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import EMPTY, TEXT, classify_cells
from tourcast_dagster.tabular.layout.table import Table, find_column, get_column_labels
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.series.assembly import MAX_PERIODS
from tourcast_dagster.tabular.series.names import NamedTable
from tourcast_dagster.tabular.values.frequency import compute_period_starts, infer_spacing

_HEADING = "Count"
_UNSPECIFIED_MARKET = "Unspecified"
_INTERVALS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q"}


def append_count_column(grid: Grid) -> Grid:
    """Append a column that holds 1 in each record's row, so that the layout is detected as for any measure."""
    types = classify_cells(grid)
    text_counts = (types[:60] == TEXT).sum(axis=1)
    header = int(text_counts.argmax())
    # A footnote is a single text cell.
    is_record = ((types != EMPTY).sum(axis=1) > 1) | ((types != EMPTY) & (types != TEXT)).any(axis=1)
    is_record &= (np.arange(grid.height) > header) & ((types == TEXT).sum(axis=1) < text_counts[header])
    counts = grid.text.clear(grid.height).scatter(np.flatnonzero(is_record), "1").scatter(header, _HEADING)
    numbers = None if grid.numbers is None else grid.numbers.extend_constant(None, grid.height)
    return replace(grid, text=pl.concat([grid.text, counts], rechunk=True), numbers=numbers, field_counts=None)


def name_counted_series(table: Table, options: ReadOptions) -> NamedTable:
    """Select the appended column. Markets are in `market_column`, or else in the only column with a market heading."""
    table = replace(table, columns=np.array([table.grid.width - 1]))
    headings = table.get_column_headings()
    columns = [labels.index for labels in table.labels if labels.is_market]
    if options.market_column is not None:
        if (column := find_column(headings, options.market_column)) is None:
            choice = suggest_choice(options.market_column, filter(None, headings[:-1]))
            raise TourcastError(f"{table.grid.title} has no '{options.market_column}' for --market-column. {choice}")
        columns = [column]
    parts = words.format_names(labels.heading for labels in (table.year, table.periods, table.day) if labels)
    if len(columns) != 1:
        table.notes.insert(0, f"Rows were counted by {parts}, as one series. --market-column gives a series a market.")
        return NamedTable(table, None)
    market = get_column_labels(table.grid, columns[0], table.header)
    table.notes.insert(0, f"Rows were counted by {parts}; markets are in {market.title}.")
    return NamedTable(table, table.select_labels(market).fill_null(_UNSPECIFIED_MARKET))


def sum_row_counts(records: pl.DataFrame, file_name: str) -> pl.DataFrame:
    """Return one record per market and period of the file's span. A period without rows has a count of 0."""
    days = records["day"].to_numpy()
    unit = _infer_count_unit(np.unique(days), records["unit"][0])
    records = records.with_columns(day=pl.Series(compute_period_starts(days, unit)), unit=pl.lit(unit))
    periods = records.select(pl.date_range(pl.min("day"), pl.max("day"), _INTERVALS[unit]))
    markets = records.unique("market", keep="first", maintain_order=True).drop("day", "value")
    if len(markets) * len(periods) > MAX_PERIODS:
        raise TourcastError(f"{file_name}: the counts span more than the limit of {MAX_PERIODS:,} periods in all.")
    counts = records.group_by("market", "day").agg(pl.sum("value"))
    complete = markets.join(periods, how="cross").join(counts, on=["market", "day"], how="left", maintain_order="left")
    return complete.with_columns(pl.col("value").fill_null(0))


def _infer_count_unit(days: np.ndarray, format_unit: str) -> str:
    """Irregular dates are days, however sparse they are."""
    if format_unit != "day":
        return format_unit if format_unit in _INTERVALS else "month"
    is_weekly = not (np.diff(days).astype(int) % 7).any()
    is_monthly = (days.astype("datetime64[M]") == days).all()
    unit = infer_spacing(days).unit if is_weekly or is_monthly else None
    return unit if unit is not None and unit in _INTERVALS else "day"
