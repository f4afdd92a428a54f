"""The columns `known_on` and `scenario` of a table of drivers, which identify the version of each row's values."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.keywords import format_names
from tourcast_dagster.tabular.layout.detection import find_tables
from tourcast_dagster.tabular.layout.table import Labels, Table
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.series.assembly import unify_spellings
from tourcast_dagster.tabular.values.dates import read_irregular_dates
from tourcast_dagster.tabular.values.numbers import ERROR_VALUE, MISSING

_HEADING_PATTERNS = {"known_on": r"(?i)^known[ _-]?on$", "scenario": r"(?i)^scenario$"}
_BASELINE_PATTERN = r"(?i)^(base|baseline|base[ _-]case)$"
_MAX_HEADER_ROWS = 60
_PERIOD_LENGTHS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "3mo", "year": "1y"}


def find_versioned_tables(grid: Grid, options: ReadOptions) -> list[Table]:
    """Like `find_tables`, with the version columns in `Table.versions` and excluded from layout detection."""
    columns = _find_version_columns(grid, options)
    if not columns:
        return find_tables(grid, options.date_column)
    indices = grid.get_cell_indices(np.arange(grid.height), sorted(columns.values()))
    numbers = None if grid.numbers is None else grid.numbers.clone().scatter(indices, None)
    tables = find_tables(
        replace(grid, text=grid.text.clone().scatter(indices, None), numbers=numbers), options.date_column
    )
    return [
        replace(
            table,
            versions=tuple(
                Labels(grid.get_column(column).slice(table.grid.row_offset - grid.row_offset), column, heading=name)
                for name, column in columns.items()
            ),
        )
        for table in tables
    ]


def _find_version_columns(grid: Grid, options: ReadOptions) -> dict[str, int]:
    """Return each version column's index, except those that a read option names."""
    height = min(grid.height, _MAX_HEADER_ROWS)
    cells = grid.text.gather(grid.get_cell_indices(range(height), range(grid.width)))
    named = pl.Series([*options.where, options.date_column, options.market_column], dtype=pl.String)
    columns: dict[str, int] = {}
    for name, pattern in _HEADING_PATTERNS.items():
        for index in [] if named.str.contains(pattern).any() else cells.str.contains(pattern).arg_true().to_list():
            # Unlike a title such as "Scenario, High", a header row also has the headings of a period and a value.
            if cells.gather_every(height, index % height).count() > 2:
                columns.setdefault(name, index // height)
    return columns


def read_versions(table: Table, options: ReadOptions) -> list[pl.Series]:
    """Return `known_on` and `scenario` for each value cell of `table`, where it has those columns."""
    columns = []
    for labels in table.versions:
        texts = table.select_labels(labels)
        if len(errors := texts.str.contains(ERROR_VALUE).arg_true()):
            location = table.format_location(labels, errors[0])
            raise TourcastError(f"{location}: the cell contains the error value {texts[errors[0]]}. Correct it.")
        values = _read_known_on(table, labels, options) if labels.heading == "known_on" else _read_names(table, texts)
        columns.append(table.broadcast_to_cells(values, is_row=False).alias(str(labels.heading)))
    return columns


def _read_known_on(table: Table, labels: Labels, options: ReadOptions) -> pl.Series:
    """A month, a quarter or a year denotes its last day, which prevents look-ahead."""
    texts = table.select_labels(labels)
    texts = texts.set(texts.str.contains(MISSING).fill_null(False), None)
    if not texts.count():
        return texts.cast(pl.Date)

    def build_error(text: str, problem: str) -> TourcastError:
        return TourcastError(f"{table.format_location(labels, (texts == text).arg_true()[0])}: {problem}")

    dates = read_irregular_dates(texts, build_error, table.notes, options.date_order)
    period_length = pl.col("unit").cast(pl.String).replace_strict(_PERIOD_LENGTHS, default="1d")
    known_on = dates.select(pl.col("day").dt.offset_by(period_length) - timedelta(days=1)).to_series()
    table.notes.append(f"Values are dated by 'known_on', from {known_on.min()!s} to {known_on.max()!s}.")
    return known_on


def _read_names(table: Table, texts: pl.Series) -> pl.Series:
    names = unify_spellings(texts.str.replace(_BASELINE_PATTERN, "").fill_null(""), table.notes).replace("", None)
    if names.count():
        table.notes.append(f"Scenarios: {format_names(names.drop_nulls().unique(maintain_order=True))}.")
    return names
