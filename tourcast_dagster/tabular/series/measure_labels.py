"""The texts of a table that describe its values: percent signs, a unit column, headings and the caption."""

import numpy as np
import polars as pl

from tourcast_dagster.domain.measure import PERCENT_FORMAT
from tourcast_dagster.tabular import keywords
from tourcast_dagster.tabular.grid import Grid, format_column_letters
from tourcast_dagster.tabular.series.names import NamedTable

# A caption with one of these words may describe several measures, so it is no evidence.
_COUNT_WORDS = keywords.VALUE - keywords.GENERIC_VALUE - {"occupancy", "rooms"}


def read_measure_labels(named: NamedTable, cells: np.ndarray, is_fraction: bool) -> list[str]:
    """Return a description of the measure in each of `cells`, such as `occupancy rate; %`.

    A workbook's formats are slow to read, so they are read only if every value `is_fraction`.
    """
    table = named.table
    headings = [_get_constant(table.select_labels(row)) for row in table.headings]
    columns = [table.fill_merged_labels(labels) for labels in table.labels if labels.has_keyword(keywords.MEASURE)]
    headings += map(_get_constant, columns)
    # The caption of a long table may be the heading of its first label column.
    is_title = table.has_period_columns or all(labels.heading != table.caption for labels in table.labels)
    if is_title and not any(keywords.has_keyword(text, _COUNT_WORDS) for text in (*headings, table.caption)):
        headings.append(table.caption)
    if is_fraction and _has_percent_format(table.grid, cells):
        headings.append(PERCENT_FORMAT)
    has_sign = table.grid.text.gather(cells).str.contains(r"%\s*$").fill_null(False)
    return ["; ".join(dict.fromkeys(filter(None, [*headings, "%" * is_percent]))) for is_percent in has_sign]


def _has_percent_format(grid: Grid, cells: np.ndarray) -> bool:
    percent_cells = grid.read_percent_cells()
    indices = (divmod(cell, grid.height) for cell in cells.tolist())
    return any(
        f"{format_column_letters(column)}{row + grid.row_offset + 1}" in percent_cells for column, row in indices
    )


def _get_constant(texts: pl.Series) -> str | None:
    distinct = texts.drop_nulls().unique()
    return str(distinct[0]) if len(distinct) == 1 else None
