"""Detection of a table's header, caption and section titles."""

import numpy as np

from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import DATE, EMPTY, MISSING, NUMBER, TEXT, is_number
from tourcast_dagster.tabular.layout.table import Labels, get_row_labels
from tourcast_dagster.tabular.layout.time_axis import TimeAxis
from tourcast_dagster.tabular.values.date_formats import is_date_like

_MAX_HEADER_ROWS = 18


def find_header(grid: Grid, types: np.ndarray, axis: TimeAxis) -> int | None:
    """Return the row above the first period that names the most columns."""
    first = int(axis.mask.argmax())
    is_used = (types[axis.mask] != EMPTY).any(axis=0)
    has_values = is_number(types[axis.mask]).sum(axis=0) > 0
    has_values[axis.periods.index] = False

    def score_row(row: int) -> tuple[int, bool, int]:
        cells = grid.get_row(row)
        corner = cells[axis.periods.index]
        is_time_heading = words.is_time_heading(corner)
        if not is_time_heading and (types[row, has_values] == NUMBER).any():
            # Headings may be numeric codes, but only in the top row, and not beside a malformed date or `Total`.
            is_top = not (types[:row, has_values] != EMPTY).any()
            if is_date_like(corner) or words.is_summary(corner) or not is_top:
                return 0, False, row
        if not (types[row, has_values] > MISSING).any() and not is_time_heading:
            return 0, False, row
        names = {cells[column] for column in np.flatnonzero(is_used & (types[row] != EMPTY) & (types[row] != DATE))}
        return len(names) + 2 * is_time_heading, is_time_heading, row

    rows = np.flatnonzero((types[:first] != EMPTY).any(axis=1))[-_MAX_HEADER_ROWS:]
    score, _, row = max(map(score_row, rows.tolist()), default=(0, False, 0))
    return row if score else None


def find_heading_rows(grid: Grid, types: np.ndarray, header: int, first: int, values: np.ndarray) -> list[Labels]:
    """Return the header row, then the adjacent rows that may group its columns."""
    adjacent = [row for row in (header - 1, header + 1, header + 2) if 0 <= row < first]
    adjacent = [row for row in adjacent if (types[row, values] > MISSING).any() and not (types[row] == NUMBER).any()]
    return [get_row_labels(grid, header), *(get_row_labels(grid, row).forward_fill() for row in adjacent)]


def find_section_labels(grid: Grid, types: np.ndarray, lacks_values: np.ndarray) -> list[Labels]:
    """Return the labels that are alone in their rows, each applied to the rows below it."""
    is_title = lacks_values & ((types != EMPTY).sum(axis=1) == 1) & (types == TEXT).any(axis=1)
    if not is_title.any():
        return []
    first = int(lacks_values.argmax())
    # The first section's title may precede the header.
    above = np.flatnonzero(((types[:first] != EMPTY).sum(axis=1) == 1) & (types[:first] == TEXT).any(axis=1))
    is_title[above[-1:]] = True
    rows = np.flatnonzero(is_title)
    columns = (types[rows] == TEXT).argmax(axis=1)
    texts = grid.text.clear(grid.height).scatter(rows, grid.text.gather(columns * grid.height + rows))
    return [Labels(texts.forward_fill(), -1, heading="the section titles")]


def find_caption(grid: Grid, types: np.ndarray, header: int | None) -> str | None:
    for row in reversed(range(header or 0)):
        if (types[row] != EMPTY).sum() == 1 and (types[row] == TEXT).any():
            return grid.get_cell(row, int((types[row] == TEXT).argmax()))
    cells = grid.get_row(header) if header is not None else []
    return next((cell for cell in cells[:1] if not words.is_time_heading(cell)), None)
