"""Parsing of a sequence of date cells, resolving each one's ambiguity from the others."""

import re
from collections.abc import Callable
from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular.values.date_formats import FIRST_YEAR, LAST_YEAR, TIME_OF_DAY, ParsedPeriod, parse_period
from tourcast_dagster.tabular.values.frequency import infer_spacing
from tourcast_dagster.tabular.values.time_zones import restore_local_days

# Builds the error for the first cell with a given text, from that text and the problem.
ErrorFactory = Callable[[str, str], TourcastError]
_DatesByOrder = dict[str, dict[str, date]]

_ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}


def read_dates(
    texts: pl.Series, build_error: ErrorFactory, notes: list[str], order: str | None = None, unit: str | None = None
) -> pl.DataFrame:
    """Return the first `day` of each cell's period, and the `unit` that its format implies.

    `order` and `unit` apply only where the cells are ambiguous.
    """
    cells = _DateTexts(texts, build_error, unit)
    days = _resolve_order(cells, notes, order, lambda by_order: _select_regular_orders(by_order, unit))
    _check_years(days, cells.build_error)
    days = _undo_day_month_swap(days, cells.originals, notes)
    return cells.map_to_cells(days, notes)


def read_irregular_dates(
    texts: pl.Series, build_error: ErrorFactory, notes: list[str], order: str | None
) -> pl.DataFrame:
    """Like `read_dates`, but without using the spacing to resolve the field order. Nulls are preserved."""
    cells = _DateTexts(texts, build_error, None)
    days = _resolve_order(cells, notes, order, lambda orders: [n for n in orders if n != "ymd"] or ["ymd"])
    return cells.map_to_cells(days, notes)


class _DateTexts:
    """The distinct cell texts without their times of day, so that each date is parsed once."""

    def __init__(self, texts: pl.Series, build_error: ErrorFactory, unit: str | None) -> None:
        self._texts, self._build_error = texts, build_error
        distinct = texts.drop_nulls().unique(maintain_order=True)
        self.forms = pl.DataFrame({"stripped": distinct.str.replace(TIME_OF_DAY, ""), "text": distinct})
        self.originals = dict(self.forms.unique("stripped", keep="first", maintain_order=True).iter_rows())
        self.periods = {text: self._parse_text(text, unit) for text in self.originals}

    def _parse_text(self, text: str, unit: str | None) -> ParsedPeriod:
        if period := parse_period(text, unit):
            return period
        if (last_week := parse_period(re.sub(r"(?<!\d)53(?!\d)", "52", text), unit)) and last_week.unit == "week":
            raise self.build_error(
                text,
                f"'{text}' is week 53 of a year with 52 ISO weeks, so the file numbers its weeks in another way, and "
                "their dates are unknown. Give each week's first day as a date, like 2019-01-28.",
            )
        problem = f"'{text[:80]}' is not a date from {FIRST_YEAR} to {LAST_YEAR - 1}."
        raise self.build_error(text, f"{problem} Write it like 2019-01-31, 2019-01, 2019-Q1 or 2019-W05.")

    def build_error(self, stripped: str, problem: str) -> TourcastError:
        return self._build_error(self.originals[stripped], problem)

    def map_to_cells(self, days: dict[str, date], notes: list[str]) -> pl.DataFrame:
        rows = [(text, day, self.periods[text].unit) for text, day in days.items()]
        known = pl.DataFrame(rows, schema={"stripped": pl.String, "day": pl.Date, "unit": pl.String}, orient="row")
        cells = self._texts.to_frame("text")
        by_text = self.forms.join(known, on="stripped")
        by_text = by_text.with_columns(day=restore_local_days(by_text["text"], by_text["day"], notes))
        return cells.join(by_text, on="text", how="left", maintain_order="left")["day", "unit"]


def _resolve_order(
    cells: _DateTexts, notes: list[str], order: str | None, select_orders: Callable[[_DatesByOrder], list[str]]
) -> dict[str, date]:
    parsed, build_error = cells.periods, cells.build_error
    by_order = {name: {text: getattr(period, name) for text, period in parsed.items()} for name in _ORDERS}
    valid = {name: days for name, days in by_order.items() if all(days.values())}
    if not valid:
        majority = max(by_order, key=lambda name: sum(map(bool, by_order[name].values())))
        outlier = next(text for text, day in by_order[majority].items() if day is None)
        raise build_error(
            outlier, f"'{outlier}' is not a date with {_ORDERS[majority]}, as the others are. Correct it."
        )
    if len(valid) == len(_ORDERS) and valid["dmy"] == valid["mdy"] == valid["ymd"]:
        return valid["dmy"]
    best = select_orders(valid)
    if len(best) == 1 or valid[best[0]] == valid[best[1]]:
        chosen = best[0]
    elif order in best:
        chosen = str(order)
    elif "dmy" in best and all("." in text for text, period in parsed.items() if period.dmy != period.mdy):
        chosen = "dmy"
    else:
        text, period = next((text, period) for text, period in parsed.items() if period.dmy != period.mdy)
        raise build_error(
            text,
            f"'{text}' can be {period.dmy} or {period.mdy}, and the other dates do not resolve it. "
            "Give --date-order dmy if the day comes first, or --date-order mdy if the month does.",
        )
    if chosen == "ymd" or by_order["dmy"] != by_order["mdy"]:
        overruled = f", since --date-order {order} does not fit them" if order not in (None, chosen) else ""
        notes.append(f"Dates were read with {_ORDERS[chosen]}{overruled}.")
    return valid[chosen]


def _select_regular_orders(by_order: _DatesByOrder, unit: str | None) -> list[str]:
    """Return the field orders that give the most regularly spaced dates."""
    spacings = {name: infer_spacing(np.array(list(days.values()), "datetime64[D]")) for name, days in by_order.items()}
    scores = {name: 0.0 if spacing.unit == "year" else spacing.coverage for name, spacing in spacings.items()}
    if "ymd" in scores and len(scores) > 1:
        other_score = max(score for name, score in scores.items() if name != "ymd")
        days, score = by_order["ymd"], scores["ymd"]
        is_month_start = len(days) > 2 and all(day.day == 1 and "-" in text for text, day in days.items())
        if score >= 0.5 and (score > 1.5 * other_score or (is_month_start and score >= other_score)):
            return ["ymd"]
        del scores["ymd"]
    best_score = max(scores.values())
    close = [name for name, score in scores.items() if best_score < 0.3 or 2 * score > best_score]
    return [name for name in close if unit is not None and spacings[name].unit == unit] or close


def _check_years(days: dict[str, date], build_error: ErrorFactory) -> None:
    """Reject a date that is decades from all others, and days of the month that were parsed as years."""
    years = {day.year for text, day in days.items() if not re.search(r"\d{4}", text)}
    if years >= set(range(2001, 2031)) and min(years) == 2001 and max(years) <= 2031 and len(days) <= 366:
        text = next(iter(days))
        raise build_error(text, f"'{text}' has no year. Write the dates in full, like 2019-01-31.")
    ordered = sorted(days, key=days.__getitem__)
    if len(ordered) < 6:
        return
    for outlier, neighbour in (ordered[0], ordered[2]), (ordered[-1], ordered[-3]):
        if abs(days[outlier].year - days[neighbour].year) > 25:
            raise build_error(outlier, f"'{outlier}' is decades away from the other dates. Correct its year.")


def _undo_day_month_swap(days: dict[str, date], originals: dict[str, str], notes: list[str]) -> dict[str, date]:
    """A spreadsheet in another locale converts 02/01 to the wrong date, while 13/01 remains text."""
    stored = {text for text in days if re.fullmatch(r"\d{4}-\d\d-\d\d 00:00:00", originals[text])}
    if not 0 < len(stored) < len(days) or any((day.day <= 12) != (text in stored) for text, day in days.items()):
        return days
    swapped = {text: date(day.year, day.day, day.month) if text in stored else day for text, day in days.items()}

    def sum_jumps(dates: dict[str, date]) -> int:
        return sum(abs(later - earlier).days for earlier, later in pairwise(dates.values()))

    if 2 * sum_jumps(swapped) >= sum_jumps(days):
        return days
    notes.append("The spreadsheet had swapped the day and the month of the dates up to the 12th. That was undone.")
    return swapped
