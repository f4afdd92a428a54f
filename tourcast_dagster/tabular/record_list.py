"""A table with one record per row, whose columns are identified by heading, in any order."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from difflib import get_close_matches

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.formats.cell_formats import Formats, read_formats
from tourcast_dagster.tabular.formats.loading import read_selected_grids
from tourcast_dagster.tabular.grid import OLE, Grid, format_column_letters
from tourcast_dagster.tabular.options import CellOptions
from tourcast_dagster.tabular.values.date_formats import is_date_like, parse_period
from tourcast_dagster.tabular.values.dates import read_irregular_dates
from tourcast_dagster.tabular.values.numbers import ERROR_VALUE, MISSING, read_numbers

MAX_ENTRIES = 100_000
_MAX_HEADER_ROWS = 60
_SIGNIFICANT_IF_EMPTY = ("market", "dataset", "to", "known_on", "quarter")
_OPEN_ENDED = r"(?i)^(open|open[- ]ended|ongoing|present|now|today|onwards?|unknown|indefinite(ly)?|9999\D.*)$"


@dataclass(frozen=True, eq=False)
class RecordList:
    grid: Grid
    header: int
    # The column index of each role present in the file.
    columns: Mapping[str, int]
    rows: np.ndarray
    options: CellOptions
    formats: Formats | None = None
    notes: list[str] = field(default_factory=list)

    def get_texts(self, role: str) -> pl.Series:
        if role not in self.columns:
            return self.grid.text.clear(len(self.rows))
        return self.grid.get_column(self.columns[role]).gather(self.rows)

    def get_cell_indices(self, role: str) -> np.ndarray:
        return self.grid.get_cell_indices(self.rows, [self.columns.get(role, 0)])

    def build_cell_error(self, entry: int, role: str, problem: str) -> TourcastError:
        return TourcastError(f"{self.grid.format_location(self.rows[entry], self.columns.get(role, 0))}: {problem}")

    def reject_rows(self, is_invalid: pl.Series, role: str, problem: str) -> None:
        """Raise for the first row where `is_invalid`. `{}` in `problem` is replaced by the cell's text."""
        if len(invalid := is_invalid.fill_null(False).arg_true()):
            text = self.get_texts(role)[invalid[0]] or ""
            raise self.build_cell_error(invalid[0], role, problem.replace("{}", text[:80]))

    def read_markets(self) -> pl.Series:
        """Return the market names; null means all markets."""
        texts = self.get_texts("market")
        names = [None if text is None or _is_wildcard(text) else words.normalize_name(text) for text in texts]
        return pl.Series(names, dtype=pl.String)

    def read_numbers(self, role: str, counts: bool) -> pl.Series:
        if role not in self.columns:
            return pl.Series(dtype=pl.Float64).clear(len(self.rows))
        return read_numbers(self.grid, self.get_cell_indices(role), self.notes, self.options.decimal, counts)["value"]

    def read_date_ranges(self, *roles: str) -> list[tuple[pl.Series, pl.Series]]:
        """Return, for each role, the first and last day of the period in each cell."""
        texts = pl.concat(map(self.get_texts, roles))
        texts = texts.set(texts.str.contains(f"{MISSING}|{_OPEN_ENDED}").fill_null(False), None)
        indices = np.concatenate([self.get_cell_indices(role) for role in roles])

        def build_error(text: str, problem: str) -> TourcastError:
            return self.grid.build_cell_error(indices[(texts == text).arg_true()[0]], problem)

        dates = read_irregular_dates(texts, build_error, self.notes, self.options.date_order)
        last = pl.Series([day and _compute_last_day(day, unit) for day, unit in dates.rows()], dtype=pl.Date)
        size = len(self.rows)
        return [(dates["day"].slice(index * size, size), last.slice(index * size, size)) for index in range(len(roles))]


def _is_wildcard(name: str) -> bool:
    return name in ("*", "-") or words.is_grand_total(name)


def _compute_last_day(first: date, unit: str) -> date:
    next_start = date(first.year + 1, 1, 1) if unit == "year" else Frequency(unit).shift_period(first, 1)
    return next_start - timedelta(days=1)


def read_record_list(file: File, options: CellOptions, name: str, roles: Mapping[str, Sequence[str]]) -> RecordList:
    """Read the sheet whose header matches the most `roles`, each of which lists its synonyms by priority."""
    grids = read_selected_grids(file, options)
    candidates = [_parse_grid(grid, options, roles) for grid in grids]
    named = [records for records in candidates if name in (records.grid.sheet or "").casefold()]
    role_count = max(len(records.columns) for records in named or candidates)
    best, *ties = (records for records in named or candidates if len(records.columns) == role_count)
    if role_count and any(not other.grid.text.equals(best.grid.text) for other in ties):
        sheets = words.format_names(records.grid.sheet for records in (best, *ties))
        raise TourcastError(f"{file.name} has {name} on several sheets: {sheets}. Choose one with --sheet.")
    if len(best.rows) > MAX_ENTRIES:
        raise TourcastError(f"{best.grid.title} has more than the limit of {MAX_ENTRIES:,} {name}.")
    best.notes.extend(best.grid.notes)
    _reject_error_values(best, is_visible=not file.content.startswith(OLE))
    return _fill_merged_cells(replace(best, formats=read_formats(file, best.grid.sheet)))


def _reject_error_values(records: RecordList, is_visible: bool) -> None:
    """Raise for an error value such as #N/A. Unless `is_visible`, as in .xls, it is read as an empty cell."""
    below_header = replace(records, rows=np.arange(records.header + 1, records.grid.height))
    for role in (role for role in records.columns if role != "reason"):
        is_error = below_header.get_texts(role).str.contains(ERROR_VALUE)
        below_header.reject_rows(is_error, role, "the cell contains the error value {}. Correct its formula.")
        if not is_visible and role in _SIGNIFICANT_IF_EMPTY:
            problem = "this cell may be empty or contain an error value. Save the file as .xlsx, which shows which."
            records.reject_rows(records.get_texts(role).is_null(), role, problem)


def _fill_merged_cells(records: RecordList) -> RecordList:
    """Copy each vertically merged value to all its rows, since an empty market would mean all markets."""
    if records.formats is None:
        _reject_possible_merges(records)
        return records
    grid, source_indices = records.grid, np.arange(len(records.grid.text))
    columns = {format_column_letters(column): column for column in records.columns.values()}
    for letter, first, last in records.formats.merged:
        if letter in columns and records.header + 1 < first <= grid.height:
            offset = columns[letter] * grid.height
            source_indices[offset + first : offset + min(last, grid.height)] = offset + first - 1
    numbers = None if grid.numbers is None else grid.numbers.gather(source_indices)
    return replace(records, grid=replace(grid, text=grid.text.gather(source_indices), numbers=numbers))


def _reject_possible_merges(records: RecordList) -> None:
    """Merged ranges are read only from .xlsx, and in these columns an empty cell is significant."""
    problem = "this cell may be empty or merged with the one above. Save the file as .xlsx, which shows which."
    for role in _SIGNIFICANT_IF_EMPTY if records.grid.sheet is not None else ():
        texts = records.get_texts(role)
        records.reject_rows(texts.is_null() & texts.shift().is_not_null(), role, problem)


def _parse_grid(grid: Grid, options: CellOptions, roles: Mapping[str, Sequence[str]]) -> RecordList:
    candidates = [_match_headings(grid.get_row(row)[:200], roles) for row in range(min(grid.height, _MAX_HEADER_ROWS))]
    header = max(range(len(candidates)), key=lambda row: (len(candidates[row]), sum(map(bool, grid.get_row(row)))))
    columns = candidates[header]
    is_filled = grid.text.is_not_null().to_numpy().reshape(grid.width, grid.height)
    rows = np.flatnonzero(is_filled.any(axis=0) & (np.arange(grid.height) > header))
    records = RecordList(grid, header, columns, rows, options)
    if len(rows) > MAX_ENTRIES:
        return records
    headings = grid.get_row(header)
    cells = grid.to_frame()[rows].rows() if len(rows) else []
    note_rows = [row for row, values in zip(rows.tolist(), cells, strict=True) if _is_note_row(values, headings)]
    if note_rows:
        records.notes.append(f"Skipped rows of totals or notes: {words.format_row_numbers(note_rows)}.")
    rows = np.setdiff1d(rows, note_rows).astype(int)
    end = max((column for column, heading in enumerate(headings) if heading), default=grid.width) + 1
    if columns and grid.separator == "," and (overflows := is_filled[end:, rows].any(axis=0)).any():
        raise grid.build_overflow_error(rows[overflows.argmax()], end)
    return replace(records, rows=rows)


def _is_note_row(cells: Sequence[str | None], headings: Sequence[str | None]) -> bool:
    """Whether the row is a footnote, a row of units, a repeated header or a total."""
    texts = [cell for cell in cells if cell]
    if list(cells) == list(headings) or (len(texts) == 1 and not is_date_like(texts[0])):
        return True
    if not any(re.search(r"\d", text) for text in texts):
        return sum(len(text) > 3 for text in texts) < 2
    has_gaps = len(texts) < sum(map(bool, headings))
    return has_gaps and any(map(words.is_total, texts[:1])) and not any(map(parse_period, texts))


def _match_headings(headings: Sequence[str | None], roles: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Map each role to a column: by exact synonym, then by a heading that contains one, then by fuzzy match."""
    phrases = {column: _normalize_heading(text) for column, text in enumerate(headings) if text and len(text) < 60}
    columns: dict[str, int] = {}
    for is_match in (
        lambda synonym, phrase: synonym == phrase,
        lambda synonym, phrase: f" {synonym} " in f" {phrase} " and len(phrase.split()) <= 4,
        lambda synonym, phrase: len(synonym) > 4 and bool(get_close_matches(phrase, [synonym], cutoff=0.8)),
    ):
        for role, synonyms in roles.items():
            matches = (column for name in synonyms for column, phrase in phrases.items() if is_match(name, phrase))
            if role not in columns and (column := next(matches, None)) is not None:
                columns[role] = column
                del phrases[column]
    return columns


def _normalize_heading(heading: str) -> str:
    return " ".join(words.split_words(heading.replace("%", " percent ")))
