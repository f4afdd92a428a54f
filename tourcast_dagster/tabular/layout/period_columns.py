"""The layout with one period per column."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid, format_column_letters
from tourcast_dagster.tabular.layout.cell_types import DATE, EMPTY, PLAIN_YEAR, TEXT, is_number
from tourcast_dagster.tabular.layout.headers import find_caption, find_section_labels
from tourcast_dagster.tabular.layout.table import Labels, Table, get_column_labels, get_row_labels
from tourcast_dagster.tabular.layout.time_axis import TimeAxis, add_unit_prefix
from tourcast_dagster.tabular.layout.year_labels import (
    find_year_column,
    find_years_for_columns,
    is_summary_of_years,
    is_year_row,
)
from tourcast_dagster.tabular.values.date_formats import is_date_like, parse_period


def build_column_layout(grid: Grid, types: np.ndarray, axis: TimeAxis) -> Table:
    header, periods = axis.periods.index, add_unit_prefix(axis)
    below = np.arange(grid.height) > header
    rows = below & is_number(types[:, axis.mask]).any(axis=1)
    year, names = _find_years(grid, types, axis, rows) if axis.lacks_year else None, []
    if year is not None and year.is_row:
        rows[year.index] = False

    mask = axis.mask.copy()
    next_row = header + 1
    if next_row < grid.height and not rows[next_row] and (types[next_row, mask] == TEXT).all():
        # Each period may span several measures, such as arrivals and their change.
        names = [get_row_labels(grid, next_row)]
        spanned = (types[header] == EMPTY) & (types[next_row] == TEXT) & (np.arange(grid.width) > mask.argmax())
        spanned &= is_number(types[rows]).any(axis=0)
        periods, mask = periods.forward_fill(), mask | spanned
    notes: list[str] = []
    columns, is_label = _classify_columns(grid, types[rows], periods, mask, notes)
    if year is not None and not year.is_row and year.index >= 0:
        is_label[year.index] = False
    if year is not None and year.index >= 0:
        summaries = [text for text in year.texts.drop_nulls().unique() if is_summary_of_years(text)]
        keep = ~year.texts.is_in(summaries).fill_null(False).to_numpy()
        rows, columns = (rows, columns & keep) if year.is_row else (rows & keep, columns)

    def build_labels(column: int) -> Labels:
        above = [row for row in (header, header - 1, header + 1) if 0 <= row < grid.height and not rows[row]]
        return get_column_labels(grid, column, next((row for row in above if types[row, column] == TEXT), None))

    labels = [*map(build_labels, np.flatnonzero(is_label).tolist()), *find_section_labels(grid, types, below & ~rows)]
    table = Table(
        grid, np.flatnonzero(rows), np.flatnonzero(columns), periods, year, None, axis.unit, header, notes=notes
    )
    return replace(table, labels=tuple(labels), headings=tuple(names), caption=find_caption(grid, types, header))


def _find_years(grid: Grid, types: np.ndarray, axis: TimeAxis, rows: np.ndarray) -> Labels:
    header = axis.periods.index
    if header and is_year_row(grid, types, header - 1, axis.mask):
        return get_row_labels(grid, header - 1).forward_fill()
    return find_year_column(grid, types, rows, ~axis.mask, header) or find_years_for_columns(grid, types, axis)


def _classify_columns(
    grid: Grid, body: np.ndarray, periods: Labels, mask: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the period columns and the label columns. Malformed periods are kept, to be rejected later."""
    columns, is_label, skipped = mask.copy(), np.zeros_like(mask), []
    heading_counts = Counter(periods.texts.filter(~mask))
    first, last = np.flatnonzero(mask)[[0, -1]]
    for column in np.flatnonzero(~mask & (body != EMPTY).any(axis=0)).tolist():
        heading = periods.texts[column]
        has_values = is_number(body[:, column]).sum() > (body[:, column] >= DATE).sum()
        is_summary = words.is_summary(heading) or bool(re.match(PLAIN_YEAR, heading or ""))
        # A heading that recurs after each period, in any language, is that of a growth rate or a share.
        is_summary |= heading is not None and heading_counts[heading] >= max(3, mask.sum() / 2)
        if has_values and is_summary and words.parse_time_unit(heading) != "year":
            skipped.append(heading)
        elif has_values and (_is_period_like(heading) or first < column < last):
            columns[column] = True
        elif has_values and column > last and grid.get_column(column).str.contains(r"\d ?%$|^-\d|\d[.,]\d").any():
            # Unlike codes, percentages and decimals do not label their rows.
            skipped.append(heading or f"column {format_column_letters(column)}")
        else:
            is_label[column] = not (body[:, column] == DATE).all()
    if skipped:
        notes.append(f"Skipped columns that are not periods: {words.format_names(skipped)}.")
    return columns, is_label


def _is_period_like(heading: str | None) -> bool:
    """Whether `heading` is a malformed period, or a period followed by a word such as `draft`."""
    return is_date_like(heading, digits=False) or parse_period(" ".join((heading or "").split()[:-1])) is not None
