"""Limits of supply at any frequency: closed seasons and capacity. Fits see demand as it would be without them."""

from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.default_model.parameters import SupplyParameters
from tourcast_dagster.domain.closed_seasons import flag_closed_seasons, predict_closed_seasons
from tourcast_dagster.domain.forecasts import ErrorDistribution
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Bools, Floats, Series
from tourcast_dagster.models.prepared_market import PreparedMarket
from tourcast_dagster.preprocessing.capacity import detect_capacity, impute_censored

# In logs: a standard deviation at which the lower bounds reach zero; and one at which the upper 80% bound is `offset`.
_ZERO_REACHING_SD, _OFFSET_REACHING_SD = 4.0, 0.65


@dataclass(frozen=True, eq=False)
class SupplyLimits:
    observed: Series
    # Demand with gaps in closed seasons, and with sold-out periods imputed.
    unconstrained: Series
    closed: Bools
    # Over the horizon.
    closure_probabilities: Floats
    upper_bounds: Floats


def detect_supply_limits(panel: Panel, name: str, horizon: int, params: SupplyParameters) -> SupplyLimits:
    series, measure = panel.demand[name], panel.measure
    # `build_panel` has filled the missing values that count as closed.
    closed = flag_closed_seasons(series, params.closed_seasons) & (series.values == 0)
    capacity = detect_capacity(series, horizon, measure.get_upper_bound(name), measure.is_additive, params.capacity)
    unconstrained = impute_censored(replace(series, values=np.where(closed, np.nan, series.values)), capacity.censored)
    probabilities = predict_closed_seasons(series, closed, horizon, params.closed_seasons)
    return SupplyLimits(series, unconstrained, closed, probabilities, capacity.bounds[len(series) :])


def apply_supply_limits(market: PreparedMarket, limits: SupplyLimits, params: SupplyParameters) -> PreparedMarket:
    """`market` was prepared from `limits.unconstrained`."""
    cleaned, distribution, bounds = market.cleaned, market.distribution, limits.upper_bounds
    if limits.closed.any():
        observed = (
            None
            if cleaned.observed is None
            else _fill_closed(replace(cleaned.demand, values=cleaned.observed), limits.closed).values
        )
        cleaned = replace(cleaned, demand=_fill_closed(cleaned.demand, limits.closed), observed=observed)
    distribution = replace(distribution, center=np.minimum(distribution.center, bounds), upper_bound=bounds)
    market = replace(
        market, raw=replace(market.raw, demand=limits.observed), cleaned=cleaned, distribution=distribution
    )
    return apply_closures(market, limits.closure_probabilities, params)


def apply_closures(market: PreparedMarket, probabilities: Floats, params: SupplyParameters) -> PreparedMarket:
    """Forecast zero where a closure is more likely than not. Where it is uncertain, the interval covers both states."""
    if not probabilities.any():
        return market
    is_uncertain = np.minimum(probabilities, 1 - probabilities) > params.min_closure_probability
    distribution = _close_distribution(market.distribution, probabilities > 0.5, is_uncertain)
    return replace(market, factor=market.factor * (probabilities <= 0.5), distribution=distribution)


def _close_distribution(distribution: ErrorDistribution, closed: Bools, is_uncertain: Bools) -> ErrorDistribution:
    return replace(
        distribution,
        center=distribution.center * ~closed,
        offset=np.where(closed, distribution.center * is_uncertain, distribution.offset),
        sd_lower=np.where(is_uncertain, _ZERO_REACHING_SD, distribution.sd_lower),
        sd_upper=np.where(closed & is_uncertain, _OFFSET_REACHING_SD, distribution.sd_upper),
        persistence=np.where(is_uncertain, 0.0, distribution.persistence),
    )


def _fill_closed(series: Series, closed: Bools) -> Series:
    """Give closed periods the mean of the preceding year's open periods, since not every model accepts long gaps."""
    is_open, year = ~closed & ~np.isnan(series.values), np.ones(round(series.frequency.periods_per_year))
    sums, counts = (
        np.convolve(values, year)[: len(series)] for values in (np.where(is_open, series.values, 0), is_open)
    )
    first_year_mean = series.values[is_open][: max(int(counts.max()), 1)].mean()
    means = np.where(counts > 0, sums / np.maximum(counts, 1), first_year_mean)
    return replace(series, values=np.where(closed & np.isnan(series.values), means, series.values))
