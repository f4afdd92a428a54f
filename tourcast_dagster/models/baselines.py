"""The naive and seasonal naive baselines: y[t+h] = y[t] and y[t+h] = y[t+h-m]."""

from typing import Any

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, ModelOptions, Summary, each_market


class BaselineOptions(ModelOptions):
    disruptions: bool = Field(
        False, description="Keep disruptions and breaks out of the fit. Off, so that the baseline is the textbook one."
    )


def repeat_season(values: Floats, season: int, horizon: int) -> Floats:
    """Repeat the last observed value at each seasonal index over `horizon` periods."""
    if len(values) < season:
        raise FitError(f"the model requires {season} observations; got {len(values)}")
    last = values[-season:].copy()
    for index in np.flatnonzero(np.isnan(last[:horizon])):
        earlier = values[len(values) - season + index :: -season]
        observed = earlier[~np.isnan(earlier)]
        if not len(observed):
            raise FitError(f"demand is missing at horizon {index + 1} in every past season")
        last[index] = observed[0]
    return np.resize(last, horizon)


def _fit_naive(market: Market, _: Any) -> Fitted:
    forecast = repeat_season(market.demand.values, 1, market.horizon)
    return Fitted(lambda _: forecast, Summary("y[t+h] = y[t]"))


def _fit_seasonal_naive(market: Market, _: Any) -> Fitted:
    season = market.demand.frequency.season
    forecast = repeat_season(market.demand.values, season, market.horizon)
    return Fitted(lambda _: forecast, Summary(f"y[t+h] = y[t+h-{season}]"))


NAIVE = Model(each_market(_fit_naive), BaselineOptions)
SEASONAL_NAIVE = Model(each_market(_fit_seasonal_naive), BaselineOptions)
