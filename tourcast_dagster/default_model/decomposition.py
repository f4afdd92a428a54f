"""Decomposes one market with the structural model into normal demand, calendar effects, outliers and level shifts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.default_model.open_shift import ShiftMixture, forecast_open_shift
from tourcast_dagster.default_model.parameters import DecompositionParameters, Parameters
from tourcast_dagster.domain.series import Bools, Floats, Series
from tourcast_dagster.features.events import EventMasks
from tourcast_dagster.models.structural.calendar_effects import RegressorGroup
from tourcast_dagster.models.structural.estimation import MISSING_VARIANCE, StructuralFit, fit_structural
from tourcast_dagster.preprocessing.disruptions import DetectedDisruptions
from tourcast_dagster.preprocessing.series_statistics import (
    compute_moving_sum,
    estimate_dispersion,
    find_resolution,
    flag_resumptions,
)


@dataclass(frozen=True, eq=False)
class Decomposition:
    series: Series
    events: EventMasks
    detected: DetectedDisruptions
    fit: StructuralFit
    # Over the history: demand at the current level, without outliers and calendar effects; and the disruption flags.
    cleaned: Floats
    disrupted: Bools
    # The index and the log size of each permanent level shift.
    breaks: list[tuple[int, float]]
    # Over history and horizon: the calendar factor, and the regressors with an inclusion probability above 0.5.
    calendar: Floats
    selected_regressors: dict[str, Floats]
    # Over the horizon: the structural forecast of `cleaned`, and whether the market has never had demand.
    forecast: Floats
    closed: Bools
    # The offset added before taking logs, at the current level.
    offset: float
    # The variance of the noise over the squared mean.
    dispersion: float
    # Over the horizon: the factor of growth beyond the prior's, and the outcomes of a shift that has not ended.
    growth: Floats
    shift: ShiftMixture
    # Whether the last episode is so recent and isolated that `shift` forecasts it, in place of a recovery.
    is_drop_unconfirmed: bool
    # At the origin, in logs: the volatility of the level, and the standard deviation of a new drop's continuation.
    volatility: float
    further_drop_sd: float


def decompose_market(
    series: Series,
    horizon: int,
    detected: DetectedDisruptions,
    events: EventMasks,
    regressors: Sequence[RegressorGroup],
    parameters: Parameters,
) -> Decomposition:
    count, season, params = len(series), series.frequency.season, parameters.decomposition
    flags = detected.flag_periods()
    is_unconfirmed = _is_drop_unconfirmed(detected, events, season // 4)
    values = np.where(flags, np.maximum(series.values, detected.floor), series.values)
    dispersion = estimate_dispersion(np.where(flags, np.nan, values), season)
    # A closed market's few visitors are counts, whose logs need an offset of one visitor.
    unit = min(find_resolution(series.values), dispersion * np.nanmean(values))
    level = detected.level.copy()
    if is_unconfirmed:
        level[detected.episodes[-1].start :] -= detected.gap[detected.episodes[-1].start :]
    offset = _compute_offset(values, level, params.offset_fraction + dispersion) + unit
    noise, jumps, volatility = _compute_extra_variances(detected, events, 12 / season, is_unconfirmed, params)
    variances = np.array([noise, jumps, _compute_break_variances(values, detected, events, season, params)])
    logs = np.log(values + offset)
    fit = fit_structural(logs, series.frequency, horizon, parameters.structural, regressors, variances, dispersion)
    older_count = count - len(fit.level)
    outliers, jumps, effects = (np.pad(part, (older_count, 0)) for part in (fit.outliers, fit.jumps, fit.calendar))
    growth = np.pad(fit.excess_growth, (older_count, 0), mode="edge")
    later_jumps = jumps.sum() - np.cumsum(jumps) - growth[:count]
    # History before the fit window is cleaned with the gaps of the disruption filter.
    later_jumps[:older_count] -= (detected.gap * flags)[:older_count]
    without_outliers = np.maximum(
        values + (values + offset * (~flags | (noise >= MISSING_VARIANCE))) * np.expm1(-outliers), 0
    )
    disrupted = _flag_disrupted(detected, events, outliers + jumps, params.explained_dip)
    cleaned = without_outliers * np.exp(later_jumps - effects[:count])
    forecast = np.maximum(np.exp(fit.forecast) - offset[-1] * np.exp(-effects[count:]), 0)
    forecast = _shift_to_mean(
        forecast, np.where(flags, cleaned, values * np.exp(later_jumps)), dispersion, season, params
    )
    size, age, is_in_level = _find_open_shift(fit, detected, events, is_unconfirmed)
    shift = forecast_open_shift(size, age * 12 / season, np.arange(1, horizon + 1) * 12 / season, parameters.shifts)
    return Decomposition(
        series,
        events,
        detected,
        fit,
        cleaned=cleaned,
        disrupted=disrupted,
        breaks=_list_breaks(jumps, disrupted, events, season // 4, params.min_break_size),
        calendar=np.exp(effects),
        selected_regressors=_select_regressors(regressors, fit),
        forecast=forecast,
        closed=np.full(horizon, not (values > 0).any()),
        offset=float(offset[-1]),
        dispersion=dispersion,
        growth=np.exp(growth[count:]),
        shift=replace(shift, factor=shift.factor * np.exp(-size * is_in_level)),
        is_drop_unconfirmed=is_unconfirmed,
        volatility=volatility,
        further_drop_sd=_compute_further_drop_sd(detected, season, params) if disrupted[-1] else 0.0,
    )


def _is_drop_unconfirmed(detected: DetectedDisruptions, events: EventMasks, max_age: int) -> bool:
    """Return whether an undeclared episode of this market alone is at most `max_age` periods old and has not ended."""
    count, last = len(detected.gap), detected.episodes[-1] if detected.episodes else None
    if last is None or last.end < count or last.shared_fraction or count - last.start > max_age:
        return False
    return not (events.permanent | events.ongoing)[max(last.start - 1, 0) : count].any()


def _find_open_shift(
    fit: StructuralFit, detected: DetectedDisruptions, events: EventMasks, is_unconfirmed: bool
) -> tuple[float, int, bool]:
    """Return the log size and age in periods of the latest undeclared shift, and whether the fitted level has it."""
    count, window = len(detected.gap), len(fit.jumps)
    if is_unconfirmed:
        return float(detected.gap[-1]), count - detected.episodes[-1].start, False
    is_explained = (detected.flag_periods() | (events.permanent | events.ongoing)[:count])[-window:]
    # A jump in the period after an episode is its end.
    first = np.flatnonzero(is_explained)[-1] + 2 if is_explained.any() else 0
    if fit.last_outlier and not is_explained[-1]:
        return fit.last_outlier, 1, False
    if len(indices := first + np.flatnonzero(fit.detected_breaks[first:])):
        return float(fit.jumps[indices[-1]]), window - int(indices[-1]), True
    return 0.0, 1, False


def _shift_to_mean(
    forecast: Floats, demand: Floats, dispersion: float, year: int, params: DecompositionParameters
) -> Floats:
    """A forecast from logs is a median. As `dispersion` approaches 1, its first year moves to the recent mean."""
    weights = 0.5 ** (np.arange(len(demand))[::-1] / year / params.mean_half_life_years) * ~np.isnan(demand)
    mean = np.average(np.nan_to_num(demand), weights=weights)
    shifted: Floats = np.maximum(forecast + min(dispersion, 1) ** 2 * (mean - forecast[:year].mean()), 0)
    return shifted


def _compute_offset(values: Floats, log_level: Floats, fraction: float) -> Floats:
    """The offset is proportional to the local level, so that a disruption is the same log shift in every season."""
    level = np.exp(log_level)
    scale = float(np.nanmean(values / level))
    return fraction * scale * level if scale else np.ones(len(values))


def _compute_extra_variances(
    detected: DetectedDisruptions,
    events: EventMasks,
    months_per_period: float,
    is_unconfirmed: bool,
    params: DecompositionParameters,
) -> tuple[Floats, Floats, float]:
    """Return the variances of noise and of level jumps by period, and the volatility at the origin."""
    gap, count = detected.gap, len(detected.gap)
    noise, steps, depth = np.zeros((3, count))
    changes = np.maximum(np.abs(np.diff(gap, prepend=gap[0])) - detected.innovation_sd, 0)
    for episode in detected.episodes:
        span, months = slice(episode.start, episode.end), (episode.end - episode.start) * months_per_period
        if is_unconfirmed and episode.end == count:
            noise[span] = MISSING_VARIANCE
        elif (
            episode.end == count
            or not 0 < months <= params.transient_months
            or gap[episode.end] < -params.transient_gap
        ):
            steps[episode.start : episode.end + 1] = changes[episode.start : episode.end + 1]
            depth[span] = np.clip(-gap[span] - params.closure_gap, 0, 1)
        elif months > 1 or episode.shared_fraction:
            noise[span] = gap[span] ** 2
    decay = params.volatility_decay**months_per_period
    kernel = (1 - decay) * decay ** np.arange(count)
    variance = np.convolve(np.minimum(steps, params.max_volatility_step) ** 2, kernel)[:count]
    variance = np.maximum(variance, (params.closure_volatility * depth) ** 2)
    noise += params.noise_volatility**2 * variance + MISSING_VARIANCE * events.excluded[:count]
    jumps = params.level_volatility**2 * variance + np.where(steps > params.min_jump_step, steps**2, 0)
    event_starts = np.diff(events.ongoing[:count].astype(int), prepend=0) > 0
    return noise, jumps + (event_starts | events.permanent[:count]), float(np.sqrt(variance[-1]))


def _compute_break_variances(
    values: Floats, detected: DetectedDisruptions, events: EventMasks, season: int, params: DecompositionParameters
) -> Floats:
    long_starts = [episode.start for episode in detected.episodes if episode.end - episode.start >= season]
    changes = events.permanent[: len(values)] | np.isin(np.arange(len(values)), long_starts)
    return params.resumption_variance * flag_resumptions(values, season) + params.season_change_variance * changes


def _flag_disrupted(detected: DetectedDisruptions, events: EventMasks, shocks: Floats, explained_dip: float) -> Bools:
    """Flag the declared events, and the detected episodes that neither a feast nor a permanent event explains."""
    flags = detected.flag_periods()
    for episode in detected.episodes:
        is_calendar_effect = episode.end - episode.start == 1 and shocks[episode.start] > -explained_dip
        if is_calendar_effect or events.permanent[max(episode.start - 1, 0) : episode.start + 2].any():
            flags[episode.start : episode.end] = False
    return flags | (events.excluded | events.ongoing)[: len(flags)]


def _list_breaks(
    jumps: Floats, disrupted: Bools, events: EventMasks, quarter: int, min_size: float
) -> list[tuple[int, float]]:
    """List the declared jumps, and those that have lasted a quarter and lie over a quarter from any disruption."""
    near_disruption = compute_moving_sum(disrupted, 2 * quarter + 1) > 0
    confirmed = ~near_disruption & (np.arange(len(jumps)) <= len(jumps) - quarter) | events.permanent[: len(jumps)]
    return [(int(index), float(jumps[index])) for index in np.flatnonzero((np.abs(jumps) > min_size) & confirmed)]


def _select_regressors(groups: Sequence[RegressorGroup], fit: StructuralFit) -> dict[str, Floats]:
    return {
        f"{group.name}_{number}" if group.columns.shape[1] > 1 else group.name: column
        for group in groups
        if fit.inclusion_probabilities[group.name] > 0.5
        for number, column in enumerate(group.columns.T, 1)
    }


def _compute_further_drop_sd(detected: DetectedDisruptions, season: int, params: DecompositionParameters) -> float:
    """A shared drop that began less than a quarter ago may deepen."""
    count = len(detected.gap)
    new = [e for e in detected.episodes if e.end == count and count - e.start < max(season // 4, 2)]
    return float(np.clip(-detected.gap[-1], 0, 1)) * params.further_drop_factor * new[0].shared_fraction if new else 0.0
