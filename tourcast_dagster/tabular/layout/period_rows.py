"""The layout with one period per row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import DATE, EMPTY, NUMBER, YEAR_NUMBER, is_number
from tourcast_dagster.tabular.layout.headers import find_caption, find_header, find_heading_rows, find_section_labels
from tourcast_dagster.tabular.layout.table import Labels, Table, get_column_labels
from tourcast_dagster.tabular.layout.time_axis import TimeAxis, add_unit_prefix, is_calendar_column, select_time_axis
from tourcast_dagster.tabular.layout.year_labels import find_years_for_rows, match_year_headings, match_years
from tourcast_dagster.tabular.values.date_formats import is_date_like


def build_row_layout(grid: Grid, types: np.ndarray, axes: list[TimeAxis]) -> Table:
    header = find_header(grid, types, max(axes, key=lambda axis: axis.mask.sum()))
    axis = select_time_axis(grid, types, axes, header)
    headings = [None] * grid.width if header is None else grid.get_row(header)
    below = np.arange(grid.height) > (-1 if header is None else header)
    axis = replace(axis, mask=axis.mask & below)
    body = types[axis.mask]
    number_counts, text_counts = is_number(body).sum(axis=0), (body >= DATE).sum(axis=0)
    is_axis = np.array([words.is_time_heading(heading) for heading in headings])
    for column in np.flatnonzero(is_axis & (number_counts > text_counts)).tolist():
        is_axis[column] = is_calendar_column(get_column_labels(grid, column, header), axis.mask)
    # A market's code may be a month's name, as `MAR` and `M1` are.
    is_axis[[axis.periods.index, *(other.periods.index for other in axes if not other.lacks_year)]] = True

    year = day = None
    is_value = (number_counts > 0) & (number_counts >= text_counts) & ~is_axis
    if axis.lacks_year or axis.unit == "month":
        year = find_years_for_rows(grid, types, axis, header, is_value)
    if year is not None and not year.is_row and year.index >= 0:
        is_value[year.index], is_axis[year.index] = False, True
        if day := _find_day_column(grid, body, header):
            is_value[day.index], is_axis[day.index] = False, True
    is_label = ~is_value & ~is_axis & (body != EMPTY).any(axis=0)
    labels = [get_column_labels(grid, column, header) for column in np.flatnonzero(is_label).tolist()]

    notes: list[str] = []
    has_values = below & is_number(types[:, is_value]).any(axis=1)
    year_columns = [year] if year and not year.is_row else []
    periods, rows = _select_rows(grid, types, axis, has_values, labels + year_columns, notes)
    names = [] if header is None else find_heading_rows(grid, types, header, int(axis.mask.argmax()), is_value)
    table = Table(grid, rows, np.flatnonzero(is_value), periods, year, day, axis.unit, header, notes=notes)
    if year is not None and year.is_row:
        table = replace(table, columns=_select_year_columns(grid, year, is_value, notes))
        names = [row for row in names if row.index != year.index]
    labels += find_section_labels(grid, types, below & ~has_values & ~axis.mask)
    return replace(table, labels=tuple(labels), headings=tuple(names), caption=find_caption(grid, types, header))


def _find_day_column(grid: Grid, body: np.ndarray, header: int | None) -> Labels | None:
    for column in range(grid.width if header is not None else 0):
        labels = get_column_labels(grid, column, header)
        is_day = words.parse_time_unit(labels.heading) == "day"
        # Beside a year and a month, `Date` may be the day of the month.
        if words.is_time_heading(labels.heading) and words.split_words(labels.heading)[-1] == "date":
            is_day = labels.texts.cast(float, strict=False).drop_nulls().is_in(np.arange(1.0, 32.0)).all()
        if is_day and (body[:, column] == NUMBER).any():
            return labels
    return None


def _select_year_columns(grid: Grid, year: Labels, is_value: np.ndarray, notes: list[str]) -> np.ndarray:
    keep = is_value & match_year_headings(year)
    for column in np.flatnonzero(is_value & ~keep).tolist():
        text = year.texts[column]
        keep[column] = text is not None and text.isdigit()
    if (is_value & ~keep).any():
        notes.append(f"Skipped columns that are not years: {words.format_names(year.texts.filter(is_value & ~keep))}.")
    return np.flatnonzero(keep)


def _select_rows(
    grid: Grid, types: np.ndarray, axis: TimeAxis, has_values: np.ndarray, labels: list[Labels], notes: list[str]
) -> tuple[Labels, np.ndarray]:
    """Return the period labels and the rows, without totals and notes. Malformed dates are kept, to be rejected."""
    periods = add_unit_prefix(axis)
    blank = has_values & (types[:, periods.index] == EMPTY)
    keep = axis.mask | has_values
    if labels and blank.sum() >= max(2, 0.3 * keep.sum()):
        periods, blank = periods.forward_fill(), np.zeros_like(blank)
    else:
        blank[: np.flatnonzero(axis.mask)[-1]] = False

    def match_rows(column: Labels, predicate: Callable[[str], bool], subset: np.ndarray) -> np.ndarray:
        matches = [text for text in column.texts.filter(subset).drop_nulls().unique() if predicate(text)]
        return subset & column.texts.is_in(matches).fill_null(False).to_numpy()

    undated = keep & ~axis.mask
    summary = match_rows(periods, words.is_summary, undated)
    if (years := undated & (types[:, periods.index] == YEAR_NUMBER)).sum() or axis.lacks_year:
        summary |= years
    for column in labels:
        summary |= match_rows(column, words.is_summary, undated & periods.texts.is_null().to_numpy())
        blank &= column.texts.is_null().to_numpy() | match_years(column)
        if column.has_keyword(words.UNITS["year"]):
            summary |= match_rows(column, words.is_summary, keep)
    # Below the table, undated values are totals or footnotes if a gap or a keyword separates them.
    is_after = np.arange(grid.height) > np.flatnonzero(axis.mask)[-1]
    is_detached = np.logical_or.accumulate(is_after & ~has_values)
    summary |= blank | match_rows(periods, lambda text: not is_date_like(text, digits=False), undated & is_detached)
    for column in periods, *labels[:1]:
        summary |= match_rows(column, words.is_footnote, undated & is_after)
    if summary.any():
        skipped = words.format_row_numbers(np.flatnonzero(summary) + grid.row_offset)
        notes.append(f"Skipped rows of totals or notes: {skipped}.")
    return periods, np.flatnonzero(keep & ~summary)
