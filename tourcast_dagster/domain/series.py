"""Periods, and values over consecutive periods. A period is stored as its first day."""

from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Dates = NDArray[np.datetime64]


class Frequency(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"

    @property
    def periods_per_year(self) -> float:
        return _PER_YEAR[self]

    @property
    def season(self) -> int:
        """The shortest seasonal cycle, in whole periods: the week of daily data, otherwise the year."""
        return 7 if self is Frequency.DAY else int(self.periods_per_year)

    def shift_period(self, period: date, steps: int) -> date:
        if self in _DAYS:
            return period + timedelta(days=int(steps) * _DAYS[self])
        year, month = divmod(period.year * 12 + period.month - 1 + int(steps) * _MONTHS[self], 12)
        return date(year, month + 1, 1)

    def count_steps(self, period: date, day: date) -> int:
        """Return the number of periods from `period` to the one that contains `day`."""
        if self in _DAYS:
            return (day - period).days // _DAYS[self]
        return ((day.year - period.year) * 12 + day.month - period.month) // _MONTHS[self]

    def list_periods(self, first: date, count: int) -> Dates:
        if self in _DAYS:
            return np.datetime64(first, "D") + np.arange(count) * _DAYS[self]
        return (np.datetime64(first, "M") + np.arange(count) * _MONTHS[self]).astype("datetime64[D]")

    def compute_coverage(self, first: date, count: int, first_day: date, last_day: date | None) -> Floats:
        """For `count` periods from `first`, return the fraction of days in [`first_day`, `last_day`]."""
        boundaries = self.list_periods(first, count + 1)
        clipped = np.clip(boundaries, np.datetime64(first_day), np.datetime64(last_day or date.max) + 1)
        shares: Floats = np.diff(clipped) / np.diff(boundaries)
        return shares

    def format_period(self, period: date) -> str:
        if self is Frequency.QUARTER:
            return f"{period.year}-Q{(period.month + 2) // 3}"
        return period.isoformat()[: 7 if self is Frequency.MONTH else 10]


_DAYS = {Frequency.DAY: 1, Frequency.WEEK: 7}
_MONTHS = {Frequency.MONTH: 1, Frequency.QUARTER: 3}
_PER_YEAR = {Frequency.DAY: 365.25, Frequency.WEEK: 365.25 / 7, Frequency.MONTH: 12.0, Frequency.QUARTER: 4.0}


@dataclass(frozen=True, eq=False)
class Series:
    """Values over consecutive periods from `start`. A gap is NaN. The array is shared: never write to it."""

    frequency: Frequency
    start: date
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    @property
    def last(self) -> date:
        return self.frequency.shift_period(self.start, len(self) - 1)

    @property
    def periods(self) -> Dates:
        return self.frequency.list_periods(self.start, len(self))

    def get_index(self, day: date) -> int:
        """Return the index of the period that contains `day`, which may be out of range."""
        return self.frequency.count_steps(self.start, day)

    def get_window(self, first: date, count: int) -> Floats:
        """Return a copy of the values of `count` periods from `first`, with NaN outside the series."""
        result = np.full(count, np.nan)
        offset = self.get_index(first)
        low, high = max(offset, 0), min(offset + count, len(self))
        if low < high:
            result[low - offset : high - offset] = self.values[low:high]
        return result

    def interpolate_window(self, first: date, count: int) -> Floats:
        """Like `get_window`, with gaps interpolated linearly and the nearest value repeated outside the series."""
        known = np.flatnonzero(~np.isnan(self.values))
        return np.interp(np.arange(count) + self.get_index(first), known, self.values[known])

    def has_ended(self, latest: date) -> bool:
        """Whether the series has no value for over a year before the period `latest`: longer than any closed season."""
        return self.get_index(latest) - len(self) >= round(self.frequency.periods_per_year)

    def slice_periods(self, begin: int = 0, end: int | None = None) -> "Series":
        """Return the indices [`begin`, `end`) without leading or trailing NaN. A negative index counts as 0."""
        begin = max(begin, 0)
        values = self.values[begin : None if end is None else max(end, 0)]
        if len(values) and (np.isnan(values[0]) or np.isnan(values[-1])):
            present = np.flatnonzero(~np.isnan(values))
            values = values[present[0] : present[-1] + 1] if len(present) else values[:0]
            begin += int(present[0]) if len(present) else 0
        return Series(self.frequency, self.frequency.shift_period(self.start, begin) if begin else self.start, values)
