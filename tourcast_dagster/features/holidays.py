"""Countries' days off and movable feasts as daily features: by position in a break, and by holiday."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.domain.countries import get_alpha2_code
from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series
from tourcast_dagster.features.calendar import FEASTS
from tourcast_dagster.models.structural.holiday_calendars import Calendar, Holiday

# The candidate countries for any series, roughly by outbound travel. Others apply if the settings or market name them.
_COUNTRIES = (
    "US CN DE GB FR JP KR IT ES CA AU IN BR MX RU NL HK TW SG TH MY ID PH VN MO NZ CH AT BE SE NO DK FI IE PT PL CZ HU "
    "GR TR IL SA AE EG MA ZA AR CL CO PE RO HR SI SK IS EE LT LV BG UA"
)
# Options for countries whose national list lacks days that most people have off.
_COUNTRY_OPTIONS: dict[str, dict[str, Any]] = {
    "AU": {"subdiv": "NSW"},
    "CA": {"subdiv": "ON"},
    "CH": {"subdiv": "ZH"},
    "DE": {"subdiv": "NW"},
    "ES": {"subdiv": "MD"},
    "GB": {"subdiv": "ENG"},
    "HK": {"categories": ("public", "optional")},
}
# Feasts that affect travel even where they are working days, as Easter does in the United States.
_FEASTS = ("easter", "lunar_new_year", "ramadan_and_eid")
_LONG_BREAK_DAYS = 5


def build_calendars(
    series: Series, horizon: int, countries: Iterable[str], history_years: int, prior_log_odds: float
) -> list[Calendar]:
    """Return every candidate calendar over the series and its horizon. Those of `countries` are always included."""
    end = series.frequency.shift_period(series.last, horizon + 1)
    # Equal for all markets with the same origin, so that they share the cached features.
    years = range(series.last.year - history_years - 1, end.year + 2)
    offset = (series.start - date(years[0], 1, 1)).days
    span, step = slice(offset, offset + (end - series.start).days), 1 if series.frequency is Frequency.DAY else 7
    log_odds = {code: prior_log_odds - np.log(rank) for rank, code in enumerate(_COUNTRIES.split(), 1)}
    log_odds |= {get_alpha2_code(country): np.inf for country in countries}
    national = [
        Calendar(days, span, step, log_odds[code]) for code in log_odds if (days := _build_country(code, years))
    ]
    recurring = [_build_feast(name, years) for name in _FEASTS] + (_build_monthly_patterns(years) if step == 1 else [])
    return national + [Calendar(days, span, step, prior_log_odds) for days in recurring]


@dataclass(frozen=True, eq=False)
class _CountryDays:
    code: str
    years: range
    # Masks by day, from the start of the first year.
    holiday: Bools
    weekend: Bools
    off: Bools

    @property
    def name(self) -> str:
        return f"{self.code} holidays"

    @cached_property
    def break_lengths(self) -> Floats:
        """By day: the length of the run of days off that contains it, if that run has a holiday."""
        run_ids = np.cumsum(~self.off)
        has_holiday = np.bincount(run_ids, self.holiday)[run_ids] > 0
        return np.where(self.off & has_holiday, np.bincount(run_ids, self.off)[run_ids], 0.0)

    @cached_property
    def indicators(self) -> NDArray[np.float32]:
        single, extended, long = (
            self.break_lengths == 1,
            self.break_lengths >= 3,
            self.break_lengths >= _LONG_BREAK_DAYS,
        )
        work = ~self.off
        columns = [
            self.off & ~self.weekend,
            extended,
            long,
            single,
            self.holiday & self.weekend,
            work & self.weekend,
            work & np.roll(self.off, 1) & np.roll(self.off, -1),
            work & np.roll(single, -1),
            work & np.roll(single, 1),
        ]
        for in_break in (extended, long):
            first, last = in_break & ~np.roll(in_break, 1), in_break & ~np.roll(in_break, -1)
            columns += [np.roll(first, days) for days in (-2, -1, 0, 1)]
            columns += [np.roll(last, days) for days in (-1, 0, 1, 2)]
        return np.column_stack(columns).astype(np.float32)

    @cached_property
    def weekday_swaps(self) -> Floats:
        """A break's eve resembles a Friday, its first day a Saturday, and its last day a Sunday."""
        weekday = (np.arange(len(self.off)) + date(self.years[0], 1, 1).weekday()) % 7
        saturday = weekday[np.argmax(self.weekend & ~np.roll(self.weekend, 1))]
        # Indexed by whether the day, the next day and the previous day are off: two offsets from Saturday, to average.
        similar = np.array([(4, 4), (2, 2), (-1, -1), (-1, 2), (0, 1), (1, 1), (0, 0), (0, 1)])
        pattern, regular_pattern = (
            4 * off + 2 * np.roll(off, -1) + np.roll(off, 1) for off in (self.off, self.weekend)
        )
        week = np.eye(7, dtype=np.float32)
        swaps: Floats = week[(saturday + similar[pattern]) % 7].mean(axis=1) - week[weekday]
        return swaps * (pattern != regular_pattern)[:, None]

    @cached_property
    def holidays(self) -> list[Holiday]:
        days: defaultdict[str, list[date]] = defaultdict(list)
        calendar = _load_holidays(self.code, self.years, observed=False)
        for day in sorted(calendar):
            for name in calendar.get_list(day):
                days[re.sub(r"\s*\(.*", "", name)].append(day)
        # One-off holidays, and days exchanged for a working weekend, have no recurring name.
        regular = {name: dates for name, dates in days.items() if len(dates) > 2 and name != "Day off"}
        return _group_holidays(regular, self.years)


@dataclass(frozen=True, eq=False)
class _RecurringDays:
    name: str
    holidays: list[Holiday]
    break_lengths: Floats
    indicators: NDArray[np.float32]
    weekday_swaps: Floats


def _load_holidays(code: str, years: range, observed: bool = True) -> Any:
    import holidays

    # The language is fixed, since holidays are identified by name and the default depends on the locale.
    options = {"expand": False, "observed": observed, "language": "en_US", **_COUNTRY_OPTIONS.get(code, {})}
    with warnings.catch_warnings():
        # India's list warns of years for which it lacks some feasts.
        warnings.simplefilter("ignore", UserWarning)
        return holidays.country_holidays(code, years=years, **options)


@lru_cache(maxsize=128)
def _build_country(code: str, years: range) -> _CountryDays | None:
    try:
        calendar = _load_holidays(code, years)
    except NotImplementedError:
        return None
    days = np.arange(date(years[0], 1, 1).toordinal(), date(years[-1] + 1, 1, 1).toordinal())
    holiday = np.isin(days, [day.toordinal() for day in calendar])
    # Where the law gives one day of rest, as in Hong Kong, most people have the day before it too.
    last = max(calendar.weekend, default=6)
    weekend = np.isin((days - 1) % 7, [(last - 1) % 7, last])
    worked = np.isin(days, [day.toordinal() for day in calendar.weekend_workdays])
    return _CountryDays(code, years, holiday, weekend, holiday | weekend & ~worked)


@lru_cache(maxsize=16)
def _build_feast(name: str, years: range) -> _RecurringDays:
    days = sorted(day for year in years for day in FEASTS[name].list_dates(year) if day and day.year in years)
    [holiday] = _group_holidays({name: days}, years)
    count = (date(years[-1] + 1, 1, 1) - date(years[0], 1, 1)).days
    indicators = np.zeros((count, len(FEASTS[name].spans)), dtype=np.float32)
    for index, (first, last) in enumerate(FEASTS[name].spans):
        indicators[np.clip(holiday.days[:, None] + np.arange(first, last + 1), 0, count - 1), index] = 1
    return _RecurringDays(name.replace("_", " "), [holiday], np.zeros(count), indicators, np.zeros((count, 7)))


@lru_cache(maxsize=4)
def _build_monthly_patterns(years: range) -> list[_RecurringDays]:
    """Return indicators of the days that recur each month: by date, and by weekday, such as the first Sunday."""
    days = np.arange(np.datetime64(f"{years[0]}-01-01"), np.datetime64(f"{years[-1] + 1}-01-01"))
    months = days.astype("datetime64[M]")
    elapsed, remaining = (days - months).astype(int)[:, None], (months + 1 - days).astype(int)[:, None] - 1
    weekdays = days.astype(int)[:, None] % 7 == np.arange(7)
    weeks = np.hstack([elapsed // 7 == np.arange(4), remaining < 7])
    patterns = {
        "days of the month": np.hstack([elapsed == np.arange(28), remaining == np.arange(3)]),
        "weekdays of the month": (weeks[:, :, None] & weekdays[:, None, :]).reshape(len(days), -1),
    }
    return [
        _RecurringDays(name, [], np.zeros(len(days)), indicators.astype(np.float32), np.zeros((len(days), 7)))
        for name, indicators in patterns.items()
    ]


def _group_holidays(dates: Mapping[str, Sequence[date]], years: range) -> list[Holiday]:
    """Return each holiday's start days. One that always follows another, as Boxing Day does, is omitted."""
    groups: list[Holiday] = []
    for days in dates.values():
        indices = np.array([(day - date(years[0], 1, 1)).days for day in days], dtype=int)
        starts = indices[np.diff(indices, prepend=-99) > 7]
        if not any(np.isin(starts, other.days[:, None] + np.arange(4)).all() for other in groups):
            is_movable = len(starts) > 1 and np.abs(np.diff(starts) - 365).max() > 7
            groups.append(Holiday(starts, bool(is_movable)))
    return groups
