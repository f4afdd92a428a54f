"""The `pooled` member: last year's total in the recent seasonal pattern, grown at a mix of own and median growth."""

from collections.abc import Sequence

import numpy as np

from tourcast_dagster.default_model.parameters import MemberParameters
from tourcast_dagster.models.baselines import repeat_season
from tourcast_dagster.models.interface import FitError, Fitted, Market, Summary


def fit_pooled_growth(markets: Sequence[Market], params: MemberParameters) -> dict[str, Fitted | FitError]:
    own_rates = {market.name: _estimate_growth(market, params) for market in markets}
    rates = [rate for rate in own_rates.values() if rate is not None]
    # The median of few markets is noisy, so it is shrunk toward zero.
    common_rate = float(np.median(rates)) * len(rates) / (len(rates) + 1) if rates else 0.0
    fits: dict[str, Fitted | FitError] = {}
    for market in markets:
        growth = params.own_growth_weight * (own_rates[market.name] or 0.0) + params.common_growth_weight * common_rate
        try:
            fits[market.name] = _extrapolate_pattern(market, growth, params)
        except FitError as error:
            fits[market.name] = error
    return fits


def _estimate_growth(market: Market, params: MemberParameters) -> float | None:
    values, year = market.demand.values, market.demand.frequency.season
    current, previous = values[year:][-year:], values[:-year][-year:]
    paired = ~np.isnan(current + previous)
    weights = paired * np.exp(np.arange(len(current)) / year / params.growth_window_years)
    if not (np.nansum(current * paired) > 0 < np.nansum(previous * paired)):
        return None
    growth = np.log(np.nansum(current * weights) / np.nansum(previous * weights))
    return float(np.clip(growth, -params.max_growth, params.max_growth))


def _extrapolate_pattern(market: Market, growth: float, params: MemberParameters) -> Fitted:
    values, year, decay = market.demand.values, market.demand.frequency.season, params.growth_decay
    last_year = repeat_season(values, year, year)
    earlier = values[len(values) % year :].reshape(-1, year)[::-1][1:]
    patterns = [last_year, *(demand * last_year.sum() / demand.sum() for demand in earlier if demand.sum() > 0)]
    pattern = np.average(patterns, axis=0, weights=params.pattern_decay ** np.arange(len(patterns)))
    years = np.arange(market.horizon) // year + 1
    forecast = np.resize(pattern, market.horizon) * np.exp(growth * (1 - decay**years) / (1 - decay))
    return Fitted(lambda _: forecast, Summary(f"last year {np.expm1(growth):+.1%}"))
