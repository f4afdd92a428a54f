"""Parsers for the user's lists of events, adjustments and targets."""

import re
from dataclasses import replace

import polars as pl

from tourcast_dagster.domain import observations
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.interface import ParseResult, Source
from tourcast_dagster.tabular import keywords
from tourcast_dagster.tabular.grid import format_column_letters
from tourcast_dagster.tabular.options import CellOptions
from tourcast_dagster.tabular.record_list import RecordList, read_record_list
from tourcast_dagster.tabular.values.date_formats import YEAR, is_date_like, parse_period


def _build_aliases(**headings: str) -> dict[str, list[str]]:
    return {role.removesuffix("_"): aliases.split(", ") for role, aliases in headings.items()}


_MARKET_ALIASES = _build_aliases(market=", ".join(["market", "markets", "country", "group", *sorted(keywords.MARKET)]))
_DATASET_ALIASES = _build_aliases(dataset="dataset, data set")
_RANGE_ALIASES = _build_aliases(
    from_="from, start, first, begin, starts, since, von, beginn, debut, desde, inicio",
    to="to, end, last, until, ends, through, till, finish, bis, ende, fin, hasta",
)
_PERIOD_ALIASES = _build_aliases(period="period, month, date, quarter, week, day, year")
_EVENT_ALIASES = (
    _build_aliases(known_on="known on, known, announced, as of, knownon")
    | _MARKET_ALIASES
    | _RANGE_ALIASES
    | _build_aliases(kind="kind, type, category, status, art")
    | _PERIOD_ALIASES
)
_ADJUSTMENT_ALIASES = (
    _DATASET_ALIASES
    | _MARKET_ALIASES
    | _RANGE_ALIASES
    | _build_aliases(
        percent="percent, percentage, pct, per cent, prozent",
        value="value, override, absolute, forecast, level, wert",
        change="change, adjustment, uplift, amount, impact",
        reason="reason, why, rationale, justification, comment, comments, note, notes, description, grund",
    )
    | _PERIOD_ALIASES
)
_TARGET_ALIASES = (
    _DATASET_ALIASES
    | _MARKET_ALIASES
    | _build_aliases(
        year="year, fy, period, jahr, annee, ano, anno, date",
        quarter="quarter, qtr, q, quartal, trimestre",
        month="month",
        target=", ".join(["target", "targets", "budget", "goal", "plan", "ziel", *sorted(keywords.VALUE - {"y"})]),
    )
)
# Cell formats are read only from .xlsx. In other workbooks, a number below this may be a percentage: 1.5 for 150%.
_MAX_AMBIGUOUS_FRACTION = 5
_INVALID_PERIOD = "is not a year or a quarter. Write it like 2026 or 2026-Q3."
_KINDS = {
    **{kind: kind for kind in ("temporary", "ongoing", "permanent", "planned")},
    "temp": "temporary",
    "break": "permanent",
    "levelshift": "permanent",
    "scheduled": "planned",
}


def _require_columns(records: RecordList, example: str, *role_groups: tuple[str, ...]) -> None:
    """Raise unless each of `role_groups` has a column, or if an unrecognized column may contain the markets."""
    headings = records.grid.get_row(records.header)
    unknown = [
        heading
        for column, heading in enumerate(headings)
        if heading and column not in records.columns.values() and not re.search(YEAR, heading)
    ]
    ignored_keywords = keywords.REMARK | keywords.RECORD_METADATA
    market_candidates = [heading for heading in unknown if not keywords.has_keyword(heading, ignored_keywords)]
    for roles in (*role_groups, *([("market",)] if market_candidates else [])):
        if records.columns.keys().isdisjoint(roles):
            raise TourcastError(
                f"{records.grid.title}, row {records.header + 1} has no column {' or '.join(map(repr, roles[:2]))}: "
                f"found {keywords.format_names(heading[:40] for heading in headings if heading)}. "
                f"Name the columns {example}."
            )
    if unknown:
        records.notes.append(f"Not used: {keywords.format_names(unknown)}.")
    if "market" not in records.columns:
        records.notes.append("There is no column of markets, so every row applies to all markets.")


def _read_dates(records: RecordList, *extra_roles: str) -> tuple[pl.Series, ...]:
    """Return each row's first and last day, and the dates of `extra_roles`. A `period` gives both first and last."""
    start = "from" if "from" in records.columns else "period"
    (first, period_end), (_, last), *others = records.read_date_ranges(start, "to", *extra_roles)
    records.reject_rows(first.is_null(), start, "the first date is missing. Write it like 2026-03 or 2026-03-15.")
    if "to" not in records.columns:
        if start == "from":
            _reject_unlabelled_dates(records)
        last = period_end if start == "period" else last
    records.reject_rows(last < first, "to", "the end, '{}', comes before the start. Correct one of them.")
    if last.has_nulls():
        open_rows = records.rows[last.is_null().to_numpy()]
        records.notes.append(f"No end is given in row {keywords.format_row_numbers(open_rows)}.")
    return first, last, *(end for _, end in others)


def _reject_unlabelled_dates(records: RecordList) -> None:
    for column in sorted(set(range(records.grid.width)) - set(records.columns.values())):
        texts = records.grid.get_column(column).gather(records.rows).drop_nulls()[:20]
        if len(texts) and all(map(parse_period, texts)):
            raise _build_header_error(records, column, "if these are end dates, name them 'to'.")


def _build_header_error(records: RecordList, column: int, problem: str) -> TourcastError:
    return TourcastError(f"{records.grid.format_location(records.header, column)}: {problem}")


def _build_result(records: RecordList, schema: pl.Schema, **columns: pl.Series) -> ParseResult:
    if not len(records.rows):
        records.notes.append("The list is empty.")
    rows = pl.DataFrame(columns).select(schema.names()).cast(schema)
    return ParseResult(rows, tuple(dict.fromkeys(records.notes)))


def _parse_events(file: File, options: CellOptions) -> ParseResult:
    records = read_record_list(file, options, "events", _EVENT_ALIASES)
    _require_columns(records, "market, from, to, kind, known_on", ("from", "period"), ("kind",))
    first, last, known_on = _read_dates(records, "known_on")
    kinds = []
    for index, text in enumerate(records.get_texts("kind")):
        if (kind := _KINDS.get("".join(keywords.split_words(text)))) is None:
            problem = f"'{text[:80]}' is not an event kind." if text else "the kind is missing."
            raise records.build_cell_error(index, "kind", f"{problem} {suggest_choice(text or '', _KINDS.values())}")
        kinds.append(kind)
    columns = {"market": records.read_markets(), "first": first, "last": last, "known_on": known_on}
    return _build_result(records, observations.EVENTS, **columns, kind=pl.Series(kinds, dtype=pl.String))


def _parse_adjustments(file: File, options: CellOptions) -> ParseResult:
    records = read_record_list(file, options, "adjustments", _ADJUSTMENT_ALIASES)
    change_roles = ("percent", "value", "change")
    _require_columns(records, "market, from, to, percent, value, reason", ("from", "period"), change_roles)
    first, last = _read_dates(records)
    percent, value = _read_percent_and_value(records)
    role = next(role for role in change_roles if role in records.columns)
    has_percent, has_value = percent.is_not_null(), value.is_not_null()
    records.reject_rows(~has_percent & ~has_value, role, "the row has neither a percent nor a value. Give one.")
    records.reject_rows(has_percent & has_value, "value", "the row has a percent too. Give only one.")
    records.reject_rows(percent < -100, role, "a decrease of more than 100% is not possible. Correct '{}'.")
    records.reject_rows(value < 0, "value", "a value replaces the forecast, so it cannot be '{}'. Use a percent.")
    reason = records.get_texts("reason").fill_null("").str.replace_all("\u00a0", " ")
    columns = {"market": records.read_markets(), "first": first, "last": last, "percent": percent, "value": value}
    return _build_result(
        records, observations.ADJUSTMENTS, **columns, reason=reason, dataset=records.get_texts("dataset")
    )


def _read_percent_and_value(records: RecordList) -> tuple[pl.Series, pl.Series]:
    """Return each row's percent and value. A cell displayed with a percent sign is a percent in any column."""
    percent, _ = _read_displayed_numbers(records, "percent")
    value, is_percent = _read_displayed_numbers(records, "value")
    records.reject_rows(is_percent & percent.is_not_null(), "value", "the row has a percent already. Give only one.")
    percent, value = percent.fill_null(value.set(~is_percent, None)), value.set(is_percent, None)
    if records.columns.keys().isdisjoint(("percent", "value")):
        percent, is_percent = _read_displayed_numbers(records, "change")
        problem = "'{}' can be a percent or a value. Add a % sign, or name the column 'percent' or 'value'."
        records.reject_rows(percent.is_not_null() & ~is_percent, "change", problem)
    return percent, value


def _read_displayed_numbers(records: RecordList, role: str) -> tuple[pl.Series, pl.Series]:
    """Return the numbers as displayed, and whether each has a percent sign. Excel stores 10% as 0.1."""
    numbers = records.read_numbers(role, counts=role == "value")
    has_sign = records.get_texts(role).str.contains("[%\uff05]").fill_null(False)
    if role not in records.columns or records.grid.sheet is None:
        return numbers, has_sign
    if records.formats is None:
        is_ambiguous = ~has_sign & (numbers.abs() < _MAX_AMBIGUOUS_FRACTION) & (numbers != 0)
        records.reject_rows(is_ambiguous, role, "{} may be formatted as a percentage. Save the file as .xlsx.")
        return numbers, has_sign
    column = format_column_letters(records.columns[role])
    is_percent_cell = [f"{column}{row + 1}" in records.formats.percent_cells for row in records.rows]
    is_scaled = ~has_sign & pl.Series(is_percent_cell, dtype=pl.Boolean)
    return (numbers * 100).round(10).zip_with(is_scaled, numbers), has_sign | is_scaled


def _parse_targets(file: File, options: CellOptions) -> ParseResult:
    records = read_record_list(file, options, "targets", _TARGET_ALIASES)
    if "month" in records.columns and records.get_texts("month").count():
        raise records.build_cell_error(0, "month", "targets are for years or quarters, not months. Sum the months.")
    headings, row_count = records.grid.get_row(records.header), len(records.rows)
    periods = {
        column: period for column, text in enumerate(headings) if (period := _parse_year_and_quarter(text or ""))
    }
    if periods and "year" not in records.columns:
        for column, heading in enumerate(headings):
            if column not in periods and is_date_like(heading):
                raise _build_header_error(records, column, f"'{heading}' {_INVALID_PERIOD}")
        label_columns = {role: column for role, column in records.columns.items() if column not in periods}
        _require_columns(replace(records, columns=label_columns), "market, year, quarter, target")
        parts = [
            _read_target_rows(replace(records, columns=label_columns | {"target": column}), [period] * row_count)
            for column, period in periods.items()
        ]
    else:
        _require_columns(records, "market, year, quarter, target", ("year", "quarter"), ("target",))
        parts = [_read_target_rows(records, [_read_target_period(records, index) for index in range(row_count)])]
    rows = pl.concat(parts).drop_nulls("target").with_columns(key=pl.col("market").str.to_lowercase())
    rows = rows.unique(["dataset", "key", "year", "quarter", "target"], keep="first", maintain_order=True)
    if len(duplicates := rows.filter(~pl.struct("dataset", "key", "year", "quarter").is_first_distinct())):
        index = duplicates["index"][0]
        raise records.grid.build_cell_error(index, "this market and period already have another target. Keep one.")
    return _build_result(records, observations.TARGETS, **rows.to_dict())


def _read_target_rows(records: RecordList, periods: list[tuple[int, int | None]]) -> pl.DataFrame:
    target = records.read_numbers("target", counts=True)
    records.reject_rows(target < 0, "target", "a target cannot be negative. Correct '{}'.")
    if null_count := target.null_count():
        records.notes.append(f"Skipped {null_count:,} empty targets.")
    rows = pl.DataFrame(periods, schema={"year": pl.Int32, "quarter": pl.Int32}, orient="row")
    rows = rows.with_columns(market=records.read_markets(), dataset=records.get_texts("dataset"))
    return rows.with_columns(target=target, index=records.get_cell_indices("target"))


def _read_target_period(records: RecordList, index: int) -> tuple[int, int | None]:
    row = int(records.rows[index])
    year, quarter = (
        (records.grid.get_cell(row, records.columns[role]) if role in records.columns else None) or ""
        for role in ("year", "quarter")
    )
    if period := _parse_year_and_quarter(quarter):
        return period
    if (period := _parse_year_and_quarter(year)) is None:
        role = "year" if "year" in records.columns else "quarter"
        text = year if role == "year" else quarter
        raise records.build_cell_error(index, role, f"'{text[:80]}' {_INVALID_PERIOD}")
    if number := re.fullmatch(r"(?:q|qtr|quarter|t)? ?0?([1-4])(?:\.0|q)?", keywords.fold_text(quarter)):
        return period[0], int(number[1])
    if quarter.strip("-") and not keywords.is_summary(quarter) and quarter.casefold() not in ("na", "n/a"):
        raise records.build_cell_error(index, "quarter", f"'{quarter[:80]}' is not a quarter. Write 1 to 4 or nothing.")
    return period


def _parse_year_and_quarter(text: str) -> tuple[int, int | None] | None:
    """Parse `2026`, `FY2026`, `Budget 2026` or `2026-Q3`. The quarter is None for a whole year."""
    text = re.sub(r"(?i)\b(targets?|budget|plan|goal)\b|(?<![a-z])(FY|CY)|\.0$", "", text.replace("_", " ")).strip()
    # A fiscal year is named after the year in which it ends.
    if year_range := re.search(rf"({YEAR}) ?[-/\u2013] ?(?:\d\d)?(\d\d)\b", text):
        year = int(year_range[1]) + 1
        text = text.replace(year_range[0], str(year)) if year % 100 == int(year_range[2]) and year % 100 > 12 else text
    parsed = parse_period(f"20{text}" if re.fullmatch(r"\d\d", text) and int(text) > 12 else text)
    if parsed is None or parsed.dmy is None or parsed.unit not in ("year", "quarter"):
        return None
    return parsed.dmy.year, (parsed.dmy.month + 2) // 3 if parsed.unit == "quarter" else None


EVENTS = Source(_parse_events, CellOptions)
ADJUSTMENTS = Source(_parse_adjustments, CellOptions)
TARGETS = Source(_parse_targets, CellOptions)
