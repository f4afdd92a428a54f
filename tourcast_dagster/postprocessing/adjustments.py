"""The analyst's adjustments to the forecast. They apply in order, before aggregation and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Bools, Floats, Series
from tourcast_dagster.postprocessing.constraints import constrain_forecasts
from tourcast_dagster.postprocessing.known_totals import build_constraints


@dataclass(frozen=True)
class Adjustment:
    markets: tuple[str, ...]
    first: date
    last: date | None
    percent: float | None
    # Replaces each period's forecast; for several markets, their aggregate.
    value: float | None


def apply_assumptions(
    forecasts: Mapping[str, Floats], panel: Panel, adjustments: Sequence[Adjustment]
) -> tuple[dict[str, Floats], list[float | None]]:
    """Return the adjusted forecasts, and each adjustment's total effect: None if it covers no forecast period."""
    adjusted = dict(forecasts)
    effects: list[float | None] = []
    constraints = build_constraints(panel, {market: len(forecasts.get(market, ())) for market in panel.demand})
    for adjustment in adjustments:
        markets = _select_markets(adjustment, panel, adjusted)
        horizon = max((len(adjusted[market]) for market in markets), default=0)
        if not (coverage := _compute_coverage(adjustment, panel, adjusted, horizon)).any():
            effects.append(None)
            continue
        # Market x period, aligned on the shared last period.
        before = np.array([_prepend_actuals(panel.demand[market], adjusted[market], horizon) for market in markets])
        is_forecast = np.arange(horizon) >= horizon - np.array([[len(adjusted[market])] for market in markets])
        weight = coverage * is_forecast
        first = panel.frequency.shift_period(panel.demand[markets[0]].last, len(adjusted[markets[0]]) - horizon + 1)
        weights = np.array([panel.get_weights(market, first, horizon) for market in markets])
        after = weight * _adjust_values(adjustment, before, is_forecast, weights, panel.measure) + (1 - weight) * before
        changed = {market: row[-len(adjusted[market]) :] for market, row in zip(markets, after, strict=True)}
        changed = {market: adjusted[market] for item in constraints for market, _ in item.free} | changed
        changed = constrain_forecasts(changed, panel.measure, constraints)
        # A total or subtotal series repeats the markets' effect.
        counted = [market for market in markets if market not in panel.hierarchy.subtotals] or markets
        effects.append(float(sum((changed[market] - adjusted[market]).sum() for market in counted)))
        adjusted |= changed
    return adjusted, effects


def _select_markets(adjustment: Adjustment, panel: Panel, forecasts: Mapping[str, Floats]) -> list[str]:
    """A `value` for all markets applies to the source's total alone, if that is forecast as a series."""
    markets = [market for market in adjustment.markets if market in forecasts]
    total = panel.hierarchy.total
    return [total] if adjustment.value is not None and total is not None and total in markets else markets


def is_probable_total(forecasts: Mapping[str, Floats], panel: Panel, adjustment: Adjustment) -> bool:
    """Whether `adjustment.value` is close to the sum over its periods, and so is unlikely to be a per-period value."""
    markets = _select_markets(adjustment, panel, forecasts)
    if adjustment.value is None or not markets or not panel.measure.is_additive:
        return False
    horizon = min(len(forecasts[market]) for market in markets)
    coverage = _compute_coverage(adjustment, panel, forecasts, horizon)
    total = sum(float(forecasts[market][-horizon:] @ coverage) for market in markets)
    return bool(coverage.sum() >= 3 and total / 1.5 < adjustment.value < total * 1.5)


def _compute_coverage(adjustment: Adjustment, panel: Panel, forecasts: Mapping[str, Floats], horizon: int) -> Floats:
    """Return the fraction of days that the adjustment covers in each of the last `horizon` periods."""
    market = next(iter(forecasts))
    first = panel.frequency.shift_period(panel.demand[market].last, len(forecasts[market]) - horizon + 1)
    return panel.frequency.compute_coverage(first, horizon, adjustment.first, adjustment.last)


def get_last_actuals(series: Series, count: int) -> Floats:
    """Return the last `count` periods, with zero for a gap and before the series' start."""
    return np.nan_to_num(series.get_window(series.frequency.shift_period(series.last, 1 - count), count))


def _prepend_actuals(series: Series, forecast: Floats, length: int) -> Floats:
    return np.concatenate([get_last_actuals(series, length - len(forecast)), forecast])


def _adjust_values(
    adjustment: Adjustment, values: Floats, is_forecast: Bools, weights: Floats, measure: Measure
) -> Floats:
    if adjustment.value is None:
        return values * (1 + (adjustment.percent or 0) / 100)
    total = adjustment.value * measure.compute_divisor(weights.sum(axis=0))
    remainder = np.maximum(total - (weights * values * ~is_forecast).sum(axis=0), 0)
    shares = np.where((values * is_forecast).sum(axis=0) > 0, values * is_forecast, is_forecast)
    weighted_sum = (weights * shares).sum(axis=0)
    return np.where(weighted_sum > 0, remainder * shares / np.where(weighted_sum > 0, weighted_sum, 1), values)
