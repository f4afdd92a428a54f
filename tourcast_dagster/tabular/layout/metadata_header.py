"""The layout of time-series workbooks such as the ABS's: a title per column, rows of metadata, and a series code."""

from dataclasses import replace

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import DATE, EMPTY, TEXT, is_number
from tourcast_dagster.tabular.layout.table import Labels, Table, get_column_labels, get_row_labels

_SERIES_CODE = r"(?i)^series[ _]?(id|code|key)$"
_MAX_HEADER_ROWS = 30


def is_series_index(grid: Grid) -> bool:
    """Whether the sheet only lists other sheets' series, with their first and last dates."""
    top = grid.slice_rows(0, min(grid.height, _MAX_HEADER_ROWS))
    codes, starts = (top.text.str.contains(p).arg_true() % top.height for p in (_SERIES_CODE, r"(?i)^series start$"))
    return not set(codes).isdisjoint(starts)


def build_metadata_layout(grid: Grid, types: np.ndarray) -> Table | None:
    """Return the table, if column A labels at least three rows of metadata and a series code above its dates."""
    first = int((types[:, 0] == DATE).argmax())
    if not 4 < first <= _MAX_HEADER_ROWS or not grid.get_column(0)[1:first].str.contains(_SERIES_CODE).any():
        return None
    columns = np.flatnonzero(is_number(types[first:]).any(axis=0) & (types[first - 1] != EMPTY))
    columns = columns[columns > 0]
    header_rows = [row for row in range(first) if len(columns) and (types[row, columns] != EMPTY).all()]
    if len(header_rows) < 4 or not (types[header_rows[0], columns] == TEXT).all():
        return None
    titles = get_row_labels(grid, header_rows[0])
    metadata = tuple(replace(get_row_labels(grid, row), heading=grid.get_cell(row, 0)) for row in header_rows[1:])
    rows = first + np.flatnonzero((types[first:, 0] == DATE) | is_number(types[first:, columns]).any(axis=1))
    periods = get_column_labels(grid, 0, None)
    return Table(grid, rows, columns, periods, header=titles.index, headings=_split_titles(titles), metadata=metadata)


def _split_titles(titles: Labels) -> tuple[Labels, ...]:
    """Split titles such as `Movements ;  Japan ;  Arrivals ;` into one heading row per part, the most varied first."""
    parts = titles.texts.str.strip_chars("; ").str.split(";").list.eval(pl.element().str.strip_chars("> "))
    count = max(parts.list.len().drop_nulls())
    levels = [replace(titles, texts=parts.list.get(index, null_on_oob=True).fill_null("")) for index in range(count)]
    return tuple(sorted(levels, key=lambda level: -level.texts.n_unique()))


def select_comparable_columns(table: Table) -> Table:
    """Keep the unadjusted series if adjusted ones are beside them, and raise if the rest differ in unit or type."""
    for row in table.metadata:
        is_type = words.split_words(row.heading)[-1:] in (("type",), ("adjustment",))
        if not is_type and not words.is_only_keyword(row.heading, words.UNIT):
            continue
        names = table.list_names(row)
        if len(names) > 1 and "Original" in names:
            table.notes.append(f"Read only where '{row.heading}' is 'Original'.")
            table = replace(table, columns=table.columns[(table.select_labels(row) == "Original").to_numpy()])
        elif len(names) > 1:
            raise TourcastError(
                f"{table.grid.format_location(row.index, 0)}: the series differ in {row.title}: "
                f'{words.format_names(names)}. Choose one, as with --where "{row.heading}={names[0]}".'
            )
    return table
