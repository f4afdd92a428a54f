"""Inference of the frequency from the spacing of dates, and of each date's period."""

from typing import NamedTuple

import numpy as np

from tourcast_dagster.domain.series import Dates


class Spacing(NamedTuple):
    # A frequency name, `year`, or None if the dates are too few or too irregular.
    unit: str | None
    # The fraction of the periods from first to last that have a date.
    coverage: float = 0.0


def infer_spacing(days: Dates) -> Spacing:
    days = np.unique(days)
    if len(days) < 2:
        return Spacing(None)
    gaps = np.sort(np.diff(days).astype(int))
    median_gap, span = gaps[(len(gaps) - 1) // 2], gaps.sum()
    if gaps[(len(gaps) - 1) // 4] == 1 and median_gap < 28:
        return Spacing("day", len(days) / (span + 1))
    is_whole_weeks = not (gaps % 7).any()
    if 6 <= median_gap <= 8 or (is_whole_weeks and gaps[0] == 7):
        return Spacing("week", min(1.0, len(days) / (span / 7 + 1)))
    months = np.unique(days.astype("datetime64[M]")).astype(int)
    if median_gap < 28 or len(months) < 2 or (is_whole_weeks and len(days) > 4):
        return Spacing(None)
    steps = np.diff(months)
    # One mistyped date does not turn quarters into months.
    for unit, length in ("year", 12), ("quarter", 3), ("month", 1):
        if np.mean(steps % length == 0) >= 0.8 and (length == 1 or length in steps):
            coverage = min(1.0, len(months) / (steps.sum() / length + 1))
            return Spacing(unit, coverage) if length > 1 or 1 in steps or len(days) < 4 else Spacing(None)
    return Spacing(None)


def compute_period_starts(days: Dates, unit: str) -> Dates:
    """Return the first day of each date's period. Weeks start on the most frequent weekday."""
    if unit == "week":
        weekdays = days.astype(int) % 7
        return days - ((weekdays - np.bincount(weekdays).argmax() + 3) % 7 - 3)
    if unit == "day":
        return days
    months = days.astype("datetime64[M]")
    return (months - months.astype(int) % (3 if unit == "quarter" else 1)).astype("datetime64[D]")
