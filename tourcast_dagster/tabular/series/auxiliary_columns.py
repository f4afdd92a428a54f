"""Numeric columns that are not series: row numbers, codes, changes and shares."""

import re
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.layout.table import (
    Labels,
    Table,
    find_column,
    format_missing_column_note,
    get_column_labels,
)
from tourcast_dagster.tabular.series.key_columns import is_country_list, is_measure_column

_UNNAMED = re.compile(r"(?i)unnamed: ?\d+|__index_level_\d+__|__unnamed__\d+")
_COUNTER = re.compile(r"(?i)[\W_]*((row|record|time|obs|s|sl)?[\W_]*(id|idx|index|no|nr|number)?|t|x|n)[\W_]*")


def keep_columns(table: Table, keep: np.ndarray, reason: str) -> Table:
    if keep.all() or not keep.any():
        return table
    skipped = (heading for heading, is_kept in zip(table.get_headings(), keep, strict=True) if not is_kept)
    table.notes.append(f"{reason}: {words.format_names(skipped)}.")
    return replace(table, columns=table.columns[keep])


def drop_counters(table: Table) -> Table:
    """Drop row numbers, and columns without a heading if other columns have one."""
    if table.has_period_columns or len(table.columns) < 2:
        return table
    headings = table.select_labels(table.headings[0]).to_list() if table.headings else [None] * len(table.columns)
    is_grouped = len(table.headings) > 1 and len(table.find_heading_levels()) > 1

    def is_counter(column: int, heading: str | None) -> bool:
        is_unnamed = heading is None or bool(_UNNAMED.fullmatch(heading))
        if is_unnamed and table.headings and not is_grouped:
            return True
        if not is_unnamed and not _COUNTER.fullmatch(heading or ""):
            return False
        cells = table.grid.get_column(column).gather(table.rows).cast(pl.Int64, strict=False)
        if cells.has_nulls() or len(cells) < 3:
            return False
        is_id = (heading or "").lower().endswith("id") and bool((cells.diff() > 0).all()) and len(cells) > 11
        return is_id or set(cells.sort().diff().drop_nulls().unique()) == {1}

    keep = [not is_counter(column, heading) for column, heading in zip(table.columns.tolist(), headings, strict=True)]
    return keep_columns(table, np.array(keep), "Skipped row numbers and columns without a heading")


def drop_derived(table: Table) -> Table:
    """Drop the rows and columns of changes and shares."""
    for labels in (*table.headings[:1], *table.find_heading_levels(), *table.labels):
        texts = table.select_labels(labels)
        if labels.has_keyword(words.REMARK) or texts.n_unique() > 100_000:
            continue
        if not labels.is_row and not table.has_period_columns and not labels.has_keyword(words.MEASURE):
            continue
        distinct = texts.drop_nulls().unique(maintain_order=True)
        # Among measures, an average or a percentage is one more measure, which the user must be able to choose.
        is_measure_list = not labels.is_row and (labels.has_keyword(words.MEASURE) or is_measure_column(table, labels))
        derived = list(filter(words.is_comparison if is_measure_list else words.is_derived, distinct))
        # The average of the markets may be the total of a rate, which `detect_hierarchy` decides.
        if len(averages := list(filter(words.is_average_of_markets, derived))) == 1 < len(distinct) - len(derived):
            derived.remove(averages[0])
        keep = ~texts.is_in(derived).fill_null(False).to_numpy()
        if derived and keep.any() and (labels.is_row or _is_row_key(table, labels)):
            table.notes.append(f"Skipped changes, shares and averages: {words.format_names(derived)}.")
            dimension = "columns" if labels.is_row else "rows"
            table = replace(table, **{dimension: getattr(table, dimension)[keep]})
    return table


def _is_row_key(table: Table, labels: Labels) -> bool:
    """Whether `labels` identify their rows, rather than annotate rows that other labels identify."""
    others = [other for other in table.labels if other is not labels]
    return labels.is_market or all(table.count_keys([other]) < len(table.rows) for other in others)


def convert_code_columns(table: Table, market_column: str | None) -> tuple[Table, Labels | None]:
    """Convert columns of numeric codes to labels. Also return the labels that `market_column` names."""
    grid, headings = table.grid, table.get_column_headings()
    requested = find_column(headings, market_column)
    if requested is None and market_column:
        report_unknown_column(table, "--market-column", market_column, [other.heading or "" for other in table.labels])
    if not table.has_period_columns and len(table.columns) > 1:
        has_repeats = table.count_keys([]) <= 0.7 * len(table.rows)
        needs_labels = has_repeats and table.count_keys(list(table.labels)) <= 0.7 * len(table.rows)
        codes = [
            get_column_labels(grid, column, table.header)
            for column in table.columns.tolist()
            if column == requested or _is_code(table, column, headings[column], has_repeats, needs_labels)
        ][: len(table.columns) - 1]
        columns = np.setdiff1d(table.columns, [code.index for code in codes]).astype(int)
        table = replace(table, columns=columns, labels=(*table.labels, *codes))
    return table, next((labels for labels in table.labels if labels.index == requested), None)


def _is_code(table: Table, column: int, heading: str | None, has_repeats: bool, needs_labels: bool) -> bool:
    """Whether a numeric column holds labels. Its heading may instead be a market, such as `Airport` or `NO`."""
    if words.is_only_keyword(heading, words.REMARK):
        return True
    has_heading = words.is_only_keyword(heading, words.MARKET | words.CODE | words.NAME)
    if not has_heading and not needs_labels:
        return False
    labels = get_column_labels(table.grid, column, table.header)
    cells = table.select_labels(labels)
    if has_heading:
        is_country = heading in ("NO", "ID", "NR") and is_country_list(table.get_headings()) and len(table.columns) > 2
        return (has_repeats and not is_country) or cells.n_unique() == 1 < len(cells)
    if not cells.str.contains(r"^\d+$").all() or words.has_keyword(heading, words.VALUE):
        return False
    return 3 * cells.n_unique() <= len(cells) == table.count_keys([*table.labels, labels])


def report_unknown_column(table: Table, option: str, requested: str, choices: list[str]) -> None:
    """Raise if `requested` looks like a typo; otherwise add a note, since it may have been saved for another file."""
    if matches := get_close_matches(requested.casefold(), {choice.casefold() for choice in choices}, 1, 0.8):
        choice = next(choice for choice in choices if choice.casefold() == matches[0])
        raise TourcastError(f"{table.grid.title} has no column '{requested}' for {option}. Did you mean '{choice}'?")
    table.notes.append(format_missing_column_note(option, requested))
