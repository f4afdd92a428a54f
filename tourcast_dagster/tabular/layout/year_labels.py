"""Detection of the years in a table whose months or quarters are written without them."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import DATE, EMPTY, FISCAL_YEAR, PLAIN_YEAR, WORDED_YEAR, YEAR_NUMBER
from tourcast_dagster.tabular.layout.table import Labels, get_column_labels, get_row_labels
from tourcast_dagster.tabular.layout.time_axis import TimeAxis
from tourcast_dagster.tabular.values.date_formats import YEAR


def find_years_for_rows(
    grid: Grid, types: np.ndarray, axis: TimeAxis, header: int | None, values: np.ndarray
) -> Labels | None:
    """Find the years of a column of months: in a heading row, another column, the same column or the caption."""
    if not axis.lacks_year:
        return None
    column = find_year_column(grid, types, axis.mask, np.arange(grid.width) != axis.periods.index, header)
    if column is not None and column.has_keyword(words.UNITS["year"]):
        return column
    for row in reversed(range(axis.mask.argmax())):
        years = get_row_labels(grid, row)
        year_count = (match_year_headings if row == header else match_years)(years)[values].sum()
        if 2 * year_count >= max(1, (types[row, values] != EMPTY).sum() - 2):
            return years if row == header else years.forward_fill()
    return column or _infer_years(grid, types, axis, header)


def find_years_for_columns(grid: Grid, types: np.ndarray, axis: TimeAxis) -> Labels:
    next_row = axis.periods.index + 1
    if next_row < grid.height and is_year_row(grid, types, next_row, axis.mask):
        other_cells = get_row_labels(grid, next_row).texts.filter(~axis.mask).drop_nulls()
        if all(words.parse_time_unit(cell) == "year" for cell in other_cells):
            return get_row_labels(grid, next_row).forward_fill()
    return _infer_years(grid, types, axis, axis.periods.index)


def match_year_headings(labels: Labels) -> np.ndarray:
    """Return which headings name one year: `2019` and `Arrivals 2019`, but not `Change 2019`."""
    candidates = labels.texts.filter(labels.texts.str.contains(WORDED_YEAR))
    with_words = [text for text in candidates if not words.is_summary(text)]
    return match_years(labels) | labels.texts.is_in(with_words).fill_null(False).to_numpy()


def match_years(labels: Labels) -> np.ndarray:
    return labels.texts.str.contains(f"{PLAIN_YEAR}|{FISCAL_YEAR}").fill_null(False).to_numpy()


def is_year_row(grid: Grid, types: np.ndarray, row: int, mask: np.ndarray) -> bool:
    labels = get_row_labels(grid, row)
    years = match_years(labels)
    filled_count = (types[row, mask] != EMPTY).sum()
    is_sparse = labels.texts.filter(years).n_unique() <= mask.sum() / 2 + 1
    return bool(years[mask].any() and 2 * years[mask].sum() > filled_count and is_sparse)


def find_year_column(
    grid: Grid, types: np.ndarray, rows: np.ndarray, subset: np.ndarray, header: int | None
) -> Labels | None:
    matches = []
    body = types[rows]
    is_candidate = subset & ((body == YEAR_NUMBER) | (body >= DATE)).any(axis=0)
    for column in np.flatnonzero(is_candidate | (subset & (np.arange(grid.width) < 10)))[:200].tolist():
        labels = get_column_labels(grid, column, header)
        is_fiscal = words.is_only_keyword(labels.heading, words.FISCAL)
        has_heading = is_fiscal or words.parse_time_unit(labels.heading) == "year"
        if has_heading or 2 * match_years(labels)[rows].sum() > (body[:, column] != EMPTY).sum():
            matches.append((not has_heading, column, labels.forward_fill()))
    return min(matches, key=lambda item: item[:2])[2] if matches else None


def _infer_years(grid: Grid, types: np.ndarray, axis: TimeAxis, header: int | None) -> Labels:
    """Infer years that are written once per year, as in `2019 Jan, Feb, Mar`, or once for the whole table."""
    years = axis.periods.texts.str.extract(rf"(?:^|\D)({YEAR})(?:\D|$)").forward_fill()
    if years[int(axis.mask.argmax())] is not None:
        return replace(axis.periods, texts=years)
    header_cells = grid.slice_rows(0, (header or 0) + 1).text.drop_nulls()
    for text in grid.sheet, *reversed(header_cells.to_list()):
        if len(matches := set(re.findall(rf"(?<!\d){YEAR}(?!\d)", text or ""))) == 1:
            return Labels(pl.repeat(matches.pop(), grid.height, eager=True), -1)
    first = int(axis.mask.argmax())
    cell = (axis.periods.index, first) if axis.periods.is_row else (first, axis.periods.index)
    raise TourcastError(f"{grid.format_location(*cell)}: '{grid.get_cell(*cell)}' has no year. Add a column of years.")


def is_summary_of_years(text: str) -> bool:
    return words.is_summary(text) and not re.match(PLAIN_YEAR, text) and not re.match(r"(?i)FY ?\d", text)
