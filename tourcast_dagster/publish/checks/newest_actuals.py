"""Checks of new actuals against their own history.

A fall is never an error by its size alone, since demand does collapse. An error needs the signature of a faulty file:
a factor of 1,000; a power of ten in one market while the others are normal; or one factor shared by all markets.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.series import Bools, Floats, Frequency
from tourcast_dagster.publish.checks.results import Finding, format_figure
from tourcast_dagster.store.tables import Tables

# How many periods are checked if they are new or revised, and how many in a first release.
_CHECKED_PERIODS, _FIRST_RELEASE_PERIODS = 14, 3
# The numbers of periods that estimate the level, and the standard deviation of the log errors.
_LEVEL_PERIODS, _ERROR_PERIODS = 3, 8
_MIN_ERROR_SD, _MIN_Z_SCORE = 0.03, 4
_MAX_UNIT_RATIO = 1 / 300
_MAX_RECORD_RATIO = 10
# A larger absolute log error is abnormal.
_MAX_NORMAL_ERROR = 0.3
_PARTIAL_PERIOD_RATIOS, _MIN_DOUBLED_RATIO = (0.3, 0.7), 1.7


@dataclass(frozen=True, eq=False)
class _PeriodActuals:
    """One period of one dataset. The arrays are by market."""

    dataset: str
    frequency: Frequency
    period: date
    markets: list[str]
    values: Floats
    expected: Floats
    error_sd: Floats
    previous_values: Floats
    # The highest earlier value. NaN with less than a year of positive values.
    records: Floats
    # True where the value is not in the live release, and where a declared event has just begun.
    is_new: Bools
    has_event: Bools

    @property
    def errors(self) -> Floats:
        return np.log(np.where((self.values > 0) & (self.expected > 0), self.values / self.expected, np.nan))

    @property
    def is_comparable(self) -> Bools:
        return self.is_new & ~self.has_event & np.isfinite(self.errors)

    def build_finding(self, selected: Bools, cause: str) -> Finding:
        market = self.markets[int(selected.argmax())] if selected.sum() == 1 else ALL_MARKETS
        subject = market if selected.sum() == 1 else f"the sum of {selected.sum():,} markets"
        value, expected = (format_figure(np.nansum(array[selected])) for array in (self.values, self.expected))
        message = f"{self.dataset}: {subject} is {value} in {self.frequency.format_period(self.period)}"
        return Finding(f"{message}, where its history suggests {expected}. {cause}", self.dataset, market, self.period)


def find_implausible_actuals(tables: Tables, previous: Tables | None) -> list[Finding]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return [
            finding
            for actuals in _iterate_periods(tables, previous)
            for finding in _find_shared_factor(actuals) or _find_market_errors(actuals)
        ]


def find_unusual_actuals(tables: Tables, previous: Tables | None) -> list[Finding]:
    """Find a large and unusual change in a dataset's total, whatever its cause."""
    findings = []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for actuals in _iterate_periods(tables, previous):
            selected = actuals.is_comparable
            error = abs(np.log(actuals.values[selected].sum() / actuals.expected[selected].sum()))
            threshold = max(_MAX_NORMAL_ERROR, _MIN_Z_SCORE * np.median(actuals.error_sd[selected]))
            if actuals.frequency is not Frequency.DAY and error > threshold:
                findings.append(actuals.build_finding(selected, "It is treated as real."))
    return findings


def _find_shared_factor(actuals: _PeriodActuals) -> list[Finding]:
    selected = actuals.is_comparable
    if not selected.any():
        return []
    total, errors = actuals.values[selected].sum(), actuals.errors[selected]
    ratio = total / actuals.expected[selected].sum()
    if max(ratio, total / np.nansum(actuals.previous_values[selected])) < _MAX_UNIT_RATIO:
        return [actuals.build_finding(selected, "Is it in thousands?")]
    # A real shock affects markets unequally, so their errors disperse more than usual.
    error_sd = np.median(actuals.error_sd[selected])
    is_uniform = len(errors) >= 3 and np.std(errors) < 2 * np.mean(actuals.error_sd[selected])
    is_uniform &= np.median(np.abs(errors - np.median(errors))) < 1.25 * error_sd
    is_significant = abs(np.log(ratio)) > _MIN_Z_SCORE * error_sd
    if not (is_uniform and is_significant) or actuals.frequency in (Frequency.DAY, Frequency.WEEK):
        return []
    if _PARTIAL_PERIOD_RATIOS[0] < ratio < _PARTIAL_PERIOD_RATIOS[1]:
        return [actuals.build_finding(selected, f"All fell alike. Is it only part of the {actuals.frequency}?")]
    if ratio > _MIN_DOUBLED_RATIO and total > np.sum(actuals.records[selected]):
        return [actuals.build_finding(selected, "All rose alike. Are its rows counted twice?")]
    return []


def _find_market_errors(actuals: _PeriodActuals) -> list[Finding]:
    errors, is_daily = actuals.errors, actuals.frequency is Frequency.DAY
    digit_counts = np.round(-errors / np.log(10))
    is_abnormal = np.abs(errors) > np.maximum(_MAX_NORMAL_ERROR, 2 * actuals.error_sd)
    are_others_normal = is_abnormal.sum() - 1 <= 0.25 * (np.isfinite(errors).sum() - 1)
    # A real fall can be near one tenth by chance, so one lost digit needs the closest match.
    tolerance = np.where(
        digit_counts > 1, np.maximum(3 * actuals.error_sd, 0.3), np.clip(2 * actuals.error_sd, 0.1, 0.2)
    )
    is_truncated = (
        actuals.is_comparable
        & are_others_normal
        # A single day can lose nearly all its demand to weather or a holiday.
        & (digit_counts >= (3 if is_daily else 1))
        & (np.abs(errors + digit_counts * np.log(10)) < tolerance)
        & (-errors > _MIN_Z_SCORE * actuals.error_sd)
        & (actuals.values < actuals.previous_values / 3)
    )
    is_excessive = (
        actuals.is_new
        & ~actuals.has_event
        & (actuals.values > (_MAX_RECORD_RATIO**2 if is_daily else _MAX_RECORD_RATIO) * actuals.records)
        & (actuals.values > 0.05 * np.nansum(actuals.values))
    )
    indices = np.arange(len(errors))
    return [
        actuals.build_finding(indices == index, cause)
        for flags, cause in ((is_truncated, "Has it lost digits?"), (is_excessive, "Is it in another unit?"))
        for index in np.flatnonzero(flags)
    ]


def _iterate_periods(tables: Tables, previous: Tables | None) -> Iterator[_PeriodActuals]:
    for (dataset,), markets in tables["markets"].group_by("dataset", maintain_order=True):
        frequency, names = Frequency(markets["frequency"][0]), markets["market"].to_list()
        actuals = select_actuals(tables, dataset)
        season = 7 if frequency is Frequency.DAY else round(frequency.periods_per_year)
        year = round(frequency.periods_per_year)
        count = 6 * year + _CHECKED_PERIODS + _ERROR_PERIODS
        first = frequency.shift_period(actuals.select(pl.max("period")).item(), 1 - count)
        periods = frequency.list_periods(first, count)
        values = _build_matrix(actuals, names, periods)
        published = _build_matrix(select_actuals(previous, dataset) if previous else actuals.clear(), names, periods)
        is_new = np.isfinite(values) & ~np.isclose(values, published, rtol=0.01, atol=0)
        is_new[np.isnan(published).all(axis=1), :-_FIRST_RELEASE_PERIODS] = False
        for index in np.flatnonzero(is_new[:, -_CHECKED_PERIODS:].any(axis=0)) + count - _CHECKED_PERIODS:
            history, period = values[:, :index], periods[index].item()
            records = np.where((history > 0).sum(axis=1) >= year, np.nanmax(history, axis=1), np.nan)
            has_event = _flag_events(tables, dataset, names, frequency, period)
            arrays = (values[:, index], *_predict_next(history, season), history[:, -1], records)
            yield _PeriodActuals(dataset, frequency, period, names, *arrays, is_new[:, index], has_event)


def select_actuals(tables: Tables, dataset: str) -> pl.DataFrame:
    timeline = tables["timeline"].select("dataset", "market", "period", "value", "is_forecast")
    return timeline.filter(~pl.col("is_forecast"), pl.col("value").is_not_null(), dataset=dataset).select(
        "market", "period", "value"
    )


def _build_matrix(actuals: pl.DataFrame, markets: list[str], periods: np.ndarray) -> Floats:
    """Return market x period, with NaN where `actuals` has no row."""
    rows = pl.DataFrame({"market": markets}).with_row_index("row")
    columns = pl.DataFrame({"period": periods}).with_row_index("column")
    cells = actuals.join(columns, on="period").join(rows, on="market")
    matrix = np.full((len(markets), len(periods)), np.nan)
    matrix[cells["row"].to_numpy(), cells["column"].to_numpy()] = cells["value"].to_numpy()
    return matrix


def _predict_next(history: Floats, season: int) -> tuple[Floats, Floats]:
    """Return each market's next value, and the root mean square log error of the method that predicts it.

    The methods are the last value, and the recent level with the seasonal pattern of each of the last four seasons.
    Each market uses the one with the smallest recent errors, since any one season may have been disrupted.
    """
    logs = np.log(np.where(history > 0, history, np.nan))
    targets = np.arange(logs.shape[1] - _ERROR_PERIODS, logs.shape[1] + 1)
    level_periods = targets[:, None] - np.arange(1, _LEVEL_PERIODS + 1)
    predictions = [logs[:, targets - 1]]
    for lag in range(season, 5 * season, season):
        growth = np.mean(logs[:, level_periods] - logs[:, level_periods - lag], axis=2)
        predictions.append(logs[:, targets - lag] + growth)
    stacked = np.array(predictions)
    errors = stacked[:, :, :-1] - logs[:, targets[:-1]]
    is_usable = (np.isfinite(errors).sum(axis=2) >= _ERROR_PERIODS / 2) & np.isfinite(stacked[:, :, -1])
    error_sds = np.where(is_usable, np.sqrt(np.nanmean(errors**2, axis=2)), np.inf)
    best = error_sds.argmin(axis=0), np.arange(len(logs))
    return np.exp(stacked[:, :, -1][best]), np.maximum(error_sds[best], _MIN_ERROR_SD)


def _flag_events(tables: Tables, dataset: str, markets: list[str], frequency: Frequency, period: date) -> Bools:
    if "events" not in tables:
        return np.zeros(len(markets), dtype=bool)
    bounds = frequency.shift_period(period, -1), frequency.shift_period(period, 1)
    names = set(tables["events"].filter(pl.col("first").is_between(*bounds, closed="left"), dataset=dataset)["market"])
    return np.array([None in names or market in names for market in markets])
