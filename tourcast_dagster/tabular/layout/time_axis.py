"""Detection of the row or columns of a grid that contain the periods."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.layout.cell_types import DATE, EMPTY, MISSING, PART, TEXT, YEAR_NUMBER, is_number, is_time
from tourcast_dagster.tabular.layout.table import Labels, find_column, get_column_labels, get_row_labels
from tourcast_dagster.tabular.values.date_formats import FIRST_YEAR, LAST_YEAR, parse_period
from tourcast_dagster.tabular.values.frequency import infer_spacing

# The rows scanned for a header, and the columns scanned for numeric dates.
_SCAN_LIMIT = 60
_UNIT_PREFIX = {"month": "M", "quarter": "Q", "week": "W"}


@dataclass(frozen=True, eq=False)
class TimeAxis:
    periods: Labels
    # Which rows (or columns, if `periods.is_row`) contain a period.
    mask: np.ndarray
    # Whether the labels lack their year.
    lacks_year: bool = False
    unit: str | None = None

    @property
    def distinct_count(self) -> int:
        return self.periods.texts.filter(self.mask).n_unique()


def find_time_axes(grid: Grid, types: np.ndarray, date_column: str | None) -> list[TimeAxis]:
    """Return the row of periods, or every column of periods; only `date_column` if that is one of them."""
    numbers, times = is_number(types), is_time(types)
    vertical = list(_find_period_columns(grid, types, numbers, times))
    if named := [axis for axis in vertical if _is_named(grid, axis, date_column)]:
        return named[:1]
    horizontal = _find_period_row(grid, types, numbers, times)
    # Above a column of dates, `M1` or `Q2` is a market name. Beside months, `2011/12` is a fiscal year.
    has_dates = any(map(_has_full_dates, vertical))
    if horizontal and horizontal.mask.sum() >= 3 and not (horizontal.lacks_year and has_dates):
        return [horizontal]
    if any(axis.distinct_count > 1 for axis in vertical):
        return vertical
    vertical += _find_unnamed_axes(grid, types, numbers)
    if any(axis.distinct_count > 1 for axis in vertical):
        return [axis for axis in vertical if _is_named(grid, axis, date_column)][:1] or vertical
    horizontal = horizontal or _find_numeric_row(grid, numbers)
    return [horizontal] if horizontal and (horizontal.mask.sum() > 1 or not vertical) else vertical


def _has_full_dates(axis: TimeAxis) -> bool:
    pairs = (re.fullmatch(r"(\d{4})[-/](\d\d)", text) for text in axis.periods.texts.filter(axis.mask).unique())
    is_fiscal_year = (pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)
    return not axis.lacks_year and axis.distinct_count > 2 and not all(is_fiscal_year)


def _is_named(grid: Grid, axis: TimeAxis, date_column: str | None) -> bool:
    if date_column is None:
        return False
    first = int(axis.mask.argmax())
    rows = range(max(first - 5, 0), first + 1)
    return any(find_column(grid.get_row(row), date_column) == axis.periods.index for row in rows)


def _find_period_columns(grid: Grid, types: np.ndarray, numbers: np.ndarray, times: np.ndarray) -> Iterator[TimeAxis]:
    has_values = numbers.any(axis=1)
    counts = times[has_values].sum(axis=0)
    texts = (types[has_values] == TEXT).sum(axis=0)
    is_axis = (counts > 0) & (counts >= texts / 2) & (2 * counts >= numbers.sum(axis=0))
    columns = np.flatnonzero(is_axis)[:_SCAN_LIMIT].tolist()
    for column in columns:
        lacks_year = bool((types[:, column] == PART).sum() > (types[:, column] == DATE).sum())
        mask = times[:, column].copy()
        # A date in the title has no values beside it, and the header's text below it.
        first = int((mask & has_values).argmax())
        above = np.flatnonzero(~mask[:first] & (types[:first, column] == TEXT))
        mask[: above[-1] if len(above) and mask[: above[-1]].sum() < 3 else 0] = False
        yield TimeAxis(get_column_labels(grid, column, None), mask, lacks_year)
    # Beside full dates, numbers under `Data` or `MO` are values.
    if any(grid.get_column(column).filter(types[:, column] == DATE).n_unique() > 2 for column in columns):
        return
    for column, heading in _find_time_headings(grid, types, numbers):
        labels = get_column_labels(grid, column, None)
        if not is_axis[column] and (axis := _parse_numeric_axis(labels, numbers[:, column], heading)):
            yield axis


def _find_time_headings(grid: Grid, types: np.ndarray, numbers: np.ndarray) -> Iterator[tuple[int, str]]:
    """Yield the numeric columns under a heading such as `Date` or `Month`."""
    columns = np.flatnonzero(numbers.any(axis=0))
    above = np.arange(min(grid.height, _SCAN_LIMIT))[:, None] < numbers.argmax(axis=0)[columns]
    positions, rows = np.nonzero(((types[:_SCAN_LIMIT, columns] == TEXT) & above).T)
    headings = grid.text.gather(columns[positions] * grid.height + rows)
    found = zip(columns[positions].tolist(), headings, strict=True)
    return iter({column: heading for column, heading in found if words.is_time_heading(heading)}.items())


def _find_unnamed_axes(grid: Grid, types: np.ndarray, numbers: np.ndarray) -> Iterator[TimeAxis]:
    has_years = ((types == YEAR_NUMBER).sum(axis=0) > numbers.sum(axis=0) / 2).any()
    has_years |= (types[:_SCAN_LIMIT] == YEAR_NUMBER).sum(axis=1).max() > 1
    for column in map(int, np.flatnonzero(numbers.any(axis=0))[:_SCAN_LIMIT]):
        axis = _parse_numeric_axis(get_column_labels(grid, column, None), numbers[:, column], None)
        if axis and (has_years or not axis.lacks_year):
            yield axis
            return


def _parse_numeric_axis(labels: Labels, numbers: np.ndarray, heading: str | None) -> TimeAxis | None:
    """Parse numbers as periods: 1 to 12, 201901 or Excel serial dates. Without `heading`, require a full sequence."""
    unit = words.parse_time_unit(heading)
    distinct = labels.texts.filter(numbers).unique(maintain_order=True)[:5000]
    floats = distinct.cast(float, strict=False)
    if unit not in ("day", "year"):
        seen = set(floats.to_list())
        unit = unit or ("month" if seen == set(range(1, 13)) else None)
        unit = unit or ("quarter" if heading and seen == set(range(1, 5)) else None)
        if unit in _UNIT_PREFIX and 2 * len(seen & set(range(1, 54))) > len(seen):
            return TimeAxis(labels, numbers & _is_between(labels.texts, 0, 999), lacks_year=True, unit=unit)
    if not heading and not all(parse_period(text) for text in distinct[:3]):
        return None
    parsed = [period for text in distinct if (period := parse_period(text, unit)) and period.unit != "year"]
    if heading:
        return TimeAxis(labels, numbers, unit=unit) if 2 * len(parsed) > len(distinct) else None
    coverage = infer_spacing(np.array([period.dmy for period in parsed], "datetime64[D]")).coverage
    return TimeAxis(labels, numbers) if len(parsed) >= max(3, 0.8 * len(distinct)) and coverage >= 0.7 else None


def is_calendar_column(labels: Labels, rows: np.ndarray) -> bool:
    """Whether numbers under a time heading are years, months, dates or a period counter, rather than values."""
    numbers = labels.texts.filter(rows).cast(float, strict=False).drop_nulls().unique().sort()
    if numbers.is_empty():
        return False
    low, high = numbers[0], numbers[-1]
    is_integer = bool((numbers % 1 == 0).all())
    is_sequence = high - low < 1.5 * len(numbers) + 6 and (0 <= low <= 366 or FIRST_YEAR <= low < LAST_YEAR)
    is_filled = rows & labels.texts.is_not_null().to_numpy()
    return (is_integer and is_sequence) or _parse_numeric_axis(labels, is_filled, None) is not None


def _is_between(texts: pl.Series, low: int, high: int) -> np.ndarray:
    return texts.cast(float, strict=False).is_between(low, high).fill_null(False).to_numpy()


def add_unit_prefix(axis: TimeAxis) -> Labels:
    """Return the period labels, with month 3 written as `M3`."""
    if not axis.lacks_year or axis.unit not in _UNIT_PREFIX:
        return axis.periods
    texts = axis.periods.texts.str.replace(r"^(\d{1,3})(\.0)?$", _UNIT_PREFIX[axis.unit] + "${1}")
    return replace(axis.periods, texts=texts)


def _find_period_row(grid: Grid, types: np.ndarray, numbers: np.ndarray, times: np.ndarray) -> TimeAxis | None:
    is_heading = times & (numbers.sum(axis=0) >= times.sum(axis=0)) & (numbers | (types == MISSING)).any(axis=0)
    counts = is_heading.sum(axis=1)
    if not counts.any():
        return None
    # Take the first such row, skipping a title's "from" and "to" dates.
    row = int((counts >= min(3, counts.max())).argmax())
    # A few markets whose names are also months, such as the codes MAR and JAN, do not make a row of months.
    if (types[row, is_heading[row]] == PART).all() and 4 * counts[row] < (types[row] == TEXT).sum():
        return None
    lacks_year = bool((types[row] == PART).sum() > (types[row] == DATE).sum())
    mask = times[row] & (is_heading[row] | ~times[row + 1 :].any(axis=0))
    return TimeAxis(get_row_labels(grid, row), mask, lacks_year)


def _find_numeric_row(grid: Grid, numbers: np.ndarray) -> TimeAxis | None:
    for row in map(int, np.flatnonzero(numbers[:_SCAN_LIMIT].sum(axis=1) >= 3)[:3]):
        if axis := _parse_numeric_axis(get_row_labels(grid, row), numbers[row], None):
            return axis
    return None


def select_time_axis(grid: Grid, types: np.ndarray, axes: list[TimeAxis], header: int | None) -> TimeAxis:
    """Return the finest of several period columns; raise if they conflict."""
    axes = [replace(axis, periods=get_column_labels(grid, axis.periods.index, header)) for axis in axes]
    axes = [replace(axis, unit=axis.unit or words.parse_time_unit(axis.periods.heading)) for axis in axes]
    for excluded in words.REMARK, words.MARKET | words.NAME:
        axes = [c for c in axes if c.unit or not c.periods.has_keyword(excluded)] or axes
    if len(axes) == 1:
        return axes[0]
    full = [axis for axis in axes if not axis.lacks_year]
    parts = [axis for axis in axes if axis.lacks_year]
    if parts and all(axis.distinct_count == 1 for axis in full):
        return max(parts, key=lambda axis: axis.distinct_count)
    best = max(full, key=lambda axis: (axis.distinct_count, not axis.periods.has_keyword(words.ENDING)))
    for other in full:
        pairs = pl.DataFrame({"a": best.periods.texts, "b": other.periods.texts}).filter(best.mask & other.mask)
        low, high = sorted((best.periods.index, other.periods.index))
        is_side_by_side = _has_values(types[:, low + 1 : high]) and _has_values(types[:, high + 1 : high + 2])
        if pairs.n_unique() > pairs["a"].n_unique() or (is_side_by_side and _is_separate_axis(pairs)):
            raise TourcastError(
                f"{grid.format_location(header or 0, other.periods.index)}: both {best.periods.title} and "
                f"{other.periods.title} contain dates. "
                "Choose one with --date-column, or save separate tables as separate files."
            )
    return best


def _has_values(types: np.ndarray) -> bool:
    return bool((2 * is_number(types).sum(axis=0) > (types != EMPTY).sum(axis=0)).any())


def _is_separate_axis(pairs: pl.DataFrame) -> bool:
    """Whether two date columns change together but have different values."""
    return 1 < pairs["b"].n_unique() == pairs.n_unique() and bool((pairs["a"] != pairs["b"]).any())
