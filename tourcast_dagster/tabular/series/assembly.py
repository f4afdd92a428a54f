"""Assembly of records into series: one spelling per name, one frequency, and one value per period."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.observations import VERSIONS
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.keywords import compute_name_key, format_names, normalize_name
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.values.frequency import Spacing, compute_period_starts, infer_spacing

MAX_SERIES = 200_000
# Counted from each series' first period to its last, gaps included, since that is what later steps hold in memory.
MAX_PERIODS = 100_000_000

_KEY = ["market", "driver"]
_RANK = {"day": 0, "week": 0, "month": 0, "quarter": 1, "year": 2}


@dataclass(frozen=True, eq=False)
class CellLocator:
    """Resolves a record to its source cell; the record's `grid` column indexes `grids`."""

    grids: Sequence[Grid]

    def format_location(self, record: dict[str, Any], column: str = "cell_index") -> str:
        grid = self.grids[record["grid"]]
        return grid.format_location(*reversed(divmod(record[column], grid.height)))

    def get_text(self, record: dict[str, Any], column: str = "cell_index") -> str:
        return str(self.grids[record["grid"]].text[record[column]])


def unify_spellings(names: pl.Series, notes: list[str]) -> pl.Series:
    """Replace names that differ only in case or whitespace by their most frequent spelling."""
    counts = names.rename("name").value_counts().sort("count", "name", descending=[True, False])
    by_key: dict[str, str] = {}
    spelling = {name: by_key.setdefault(compute_name_key(name), normalize_name(name)) for name in counts["name"]}
    if merged := [name for name, canonical in spelling.items() if normalize_name(name) != canonical]:
        notes.append(f"Read as other spellings of {format_names(map(spelling.get, merged))}: {format_names(merged)}.")
    return names if all(name == canonical for name, canonical in spelling.items()) else names.replace_strict(spelling)


def assemble_series(
    records: pl.DataFrame, cells: CellLocator, options: ReadOptions, notes: list[str], one_frequency: bool
) -> pl.DataFrame:
    """Return sorted records with `series`, `frequency` and `period`, without leading or trailing empty periods."""
    series_ids = records.select(_KEY).unique(maintain_order=True).with_row_index("series")
    if len(series_ids) > MAX_SERIES:
        raise TourcastError(f"{cells.grids[0].name} has more than the limit of {MAX_SERIES:,} series. Split it.")
    records = records.join(series_ids, on=_KEY, how="left", maintain_order="left")
    empty = series_ids.join(records.drop_nulls("value").select("series"), on="series", how="anti")
    if len(empty) == len(series_ids):
        raise TourcastError(f"{cells.grids[0].name} has periods but no values for them. Fill in the values.")
    if len(empty):
        notes.append(f"Skipped series with no values: {format_names(map(_format_name, empty.rows(named=True)))}.")
        records = records.join(empty, on="series", how="anti", maintain_order="left")
    records = _drop_coarser_periods(records, cells, notes)
    records = (_assign_common_frequency if one_frequency else _assign_frequencies)(records, cells, options, notes)
    records = _resolve_duplicates(_trim_empty_periods(records), cells, options, notes)
    _check_span(records, cells)
    return records


def _format_name(record: dict[str, Any]) -> str:
    return " of ".join(name for name in (record["driver"], record["market"]) if name)


def _drop_coarser_periods(records: pl.DataFrame, cells: CellLocator, notes: list[str]) -> pl.DataFrame:
    """Drop quarters and years listed among months, which are their totals."""
    if records["unit"].n_unique() == 1 and records["unit"][0] != "year":
        return records
    rank = pl.col("unit").replace_strict(_RANK, return_dtype=pl.Int8)
    finest = pl.when(pl.col("value").is_not_null()).then(rank).min().over("series")
    keep = records.select((rank <= finest) & (rank < _RANK["year"])).to_series()
    if not keep.any():
        raise _build_yearly_error(cells, records)
    skipped = records.filter(~keep, pl.col("value").is_not_null()).unique("date_index", maintain_order=True)
    if len(skipped):
        labels = format_names(cells.get_text(record, "date_index") for record in skipped[:100].rows(named=True))
        notes.append(f"Skipped values for longer periods: {labels}.")
    return records.filter(keep)


def _build_yearly_error(cells: CellLocator, records: pl.DataFrame) -> TourcastError:
    location = cells.format_location(records.row(0, named=True), "date_index")
    return TourcastError(f"{location}: the values are yearly. Give daily, weekly, monthly or quarterly values.")


def _infer_unit(days: np.ndarray, units: set[str]) -> Spacing:
    """Infer the time unit from the spacing of `days`, or from their format (`units`) if they are too few."""
    inferred = infer_spacing(days)
    if len(units) == 1 and (format_unit := min(units)) != "day":
        is_coarser = format_unit == "month" and inferred.unit in ("quarter", "year") and len(np.unique(days)) > 2
        return inferred if is_coarser or inferred.unit == format_unit else Spacing(format_unit)
    return inferred


def _resolve_frequency(records: pl.DataFrame, cells: CellLocator, options: ReadOptions, notes: list[str]) -> str:
    days, units = records["day"].unique().to_numpy(), set(records["unit"].unique())
    unit = _infer_unit(days, units).unit
    if options.frequency and (unit is None or (len(days) <= 2 and units == {"day"})):
        return str(options.frequency)
    if unit is None and len(days) <= 2 and _is_month_boundary(days):
        unit = "month"
    if unit == "year":
        raise _build_yearly_error(cells, records)
    if unit is None:
        location = cells.format_location(records.row(0, named=True), "date_index")
        raise TourcastError(
            f"{location}: the dates ({format_names(np.sort(days)[:4])}) are too few or too irregular to infer the "
            "frequency. Give --frequency day, week, month or quarter."
        )
    if options.frequency not in (None, unit):
        notes.append(f"The dates are one {unit} apart, so --frequency {options.frequency} was not used.")
    return unit


def _is_month_boundary(days: np.ndarray) -> bool:
    return any(((days + shift).astype("datetime64[M]") == days + shift).all() for shift in (0, 1))


def _group_by_dates(records: pl.DataFrame) -> pl.DataFrame:
    """Group the series by their non-null dates, so that each set of dates is examined once."""
    known = records.filter(pl.col("value").is_not_null())
    per_series = known.group_by("series").agg(pl.col("day").unique().sort(), pl.col("unit").unique().sort())
    per_series = per_series.with_columns(key=pl.col("day").list.eval(pl.element().hash() % 2**40).list.sum())
    return (
        per_series.group_by("key", pl.col("unit").list.join(" "))
        .agg(pl.col("series").sort(), pl.col("day").first())
        .sort(pl.col("series").list.first())
    )


def _assign_common_frequency(
    records: pl.DataFrame, cells: CellLocator, options: ReadOptions, notes: list[str]
) -> pl.DataFrame:
    unit = _resolve_frequency(records, cells, options, notes)
    date_sets = _group_by_dates(records)
    inferred = [
        (series[0], _infer_unit(days.to_numpy(), set(units.split())), len(days))
        for series, days, units in zip(date_sets["series"], date_sets["day"], date_sets["unit"], strict=True)
    ]
    # Quarterly values may be in a sheet that lists every month.
    if unit == "month" and all(spacing.unit == "quarter" and count >= 6 for _, spacing, count in inferred):
        unit = "quarter"
    for series, spacing, count in inferred:
        if spacing.unit not in (None, "year", unit) and spacing.coverage >= 0.9 and count >= 6:
            record = records.filter(series=series).row(0, named=True)
            raise TourcastError(
                f"{cells.format_location(record)}: '{_format_name(record)}' has one value a {spacing.unit}, but the "
                f"file has one a {unit}. A dataset has one frequency: move it to a separate file and --dataset."
            )
    return _assign_periods(records, unit)


def _assign_frequencies(
    records: pl.DataFrame, cells: CellLocator, options: ReadOptions, notes: list[str]
) -> pl.DataFrame:
    date_sets = _group_by_dates(records)
    groups: dict[tuple[str, int], list[int]] = {}
    for series, days, units in zip(date_sets["series"], date_sets["day"], date_sets["unit"], strict=True):
        spacing = _infer_unit(dates := days.to_numpy(), set(units.split()))
        unit = spacing.unit or ""
        if spacing.unit is None or len(dates) < 3 or spacing.coverage < 0.5:
            unit = unit if len(units.split()) == 1 and units != "day" and len(dates) < 3 else ""
        weekday = int(np.bincount(dates.astype(int) % 7).argmax()) if unit == "week" else 0
        groups.setdefault((unit, weekday), []).extend(series)
    parts = []
    for (unit, _), members in groups.items():
        part = records.filter(pl.col("series").is_in(members))
        if unit == "year":
            names = format_names(map(_format_name, part.unique("series", maintain_order=True).rows(named=True)))
            notes.append(f"Skipped yearly series: {names}.")
        else:
            parts.append(_assign_periods(part, unit or _resolve_frequency(part, cells, options, notes)))
    if not parts:
        raise _build_yearly_error(cells, records)
    return pl.concat(parts)


def _assign_periods(records: pl.DataFrame, unit: str) -> pl.DataFrame:
    days = records["day"].to_numpy()
    if unit == "week":
        # The empty cells of a daily sheet must not determine the first day of the week.
        records = records.filter(pl.col("value").is_not_null() | (days == _compute_week_starts(records, days)))
        days = records["day"].to_numpy()
    return records.with_columns(period=pl.Series(compute_period_starts(days, unit)), frequency=pl.lit(unit))


def _compute_week_starts(records: pl.DataFrame, days: np.ndarray) -> np.ndarray:
    weekday = np.bincount(days[records["value"].is_not_null().to_numpy()].astype(int) % 7).argmax()
    return days - (days.astype(int) - weekday) % 7


def _trim_empty_periods(records: pl.DataFrame) -> pl.DataFrame:
    if not records["value"].has_nulls():
        return records
    known = pl.when(pl.col("value").is_not_null()).then("period")
    return records.filter(pl.col("period").is_between(known.min().over("series"), known.max().over("series")))


def _resolve_duplicates(
    records: pl.DataFrame, cells: CellLocator, options: ReadOptions, notes: list[str]
) -> pl.DataFrame:
    key = ["series", "period", *(name for name in VERSIONS if name in records.columns)]
    value, rule = pl.col("value"), options.duplicates
    records = records.sort(*key, maintain_order=True)
    is_repeat = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).shift()))
    if not records.select(is_repeat.any()).item():
        return records
    records = records.filter(value.is_not_null() | ~value.is_not_null().any().over(key))
    repeated = records.filter(value.count().over(key) > 1)
    if rule is None and len(conflicts := repeated.filter(value != value.first().over(key))):
        second = conflicts.sort("grid", "cell_index").row(0, named=True)
        first = repeated.filter(pl.col(name).eq_missing(pl.lit(second[name])) for name in key).row(0, named=True)
        is_same_row = (first["grid"], first["date_index"]) == (second["grid"], second["date_index"])
        remedy = _suggest_duplicate_remedy(records.filter(series=second["series"]), is_same_row, options)
        raise TourcastError(
            f"{cells.format_location(second)}: '{_format_name(second)}' has two values for "
            f"{Frequency(second['frequency']).format_period(second['period'])}: {cells.get_text(second)} here and "
            f"{cells.get_text(first)} in {cells.format_location(first).rpartition(', ')[2]}. {remedy}"
        )
    if rule is None:
        _reject_equal_rows(records, cells)
    if len(repeated):
        resolution = f"--duplicates {rule} resolved them" if rule else "each was counted once, as its values agree"
        notes.append(f"{repeated.select(key).n_unique():,} periods were listed more than once: {resolution}.")
    resolved = getattr(value if rule in (None, "first", "last") else value.sort(), rule or "first")()
    other_columns = pl.exclude("value").last() if rule == "last" else pl.exclude("value").first()
    resolved = pl.when(value.count() > 0).then(resolved)
    return records.group_by(key, maintain_order=True).agg(other_columns, value=resolved)


def _suggest_duplicate_remedy(records: pl.DataFrame, is_same_row: bool, options: ReadOptions) -> str:
    """`records` are one series. A sum is not suggested for unnamed series, which may be totals or other measures."""
    if is_same_row:
        return "Two rows or columns have this name. Rename one, or read one column with --value-column and its letter."
    row_counts = records["period"].value_counts()["count"]
    usual_count = row_counts.mode().sort()[-1]
    is_regular = (
        usual_count > 1 and len(row_counts) >= 6 and 3 * (row_counts == usual_count).sum() > 2 * len(row_counts)
    )
    if is_regular and options.market_column is None:
        return (
            f"Most periods have {usual_count} rows, and no column distinguishes them. Add or fill in a column that "
            "names each row's market. If the rows are revisions of one value, give --duplicates first or last."
        )
    remedy = "Correct the file, or resolve all such duplicates with --duplicates first, last, sum, mean or max."
    return remedy if records["driver"][0] else f"{remedy} To count bookings instead, give --count-rows."


def _reject_equal_rows(records: pl.DataFrame, cells: CellLocator) -> None:
    """Raise for equal rows of demand that may be separate bookings.

    They are copies if they are in different tables, or if the series' values hardly ever coincide between periods.
    """
    value, period_count = pl.col("value"), pl.col("period").n_unique()
    is_distinctive = ((period_count >= 6) & (value.n_unique() >= 0.8 * period_count)).over("series") & (value >= 20)
    is_repeat = ~pl.struct("series", "period", "grid").is_first_distinct()
    if len(repeats := records.filter(is_repeat, ~is_distinctive, value > 0, pl.col("driver") == "")):
        record = repeats.row(0, named=True)
        raise TourcastError(
            f"{cells.format_location(record)}: '{_format_name(record)}' has the value {cells.get_text(record)} more "
            f"than once for {Frequency(record['frequency']).format_period(record['period'])}. Give --duplicates sum "
            "if each row counts, as bookings do, or --duplicates first if the rows are copies."
        )


def _check_span(records: pl.DataFrame, cells: CellLocator) -> None:
    days = (pl.col("period").max() - pl.col("period").min()).dt.total_days()
    periods_per_day = {str(unit): unit.periods_per_year / 365.25 for unit in Frequency}
    per_day = pl.col("frequency").first().replace_strict(periods_per_day)
    if records.group_by("series").agg(span=days * per_day)["span"].sum() > MAX_PERIODS:
        raise TourcastError(
            f"{cells.grids[0].name}: the series span more than the limit of {MAX_PERIODS:,} periods in all. "
            "Look for a mistyped year, or split the file."
        )
