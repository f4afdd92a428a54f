"""Assembles the `PreparedMarket` that members and other models are fitted to."""

from dataclasses import replace

import numpy as np

from tourcast_dagster.default_model.calibration import ErrorCalibration
from tourcast_dagster.default_model.decomposition import Decomposition
from tourcast_dagster.default_model.error_distribution import build_error_distribution
from tourcast_dagster.default_model.members import summarize_structural
from tourcast_dagster.default_model.parameters import Parameters
from tourcast_dagster.default_model.recovery import RecoveryPath
from tourcast_dagster.features.events import estimate_event_effects
from tourcast_dagster.models.interface import Fitted, Market
from tourcast_dagster.models.prepared_market import CleanedMarket, PreparedMarket


def build_prepared_market(
    name: str,
    parts: Decomposition,
    recovery: RecoveryPath,
    calibration: ErrorCalibration,
    params: Parameters,
) -> PreparedMarket:
    series, count, horizon = parts.series, len(parts.series), len(parts.forecast)
    effect, event_variance = estimate_event_effects(parts.events, series.values, parts.cleaned, params.errors.event_sd)
    factor = parts.calendar[count:] * parts.growth * parts.shift.factor * recovery.expected * effect * ~parts.closed
    observed, cleaned = series.values / parts.calendar[:count], replace(series, values=parts.cleaned)
    return PreparedMarket(
        Market(name, series, horizon, parts.disrupted, parts.selected_regressors),
        CleanedMarket(name, cleaned, horizon, parts.disrupted, observed=observed, recovery=recovery.expected),
        Fitted(lambda _: parts.forecast, summarize_structural(parts.fit)),
        factor,
        build_error_distribution(parts, recovery, calibration, factor, event_variance, params.errors),
        _describe_latest_break(parts, params.decomposition.break_report_years),
        dispersion=parts.dispersion,
        calendar=parts.calendar,
    )


def _describe_latest_break(parts: Decomposition, max_years: int) -> str | None:
    series, frequency = parts.series, parts.series.frequency
    if not parts.breaks or len(series) - parts.breaks[-1][0] > max_years * frequency.periods_per_year:
        return None
    index, size = parts.breaks[-1]
    return f"level {np.expm1(size):+.0%} from {frequency.format_period(frequency.shift_period(series.start, index))}"


def discontinue_market(market: PreparedMarket, end: int) -> PreparedMarket:
    """From the series index `end` on, demand and its uncertainty are zero, and no period is disrupted."""
    count, errors = len(market.raw.demand), market.distribution
    past, future = np.split(np.arange(count + market.raw.horizon) < end, [count])
    return replace(
        market,
        raw=replace(market.raw, disrupted=market.raw.disrupted & past),
        factor=market.factor * future,
        distribution=replace(errors, center=errors.center * future, offset=errors.offset * future),
        latest_break=market.latest_break if past.all() else None,
        end_index=max(end - count, 0),
    )
