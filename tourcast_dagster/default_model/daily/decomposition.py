"""Fits the daily model to one market, without its closures and declared events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.default_model.daily.monthly_view import MonthlyView
from tourcast_dagster.default_model.parameters import DailyParameters, Parameters
from tourcast_dagster.domain.series import Bools, Floats, Series
from tourcast_dagster.features.events import EventMasks
from tourcast_dagster.features.holidays import build_calendars
from tourcast_dagster.models.structural.daily_estimation import DailyFit, fit_daily
from tourcast_dagster.models.structural.holiday_calendars import Calendar
from tourcast_dagster.preprocessing.daily_closures import Closures, detect_closures
from tourcast_dagster.preprocessing.series_statistics import find_resolution


@dataclass(frozen=True, eq=False)
class DailyHistory:
    """One market's last `history_years`."""

    series: Series
    events: EventMasks
    closures: Closures
    # The closed periods, and those of temporary and planned events.
    excluded: Bools
    # Whether the first and the last year have many zeros that are not closures.
    is_intermittent: bool

    @property
    def included(self) -> Series:
        return replace(self.series, values=np.where(self.excluded, np.nan, self.series.values))


@dataclass(frozen=True, eq=False)
class DailyDecomposition:
    history: DailyHistory
    monthly: MonthlyView
    fit: DailyFit
    offset: float
    # Over the history: the prior variances of level jumps, without those of declared events.
    jump_variances: Floats
    # Over the history.
    disrupted: Bools
    # Over the horizon.
    closure_probabilities: Floats

    def invert_logs(self, logs: Floats) -> Floats:
        demand: Floats = np.maximum(np.exp(logs) - self.offset, 0) * (self.history.series.values > 0).any()
        return demand


def select_history(demand: Series, events: EventMasks, params: Parameters) -> DailyHistory:
    frequency = demand.frequency
    last_observed = np.flatnonzero(~np.isnan(demand.values))[-1]
    first = max(int(last_observed) - int(params.daily.history_years * frequency.periods_per_year), 0)
    series = Series(frequency, frequency.shift_period(demand.start, first), demand.values[first:])
    events, count = EventMasks(**{kind: mask[first:] for kind, mask in vars(events).items()}), len(series)
    declared = (events.excluded | events.ongoing)[:count]
    closures = detect_closures(series, declared, params.daily.closures, params.supply.closed_seasons)
    excluded = closures.closed | events.excluded[:count]
    excluded &= not np.isnan(series.values[~excluded]).all()
    zeros, year = series.values[~excluded & ~np.isnan(series.values)] == 0, round(frequency.periods_per_year)
    zero_rate = min(zeros[:year].mean(), zeros[-year:].mean())
    is_intermittent = zero_rate > params.supply.closed_seasons.max_zero_rate and not zeros.all()
    return DailyHistory(series, events, closures, excluded, bool(is_intermittent))


def decompose_daily_market(
    history: DailyHistory, monthly: MonthlyView, countries: tuple[str, ...], params: DailyParameters
) -> DailyDecomposition:
    included, events, closures, horizon = history.included, history.events, history.closures, monthly.horizon
    count, ongoing = len(included), events.ongoing[: len(included)]
    calendars = build_calendars(included, horizon, countries, params.history_years, params.calendar_log_odds)
    jump_variances = monthly.compute_jump_variances()
    event_variances = events.permanent[:count] | np.diff(ongoing, prepend=False)
    if history.is_intermittent:
        fit, offset = _fit_intermittent(included, jump_variances + event_variances, horizon, calendars, params)
    else:
        unsettled = monthly.flag_unsettled(params.unsettled_ratio)
        offset = _compute_offset(included, params.offset_fraction, unsettled[-1])
        logs = replace(included, values=np.log(included.values + offset))
        jump_variances = np.maximum(jump_variances, _compute_weekly_change_variances(logs) * unsettled)
        jump_variances += _compute_ramp_up_variances(logs, params.structural.long_days)
        fit = fit_daily(logs, jump_variances + event_variances, horizon, calendars, params.structural)
    feasts = [calendar for calendar in calendars if not calendar.days.break_lengths.any()]
    probabilities = closures.predict_probabilities(horizon, [*fit.calendars, *feasts])
    # A declared event that has been a closure for its last week stays one until its end.
    if ongoing[-1] and closures.closed[ongoing][-round(included.frequency.periods_per_year / 52) :].all():
        probabilities[np.logical_and.accumulate(events.ongoing[count:])] = 1
    # Intermittent demand has empty blocks by chance.
    detected = monthly.flag_disrupted(fit.jumps) & (not history.is_intermittent)
    disrupted = detected | closures.spells | ongoing | events.excluded[:count]
    return DailyDecomposition(history, monthly, fit, offset, jump_variances, disrupted, probabilities)


def _fit_intermittent(
    demand: Series, jump_variances: Floats, horizon: int, calendars: Sequence[Calendar], params: DailyParameters
) -> tuple[DailyFit, float]:
    """The median of intermittent demand is zero, so this estimates the mean: no visit is an outlier."""
    observed = ~np.isnan(demand.values)
    values = demand.values[observed]
    offset = float(values[values > 0].mean())
    logs = replace(demand, values=np.log(demand.values + offset))
    structural = replace(params.structural, outlier_threshold=1e6, component_scale=params.intermittent_scale)
    noise_variance = float(np.mean(np.diff(logs.values[observed]) ** 2) / 2)
    # The logs of demand plus this offset move less than those of demand, by this factor.
    slope = values.mean() / (values.mean() + offset)
    fit = fit_daily(logs, slope**2 * jump_variances, horizon, calendars, structural, noise_variance)
    # The forecast is scaled so that the fitted values have the mean of demand.
    fitted = np.maximum(np.exp(fit.expected) - offset, 0)
    fitted_mean = fitted[: len(demand)][observed].mean()
    mean = fitted * values.mean() / fitted_mean if fitted_mean else np.full(len(fitted), values.mean())
    return replace(fit, expected=np.log(mean + offset)), offset


def _compute_weekly_change_variances(logs: Series) -> Floats:
    """By period: the semivariance of the change over a week of observations, divided among that week's periods."""
    observed, week = np.flatnonzero(~np.isnan(logs.values)), round(logs.frequency.periods_per_year / 52)
    variances = np.zeros(len(logs))
    variances[observed[week:]] = (logs.values[observed[week:]] - logs.values[observed[:-week]]) ** 2 / (2 * week)
    return variances


def _compute_ramp_up_variances(logs: Series, decay_days: float) -> Floats:
    """A new market's level may rise early on, by as much as its first month is below that month a year later."""
    per_year, observed = logs.frequency.periods_per_year, np.flatnonzero(~np.isnan(logs.values))
    ages, decay = np.arange(len(logs)) - observed[0], decay_days * per_year / 365.25
    first, later = (
        logs.values[observed[(ages[observed] - lag) // round(per_year / 13) == 0]] for lag in (0, round(per_year))
    )
    rise = max((later if len(later) else logs.values[observed]).mean() - first.mean(), 0)
    variances: Floats = rise**2 * np.exp(-np.abs(ages) / decay) / decay
    return variances


def _compute_offset(series: Series, fraction: float, is_unsettled: bool) -> float:
    """Return `fraction` of the last quarter's mean (if `is_unsettled`, at most of the last week's), or one visitor."""
    values = series.values[~np.isnan(series.values)]
    recent_mean = float(values[-round(series.frequency.periods_per_year / 4) :].mean())
    if is_unsettled:
        recent_mean = min(recent_mean, float(values[-round(series.frequency.periods_per_year / 52) :].mean()))
    return max(fraction * recent_mean, find_resolution(values) * bool((values == 0).any()))
