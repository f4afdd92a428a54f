"""A table with a detected layout: its value cells, and the rows and columns that label them."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from tourcast_dagster.tabular.grid import Grid, format_column_letters
from tourcast_dagster.tabular.keywords import MARKET, MEASURE, compute_name_key, format_names, has_keyword


@dataclass(frozen=True, eq=False)
class Labels:
    """One text per grid row, from column `index`; or, if `is_row`, one per grid column, from row `index`."""

    texts: pl.Series
    index: int
    is_row: bool = False
    heading: str | None = None

    def forward_fill(self) -> "Labels":
        """Copy each label into the empty cells after it, as merged cells display it."""
        return replace(self, texts=self.texts.forward_fill())

    def has_keyword(self, vocabulary: frozenset[str]) -> bool:
        return has_keyword(self.heading, vocabulary)

    @property
    def is_market(self) -> bool:
        return self.has_keyword(MARKET) and not self.has_keyword(MEASURE)

    @property
    def title(self) -> str:
        if self.heading:
            return format_names([self.heading])
        return f"row {self.index + 1}" if self.is_row else _format_column(self.index)


def get_column_labels(grid: Grid, column: int, header: int | None) -> Labels:
    return Labels(grid.get_column(column), column, False, None if header is None else grid.get_cell(header, column))


def get_row_labels(grid: Grid, row: int) -> Labels:
    return Labels(grid.text.gather_every(grid.height, row), row, is_row=True)


def format_missing_column_note(option: str, column: str) -> str:
    return f"The file has no '{column}', so {option} was not used."


def find_column(headings: list[str | None], name: str | None) -> int | None:
    """Return the column whose heading, or otherwise whose letter, is `name`."""
    if name is None:
        return None
    key = compute_name_key(name)
    matches = [column for column, heading in enumerate(headings) if heading == name]
    matches += [column for column, heading in enumerate(headings) if heading and compute_name_key(heading) == key]
    matches += [column for column in range(len(headings)) if format_column_letters(column) == name]
    return matches[0] if matches else None


@dataclass(frozen=True, eq=False)
class Table:
    grid: Grid
    # The values are the cells at `rows` by `columns`.
    rows: np.ndarray
    columns: np.ndarray
    # A cell's period is in `periods`, combined with `year` and `day` if those are separate.
    periods: Labels
    year: Labels | None = None
    day: Labels | None = None
    # The time unit named by the heading of `periods`.
    unit: str | None = None
    header: int | None = None
    # Columns of text, any of which may name the markets or drivers.
    labels: tuple[Labels, ...] = ()
    # Heading rows that name the value columns. Often empty if the columns are periods.
    headings: tuple[Labels, ...] = ()
    # Rows of attributes of the value columns, such as their unit, each with its own heading.
    metadata: tuple[Labels, ...] = ()
    # The columns `known_on` and `scenario` of drivers. Rows that differ in them are not duplicates.
    versions: tuple[Labels, ...] = ()
    # A line of text above the table.
    caption: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def has_period_rows(self) -> bool:
        return not self.periods.is_row or (self.year is not None and not self.year.is_row and self.year.index >= 0)

    @property
    def has_period_columns(self) -> bool:
        return self.periods.is_row or (self.year is not None and self.year.is_row)

    def select_labels(self, labels: Labels) -> pl.Series:
        """Return the labels of the table's own rows or columns."""
        return labels.texts.gather(self.columns if labels.is_row else self.rows)

    def broadcast_to_cells(self, texts: pl.Series, is_row: bool) -> pl.Series:
        """Repeat one text per row or column for each cell, in the order of `Grid.get_cell_indices`."""
        height, width = len(self.rows), len(self.columns)
        return texts.gather(np.repeat(np.arange(width), height) if is_row else np.tile(np.arange(height), width))

    def get_label_index(self, labels: Labels, cell_index: int) -> int:
        """Return the cell index of the label of the value at `cell_index`."""
        column, row = divmod(int(cell_index), self.grid.height)
        index = max(labels.index, 0)
        return column * self.grid.height + index if labels.is_row else index * self.grid.height + row

    def broadcast_labels(self, labels: Labels) -> pl.Series:
        return self.broadcast_to_cells(self.select_labels(labels), labels.is_row)

    def list_names(self, labels: Labels) -> list[str]:
        return self.select_labels(labels).drop_nulls().unique(maintain_order=True).to_list()

    def format_location(self, labels: Labels, position: int) -> str:
        """Locate the cell of a label column in the table's row `position`."""
        return self.grid.format_location(int(self.rows[position]), max(labels.index, 0))

    def fill_merged_labels(self, labels: Labels) -> pl.Series:
        """Return the labels, forward-filled if each is written only in the first of its rows."""
        texts = self.select_labels(labels)
        if labels.is_row or not texts.has_nulls() or (texts == texts.shift()).any():
            return texts
        if self._has_blank_levels(labels, texts):
            return texts
        start = (self.header if self.header is not None else -1) + 1
        return labels.texts.slice(start).forward_fill().gather(self.rows - start)

    def _has_blank_levels(self, labels: Labels, texts: pl.Series) -> bool:
        """Whether a label is empty where the group to its left starts. A merged cell does not span two groups."""
        outer = next((other for other in self.labels if other.index == labels.index - 1 >= 0), None)
        if outer is None:
            return False
        groups = self.select_labels(outer).forward_fill()
        starts = groups.ne_missing(groups.shift())
        is_outer = groups.n_unique() <= texts.n_unique() and 1 < starts.sum() < 0.7 * len(texts)
        return bool(is_outer and (starts & texts.is_null()).any())

    def filter_rows(self, keep: np.ndarray) -> "Table":
        """Keep the rows where `keep` is true, each with the labels that merged cells gave it."""
        labels = tuple(
            replace(item, texts=item.texts.clone().scatter(self.rows, self.fill_merged_labels(item)))
            for item in self.labels
        )
        return replace(self, rows=self.rows[keep], labels=labels)

    def count_keys(self, keys: list[Labels]) -> int:
        """Count the distinct combinations of period and `keys`."""
        return self.count_period_keys([self.fill_merged_labels(key) for key in keys])

    def count_period_keys(self, columns: list[pl.Series]) -> int:
        time_labels = [labels for labels in (self.periods, self.year, self.day) if labels and not labels.is_row]
        return _count_combinations([*map(self.select_labels, (*time_labels, *self.versions)), *columns])

    def find_heading_levels(self) -> list[Labels]:
        """Return the heading rows needed to distinguish the columns of one period."""
        known = [self.select_labels(labels) for labels in (self.periods, self.year) if labels and labels.is_row]
        levels = []
        for row in self.headings:
            # A heading that spans columns is written once.
            row = row.forward_fill() if len(self.headings) > 1 and self.select_labels(row).has_nulls() else row
            if _count_combinations([*known, self.select_labels(row)]) > _count_combinations(known):
                levels.append(row)
                known.append(self.select_labels(row))
        if not self.headings and not self.has_period_columns and len(self.columns) > 1:
            return [Labels(pl.Series([_format_column(column) for column in range(self.grid.width)]), 0, True)]
        return sorted(levels, key=lambda row: row.index)

    def get_column_headings(self) -> list[str | None]:
        """Return the heading of every grid column."""
        headings = [None] * self.grid.width if self.header is None else self.grid.get_row(self.header)
        label_headings = {labels.index: labels.heading for labels in self.labels}
        return [label_headings.get(column, heading) for column, heading in enumerate(headings)]

    def get_headings(self) -> list[str]:
        texts = self.select_labels(self.headings[0]).to_list() if self.headings else [None] * len(self.columns)
        return [text or _format_column(column) for text, column in zip(texts, self.columns, strict=True)]


def _format_column(column: int) -> str:
    return f"column {format_column_letters(column)}"


def _count_combinations(columns: list[pl.Series]) -> int:
    return pl.DataFrame({str(i): texts for i, texts in enumerate(columns)}).n_unique() if columns else 1
