"""The columns of a regression: lags of demand, lags of drivers at their own frequency, and dummies."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from tourcast_dagster.domain.series import Bools, Dates, Floats, Frequency, Series
from tourcast_dagster.models.interface import Driver, FitError, Market, Role

_ANNUAL_HARMONICS = 6


class ColumnKind(StrEnum):
    OWN = "own"
    DRIVER = "driver"
    FIXED = "fixed"  # the constant, dummies and the calendar


@dataclass(frozen=True)
class Column:
    kind: ColumnKind
    name: str
    lag: int = 0
    # The index into `market.drivers`.
    driver: int | None = None


@dataclass(frozen=True)
class Term:
    """Lags of `market.drivers[driver]`, counted in the driver's own periods."""

    driver: int
    lags: tuple[int, ...]
    # Use the driver's first value for earlier periods, instead of dropping those rows.
    backfill: bool = False


@dataclass(frozen=True)
class Design:
    own_lags: tuple[int, ...] = ()
    terms: tuple[Term, ...] = ()
    log: bool = True
    # The lag at which every column but the constant is differenced; 0 for levels.
    difference: int = 0
    seasonal: bool = True
    calendar: bool = True
    trend: bool = False
    # Give each disruption a dummy. Otherwise disrupted periods are left out of the sample.
    event_dummies: bool = False
    # 3 fits one equation for each month of the quarter.
    equations: int = 1


def build_terms(market: Market, roles: Sequence[Role], lags: Sequence[int], backfill: bool = False) -> tuple[Term, ...]:
    """Return a term with `lags` for each of the market's drivers that has one of `roles`."""
    return tuple(Term(i, tuple(lags), backfill) for i, driver in enumerate(market.drivers) if driver.role in roles)


@dataclass(frozen=True)
class Scale:
    """A log or identity transform. `offset` admits zeros, and is proportional to the series for unit invariance."""

    log: bool
    offset: float = 0.0
    # Replaces non-positive values before the log: a driver's forecast may cross zero.
    floor: float = 0.0

    @classmethod
    def from_values(cls, values: Floats, log: bool) -> "Scale":
        positive = values[values > 0]
        if not log or not len(positive) or (values < 0).any():
            return cls(False)
        offset = 0.01 * float(positive.mean()) if (values == 0).any() else 0.0
        return cls(True, offset, offset or float(positive.min()) / 2)

    def transform(self, values: Floats) -> Floats:
        if not self.log:
            return values
        shifted = values + self.offset
        return np.log(np.where(shifted <= 0, self.floor, shifted))

    def invert(self, values: Floats) -> Floats:
        return np.maximum(np.exp(values) - self.offset if self.log else values, 0)


def build_lags(values: Floats, lags: Sequence[int]) -> Floats:
    """Append an axis with one entry per lag of the last axis; presample entries are NaN."""
    max_lag = max(lags, default=0)
    padded = np.concatenate([np.full((*values.shape[:-1], max_lag), np.nan), values], axis=-1)
    return padded[..., np.arange(values.shape[-1])[:, None] + max_lag - np.array(lags, dtype=int)]


class DesignMatrix:
    """A design applied to one market. Its rows are the periods of demand, followed by the horizon."""

    def __init__(self, market: Market, design: Design) -> None:
        self.market, self.design = market, design
        demand = market.demand
        self.periods = demand.frequency.list_periods(demand.start, len(demand) + market.horizon)
        self.scale = Scale.from_values(demand.values, design.log)
        self.driver_scales = {
            term.driver: _select_driver_scale(market.drivers[term.driver], design.log) for term in design.terms
        }
        self.equation = self.periods.astype("datetime64[M]").astype(int) % design.equations
        fixed = _build_fixed_columns(market, design, self.periods)
        self._fixed = self._apply_difference(np.column_stack(list(fixed.values())))
        self._fixed[:, 0] = 1
        columns = [Column(ColumnKind.OWN, "demand", lag) for lag in design.own_lags]
        for term in design.terms:
            name = market.drivers[term.driver].name
            columns += [Column(ColumnKind.DRIVER, name, lag, term.driver) for lag in term.lags]
        self.columns = (*columns, *(Column(ColumnKind.FIXED, name) for name in fixed))

    @cached_property
    def training(self) -> tuple[Floats, Floats, Bools]:
        """The in-sample regressors, the target, and a mask of the rows that a fit may use."""
        market, difference_lag = self.market, self.design.difference
        target = self.build_target(market.demand.values)
        x = np.hstack([build_lags(target, self.design.own_lags), self.build_exogenous(market.drivers)[: len(target)]])
        usable = ~np.isnan(x).any(axis=1) & ~np.isnan(target)
        if not self.design.event_dummies:
            usable &= ~market.disrupted
            usable[difference_lag:] &= ~market.disrupted[: max(len(target) - difference_lag, 0)]
        return x, target, usable

    def build_target(self, demand: Floats) -> Floats:
        """Return the dependent variable for `demand`, which may be a stack of bootstrapped series."""
        return self._apply_difference(self.scale.transform(demand).T).T

    def build_exogenous(self, drivers: Sequence[Driver]) -> Floats:
        """Return every column except the lags of demand, with NaN where `drivers` are missing."""
        blocks = []
        for term in self.design.terms:
            series = drivers[term.driver].series
            values = np.append(self.driver_scales[term.driver].transform(series.values), np.nan)
            indices = self._align_indices(series)[:, None] - np.array(term.lags, dtype=int)
            presample_index = 0 if term.backfill else len(series)
            indices = np.where(indices < 0, presample_index, np.minimum(indices, len(series)))
            blocks.append(self._apply_difference(values[indices]))
        return np.hstack([*blocks, self._fixed])

    def _align_indices(self, series: Series) -> np.ndarray:
        """Return, for each row, the index of the period of `series` that contains it."""
        if series.frequency is self.market.demand.frequency:
            return series.get_index(self.market.demand.start) + np.arange(len(self.periods))
        if series.frequency is not Frequency.QUARTER:
            raise FitError(f"cannot align a driver by {series.frequency} to demand by {self.market.demand.frequency}")
        return (self.periods.astype("datetime64[M]") - np.datetime64(series.start, "M")).astype(int) // 3

    def _apply_difference(self, values: Floats) -> Floats:
        if not (difference_lag := self.design.difference):
            return values
        result = np.full(values.shape, np.nan)
        result[difference_lag:] = values[difference_lag:] - values[:-difference_lag]
        return result


def _select_driver_scale(driver: Driver, log: bool) -> Scale:
    # A user-supplied driver with zeros is usually an indicator or an event count, whose log is meaningless.
    values = driver.series.values
    return Scale.from_values(values, log and (driver.role is not Role.USER or values.min() > 0))


def _build_fixed_columns(market: Market, design: Design, periods: Dates) -> dict[str, Floats]:
    columns = {"constant": np.ones(len(periods))}
    if design.trend:
        columns["trend"] = np.arange(len(periods)) / len(market.demand)
    if design.seasonal:
        columns |= _build_seasonal_columns(market.demand, periods)
    if design.calendar:
        columns |= {f"calendar {name}": values[: len(periods)] for name, values in market.calendar.items()}
    if design.event_dummies:
        columns |= _build_event_dummies(market)
    return columns


def _build_event_dummies(market: Market) -> dict[str, Floats]:
    """Return a dummy per disruption, extended if it is ongoing, and an impulse dummy per period of its initial fall.

    Without the impulse dummies, the fall alone would determine the autoregressive coefficients.
    """
    flags = np.pad(market.disrupted, (0, market.horizon), mode="edge")
    starts = np.diff(flags.astype(int), prepend=0) == 1
    runs, rows = np.cumsum(starts) * flags, np.arange(len(flags))
    columns = {f"event {run}": (runs == run).astype(float) for run in range(1, runs.max() + 1)}
    falls = market.disrupted & (np.diff(market.demand.values, prepend=np.nan) < 0)
    for row in np.flatnonzero(starts):
        # The origin gets no impulse dummy, so that it identifies the disruption's dummy for the forecast.
        while row < len(falls) - 1 and falls[row]:
            columns[f"event fall {row}"] = (rows == row).astype(float)
            row += 1
    return columns


def _build_seasonal_columns(demand: Series, periods: Dates) -> dict[str, Floats]:
    columns = {}
    frequency = demand.frequency
    if frequency is not Frequency.WEEK:
        index = np.arange(len(periods)) % frequency.season
        columns = {f"season {step}": (index == step).astype(float) for step in range(1, frequency.season)}
    if frequency in (Frequency.DAY, Frequency.WEEK) and len(demand) >= 1.5 * frequency.periods_per_year:
        angle = 2 * np.pi * periods.astype(int) / 365.25
        for order in range(1, _ANNUAL_HARMONICS + 1):
            columns |= {f"sine {order}": np.sin(order * angle), f"cosine {order}": np.cos(order * angle)}
    return columns
