"""Bounds on the newest values of the user's demand, where a fall has the signature of a mishap.

A fall alone is no evidence: real demand has dropped by 95% to 100% in a month.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Series
from tourcast_dagster.ingest.incomplete_periods import are_zeros_plausible
from tourcast_dagster.ingest.snapshot_statistics import PROVISIONAL_PERIODS
from tourcast_dagster.ingest.vintages import History
from tourcast_dagster.store.raw import Receipt

# A value is ordinary if it is within this factor of its expected value.
_ORDINARY_FACTOR = 1.4
_UNIT_FACTORS = (1e3, 1e6)
_MIN_AGREEING_SHARE = 0.8
# This many markets do not fall by a unit's factor by coincidence.
_MIN_SCALED_MARKETS = 3
# A file of at least this many periods that changes only its last ones is an export, not a correction.
_MIN_EXPORT_PERIODS = 6


class Bound(NamedTuple):
    check: str
    market: str
    period: date
    value: float
    minimum: float
    maximum: float
    cause: str


@dataclass(frozen=True)
class _NewValue:
    market: str
    series: Series
    index: int
    expected: float

    @property
    def value(self) -> float:
        return float(self.series.values[self.index])

    def is_ordinary(self, factor: float = 1) -> bool:
        return self.expected / _ORDINARY_FACTOR <= self.value * factor <= self.expected * _ORDINARY_FACTOR

    def build_bound(self, cause: str) -> Bound:
        period = self.series.frequency.shift_period(self.series.start, self.index)
        text = f"where about {self.expected:,.0f} is expected: {cause}"
        return Bound("new_values_plausible", self.market, period, self.value, self.expected / 2, np.inf, text)


def list_bounds(histories: Mapping[SeriesKey, History], content: bytes, receipt: Receipt) -> list[Bound]:
    """`histories` end with the vintage of the file with the bytes `content`, which has `receipt`."""
    bounds = [] if receipt.options.get("keep_last_period") else _bound_new_values(histories, content)
    return bounds + [b for key, history in histories.items() for b in _bound_older_export(key.market, history, receipt)]


def check_last_period(histories: Mapping[SeriesKey, History], content: bytes) -> str | None:
    """Check a file outside a workspace. Raise if no real fall explains its last period; else return any warning."""
    if not (bounds := [bound for bound in _bound_new_values(histories, content) if bound.value]):
        return None
    bound = bounds[0]
    series = next(history[-1].windows[0] for key, history in histories.items() if key.market == bound.market)
    problem = f"{bound.market} has {bound.value:,.10g} in {series.frequency.format_period(bound.period)}, {bound.cause}"
    is_first_fraction = bound.value % 1 and not (series.values[:-1] % 1 > 0).any()
    if is_first_fraction or len(bounds) >= max(_MIN_SCALED_MARKETS, _MIN_AGREEING_SHARE * len(histories)):
        raise TourcastError(f"{problem} Correct or delete that period. If it is right, give --keep-last-period.")
    return (
        f"CHECK THE LAST PERIOD. {problem} The forecast treats it as a real fall; if it is not, correct or delete it."
    )


def _bound_new_values(histories: Mapping[SeriesKey, History], content: bytes) -> list[Bound]:
    values = [value for key, history in histories.items() for value in _list_new_values(key.market, history)]
    by_period: dict[date, list[_NewValue]] = {}
    for value in values:
        by_period.setdefault(value.series.frequency.shift_period(value.series.start, value.index), []).append(value)
    return [bound for group in by_period.values() for bound in _bound_period(group, content)]


def _list_new_values(market: str, history: History) -> Iterator[_NewValue]:
    """Yield the first and the last of the values that are new or replace a provisional one."""
    new = history[-1].windows[0]
    old = history[-2].windows[0] if len(history) > 1 else new.slice_periods(0, len(new) - 1)
    is_new = (new.values != old.get_window(new.start, len(new))) & ~np.isnan(new.values)
    first = max(new.get_index(old.last) + 1 - PROVISIONAL_PERIODS, 1) if len(old) else len(new)
    indices = first + np.flatnonzero(is_new[first:])
    year = 364 if new.frequency.season == 7 else new.frequency.season
    for index in {*indices[:1].tolist(), *indices[-1:].tolist()}:
        # The previous value, moved as it was a year before.
        expected = new.values[index - 1]
        if index > year and new.values[index - year - 1] > 0:
            expected *= new.values[index - year] / new.values[index - year - 1]
        if expected > 0:
            yield _NewValue(market, new, index, float(expected))


def _bound_period(values: list[_NewValue], content: bytes) -> Iterator[Bound]:
    """Compare the markets of one period: in a real collapse they fall together, but by different factors."""
    ordinary_count = sum(value.is_ordinary() for value in values)
    are_others_ordinary = ordinary_count >= (len(values) - 1) / 2
    for factor in _UNIT_FACTORS:
        scaled = [value for value in values if value.is_ordinary(factor)]
        if are_others_ordinary or len(scaled) >= _MIN_AGREEING_SHARE * len(values):
            yield from (v.build_bound(f"is it in units of {factor:,.0f}, or is the file cut off?") for v in scaled)
    # A text file that was cut off ends inside a number, with no line break.
    if are_others_ordinary and (match := re.search(rb'[,;\t]"?(\d[\d,.]*)\Z', content[-40:].replace(b"\0", b""))):
        digits = re.split(rb"[,.]", match[1])
        endings = {int(b"".join(digits[index:]) or b"0") for index in range(len(digits))} - {0}
        for value in values:
            if value.value in endings and any(value.is_ordinary(10**power) for power in range(1, 9)):
                yield value.build_bound("the file ends inside this number, so is it cut off?")
    if not any(value.value for value in values):
        largest = max(values, key=lambda value: value.expected)
        earlier = largest.series.values[: largest.index]
        if largest.index == len(largest.series) - 1 and not are_zeros_plausible(earlier, 1, largest.series.frequency):
            yield largest.build_bound("every value of that period is zero, so is it a placeholder?")


def _bound_older_export(market: str, history: History, receipt: Receipt) -> Iterator[Bound]:
    """Hold the last periods of a file that ends before the stored data to their stored values, if it is outdated."""
    if len(history) < 2 or not (receipt.first_day and receipt.last_day):
        return
    old, new = history[-2].windows[0], history[-1].windows[0]
    end = old.get_index(receipt.last_day) + 1
    if end >= len(old) or end - old.get_index(receipt.first_day) < _MIN_EXPORT_PERIODS or new.last < old.last:
        return
    values = new.get_window(old.start, len(old))
    changed = np.flatnonzero(np.abs(values - old.values) > 0)
    earlier = [vintage.windows[0].get_window(old.start, len(old)) for vintage in history[:-2]]
    for index in changed.tolist():
        restores_value = any(window[index] == values[index] for window in earlier)
        if restores_value or changed[0] >= end - PROVISIONAL_PERIODS:
            stored, last = float(old.values[index]), old.frequency.format_period(old.last)
            cause = f"where newer data, up to {last}, has {stored:,.10g}: is this an older export?"
            period = old.frequency.shift_period(old.start, index)
            yield Bound("history_not_shrunk", market, period, float(values[index]), stored, stored, cause)
