"""The `where` and `rename` options, which select a file's series and map their names to market names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.tabular.keywords import compute_name_key, format_names
from tourcast_dagster.tabular.layout.table import Labels, Table, find_column, get_column_labels


def filter_tables(tables: list[Table], where: Mapping[str, Sequence[str]]) -> list[Table]:
    """Keep the rows that have one of the listed values in every column of `where`, and the tables with such rows."""
    for column, values in where.items():
        labels = [_find_labels(table, column) for table in tables]
        texts = [table.fill_merged_labels(item) for table, item in zip(tables, labels, strict=True)]
        matches = _match_values(tables[0], column, values, pl.concat(texts).drop_nulls().unique(maintain_order=True))
        masks = [item.fill_null("").is_in(matches).to_numpy() for item in texts]
        tables = [_apply_mask(*item) for item in zip(tables, labels, masks, strict=True) if item[2].any()]
        if not tables:
            raise TourcastError(f"No row has an empty '{column}'. Correct --where.")
    return tables


def _find_labels(table: Table, name: str) -> Labels:
    """Return the column, or the heading row, that `name` identifies."""
    headings = table.get_column_headings()
    if (column := find_column(headings, name)) is not None:
        known = (labels for labels in table.labels if labels.index == column)
        return next(known, get_column_labels(table.grid, column, table.header))
    for row in table.metadata:
        if row.heading and compute_name_key(row.heading) == compute_name_key(name):
            return row
    choices = [labels.heading for labels in (*table.labels, *table.metadata) if labels.heading]
    raise TourcastError(f"{table.grid.title} has no column '{name}' for --where. {suggest_choice(name, choices)}")


def _match_values(table: Table, column: str, values: Sequence[str], distinct: pl.Series) -> list[str]:
    """Return the cell texts that equal one of `values`. Raise if there is none, or if a value looks like a typo."""
    keys = {text: compute_name_key(text) for text in (*distinct, "")}
    requested = {compute_name_key(value): value for value in values}
    matches = [text for text, key in keys.items() if key in requested]
    others = [text for text in distinct if text not in matches]
    for value in (value for key, value in requested.items() if key not in keys.values()):
        problem = f"{table.grid.title} has no selected row with '{value}' in '{column}'"
        if not matches or get_close_matches(value, others, 1, 0.85):
            raise TourcastError(f"{problem}, as --where requires. {suggest_choice(value, others)}")
        table.notes.append(f"{problem}.")
    table.notes.append(f"Read only where '{column}' is {format_names(matches)}.")
    return matches


def _apply_mask(table: Table, labels: Labels, keep: np.ndarray) -> Table:
    if labels.is_row:
        return replace(table, columns=table.columns[keep])
    # A numeric column that selects rows, such as `is_cancelled`, is not a measure.
    columns = table.columns[table.columns != labels.index]
    return replace(table.filter_rows(keep), columns=columns if len(columns) else table.columns)


def rename_markets(names: pl.Series, rename: Mapping[str, str], notes: list[str]) -> pl.Series:
    """Replace each name that is a key of `rename`, ignoring case and whitespace."""
    if not rename:
        return names
    new_names = {compute_name_key(old): new for old, new in rename.items()}
    keys = {name: compute_name_key(name) for name in names.drop_nulls().unique()}
    present = set(keys.values())
    if unused := [old for old in rename if compute_name_key(old) not in present]:
        notes.append(f"Not renamed, since the file has no such market: {format_names(unused)}.")
    return names.replace({name: new_names[key] for name, key in keys.items() if key in new_names})
