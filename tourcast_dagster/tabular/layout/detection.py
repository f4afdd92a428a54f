"""Detection of the tables in a grid: long, wide with periods in rows or columns, or years by months."""

from itertools import pairwise

import numpy as np

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import (
    EMPTY,
    MISSING,
    NUMBER,
    TEXT,
    YEAR_NUMBER,
    is_number,
    is_time,
)
from tourcast_dagster.tabular.layout.headers import find_header
from tourcast_dagster.tabular.layout.metadata_header import build_metadata_layout, is_series_index
from tourcast_dagster.tabular.layout.period_columns import build_column_layout
from tourcast_dagster.tabular.layout.period_notations import normalize_periods
from tourcast_dagster.tabular.layout.period_rows import build_row_layout
from tourcast_dagster.tabular.layout.table import Table, find_column, format_missing_column_note
from tourcast_dagster.tabular.layout.time_axis import TimeAxis, find_time_axes
from tourcast_dagster.tabular.layout.year_labels import is_year_row


class NoTableError(TourcastError):
    """The grid contains no series, as on a sheet of notes."""


def find_tables(grid: Grid, date_column: str | None) -> list[Table]:
    """Return one table, or one per block if the header row recurs."""
    grid, types = normalize_periods(grid)
    if is_series_index(grid):
        raise NoTableError(f"{grid.title} lists series, but not their values. Choose a sheet of data with --sheet.")
    if table := build_metadata_layout(grid, types):
        return [table]
    axes = _require_time_axes(grid, types, date_column)
    starts = _find_block_starts(grid, types, axes)
    if len(starts) < 2:
        table = _build_table(grid, types, axes)
        if (
            date_column
            and not table.has_period_columns
            and not any(
                find_column(grid.get_row(row), date_column) is not None for row in range(min(table.rows[0] + 1, 100))
            )
        ):
            table.notes.append(format_missing_column_note("--date-column", date_column))
        return [table]
    tables = []
    for start, end in pairwise([0, *starts[1:], grid.height]):
        block, block_types = grid.slice_rows(start, end), types[start:end]
        if is_number(block_types).any():
            tables.append(_build_table(block, block_types, _require_time_axes(block, block_types, date_column)))
    return tables


def _require_time_axes(grid: Grid, types: np.ndarray, date_column: str | None) -> list[TimeAxis]:
    numbers = is_number(types)
    if not numbers.any():
        _raise_no_values(grid, types)
    if axes := find_time_axes(grid, types, date_column):
        return axes
    years = types == YEAR_NUMBER
    if any((years.sum(axis) > np.maximum(1, numbers.sum(axis) / 2)).any() for axis in (0, 1)):
        raise NoTableError(f"{grid.title} has years but no months. Give daily, weekly, monthly or quarterly values.")
    row = int(numbers.any(axis=1).argmax())
    raise NoTableError(
        f"{grid.title} has no column or row of dates that can be read: row {grid.row_offset + row + 1} holds "
        f"{words.format_names(cell[:40] for cell in grid.get_row(row) if cell)}. "
        "Write periods like 2019-01-31, 2019-01, 2019-Q1 or 2019-W05."
    )


def _raise_no_values(grid: Grid, types: np.ndarray) -> None:
    if grid.width == 1 and grid.height > 1:
        raise NoTableError(f"{grid.title} has only one column. Separate the columns with commas, semicolons or tabs.")
    digits = grid.text.str.contains(r"\d").fill_null(False).to_numpy() & (types.T.ravel() == TEXT)
    digits &= np.tile(is_time(types).any(axis=1), grid.width)
    if digits.any():
        index = int(digits.argmax())
        error = grid.build_cell_error(index, f"'{grid.text[index][:80]}' is not a number. Enter only the number.")
        raise NoTableError(str(error))
    raise NoTableError(
        f"{grid.title} has no rows with values. Give a table of periods and values, "
        "or --count-rows if each row is one booking."
    )


def _find_block_starts(grid: Grid, types: np.ndarray, axes: list[TimeAxis]) -> list[int]:
    axis = max(axes, key=lambda axis: axis.mask.sum())
    if axis.periods.is_row:
        headers = np.flatnonzero(is_time(types[:, axis.mask]).sum(axis=1) >= max(2, min(3, axis.mask.sum())))
        headers = headers[headers >= axis.periods.index]
        is_data = is_number(types[:, axis.mask]).sum(axis=1) > 0
        for row in headers.tolist():
            is_data[row - 1] &= row == 0 or not is_year_row(grid, types, row - 1, axis.mask)
    else:
        headers, is_data = _find_header_rows(grid, types, axis), axis.mask
    data = np.flatnonzero(is_data)
    preceding = np.searchsorted(data, headers)
    starts = [0] if len(headers) else []
    for count in np.unique(preceding[preceding > preceding[0]]) if len(headers) else ():
        end = int(data[count - 1]) + 1
        # A row of totals belongs to the preceding block.
        while not axis.periods.is_row and (types[end] == NUMBER).any() and end not in headers:
            end += 1
        starts.append(end)
    return starts


def _find_header_rows(grid: Grid, types: np.ndarray, axis: TimeAxis) -> np.ndarray:
    """Return the header and any later header rows, unless those only repeat it."""
    header = find_header(grid, types, axis)
    if header is None:
        return np.array([], int)
    corner = grid.get_cell(header, axis.periods.index)
    is_header = axis.periods.texts.eq_missing(corner).to_numpy() | ((types == YEAR_NUMBER).sum(axis=1) > 1)
    is_header &= ~axis.mask & ~(types == NUMBER).any(axis=1) & ((types != EMPTY).sum(axis=1) >= 2 - (corner is None))
    is_header &= (types[:, is_number(types[axis.mask]).any(axis=0)] > MISSING).any(axis=1)
    rows = np.flatnonzero(is_header)
    rows = rows[(rows > axis.mask.argmax()) & (rows < np.flatnonzero(axis.mask)[-1])]
    first = grid.get_row(header)
    return np.array([header, *rows] if axis.lacks_year or any(grid.get_row(row) != first for row in rows) else [header])


def _build_table(grid: Grid, types: np.ndarray, axes: list[TimeAxis]) -> Table:
    table = build_column_layout(grid, types, axes[0]) if axes[0].periods.is_row else build_row_layout(grid, types, axes)
    if not len(table.rows) or not len(table.columns):
        raise NoTableError(f"{grid.title} has periods but no values. Add a column of values.")
    _check_unquoted_commas(table, types)
    return table


def _check_unquoted_commas(table: Table, types: np.ndarray) -> None:
    """An unquoted 1,234 in a comma-separated file gives its row more fields than the header has."""
    grid = table.grid
    if grid.separator != "," or grid.field_counts is None or table.header is None:
        return
    end = grid.field_counts[[table.header, *(row.index for row in table.headings)]].max()
    rows = table.rows[grid.field_counts[table.rows] > end]
    if not len(rows):
        return
    is_split = is_number(types[rows, end:]).any(axis=1) & is_number(types[rows, end - 1])
    if len(rows) < len(table.rows):
        cells = grid.text.gather(grid.get_cell_indices(rows, range(grid.width)))
        prefixes, suffixes = (
            cells.str.contains(digits).fill_null(False).to_numpy().reshape(grid.width, -1)
            for digits in (r"^-?\d{1,3}$", r"^\d{3}(\.\d+)?$")
        )
        is_split |= (prefixes[:-1] & suffixes[1:]).any(axis=0)
    if is_split.any():
        raise grid.build_overflow_error(rows[is_split.argmax()], end)
