"""The default model's steps for daily and weekly demand, whose only member is `structural`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.default_model.calibration import ErrorCalibration, calibrate_errors
from tourcast_dagster.default_model.daily.decomposition import (
    DailyDecomposition,
    decompose_daily_market,
    select_history,
)
from tourcast_dagster.default_model.daily.error_distribution import build_daily_error_distribution
from tourcast_dagster.default_model.daily.monthly_view import build_monthly_views
from tourcast_dagster.default_model.parameters import Parameters
from tourcast_dagster.default_model.supply import apply_closures
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.calendar import list_trip_countries
from tourcast_dagster.features.events import build_event_masks, estimate_event_effects
from tourcast_dagster.models.interface import Fitted, Market, Summary
from tourcast_dagster.models.prepared_market import CleanedMarket, PreparedMarket


def prepare_daily_markets(
    panel: Panel, dataset: Dataset, horizons: Mapping[str, int], params: Parameters
) -> dict[str, PreparedMarket]:
    events = build_event_masks(panel, horizons)
    histories = {name: select_history(series, events[name], params) for name, series in panel.demand.items()}
    # Pooled over markets: disruptions and recovery, from the monthly steps.
    included = {name: history.included for name, history in histories.items()}
    monthly = build_monthly_views(replace(panel, demand=included), dataset, horizons, params)
    decompositions = {
        name: decompose_daily_market(history, monthly[name], list_trip_countries(dataset, name), params.daily)
        for name, history in histories.items()
    }
    # Pooled over markets: the calibration of errors.
    calibration = calibrate_errors(panel, {name: parts.fit.errors for name, parts in decompositions.items()}, params)
    return {
        name: _build_prepared_market(name, panel.demand[name], parts, calibration, params)
        for name, parts in decompositions.items()
    }


def _build_prepared_market(
    name: str, demand: Series, parts: DailyDecomposition, calibration: ErrorCalibration, params: Parameters
) -> PreparedMarket:
    fit, history, horizon = parts.fit, parts.history, parts.monthly.horizon
    values, count = history.series.values, len(history.series)
    # `epsilon` keeps the ratio of near-zero demand finite.
    expected, epsilon = parts.invert_logs(fit.expected), params.daily.offset_fraction * parts.offset
    holiday_factor = (expected + epsilon) / (parts.invert_logs(fit.expected - fit.holidays) + epsilon)
    observed = np.where(history.excluded, expected[:count], values)
    later_jumps = fit.jumps.sum() - np.cumsum(fit.jumps)
    cleaned = np.maximum(observed + (observed + parts.offset) * np.expm1(later_jumps - fit.outliers), 0)
    effect, event_variance = estimate_event_effects(history.events, values, expected[:count], params.errors.event_sd)
    effect *= np.exp(parts.monthly.compute_log_recovery() * parts.disrupted.any())
    factor, forecast = holiday_factor[count:] * effect, expected[count:] / holiday_factor[count:]
    older, disrupted = demand.values[:-count], np.pad(parts.disrupted, (len(demand) - count, 0))
    cleaned, observed = (np.concatenate([older, recent / holiday_factor[:count]]) for recent in (cleaned, observed))
    market = PreparedMarket(
        Market(name, demand, horizon, disrupted),
        CleanedMarket(name, replace(demand, values=cleaned), horizon, disrupted, observed=observed),
        Fitted(lambda _: forecast, _summarize_fit(parts)),
        factor,
        build_daily_error_distribution(parts, forecast * factor, effect, event_variance, calibration, params),
        calendar=np.pad(holiday_factor, (len(older), 0), constant_values=1),
    )
    return apply_closures(market, parts.closure_probabilities, params.supply)


def _summarize_fit(parts: DailyDecomposition) -> Summary:
    weekdays = ["weekdays"] if parts.history.series.frequency is Frequency.DAY else []
    terms = ["level", *weekdays, "season", *(calendar.days.name for calendar in parts.fit.calendars)]
    closed = f", closed in {count} periods" if (count := np.count_nonzero(parts.closure_probabilities > 0.5)) else ""
    return Summary(f"log demand = {' + '.join(terms)}{closed}", diagnostics=parts.fit.component_sds)
