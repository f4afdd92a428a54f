"""The theta method (Assimakopoulos and Nikolopoulos, 2000), in the form that Hyndman and Billah (2003) derived.

On seasonally adjusted demand, with l the level of simple exponential smoothing and b the least-squares slope:

    y[n+h] = l[n] + b / 2 (h - 1 + (1 - (1 - alpha)^n) / alpha)
"""

from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.ets.model import fit_ets
from tourcast_dagster.models.interface import Fitted, Market, Model, ModelOptions, Summary, each_market
from tourcast_dagster.models.numerics.decomposition import estimate_seasonal_indices
from tourcast_dagster.models.numerics.likelihood import compute_scale

_NORMAL_10_PERCENT = 1.645


@dataclass(frozen=True, eq=False)
class ThetaFit:
    alpha: float
    drift: float
    # The seasonally adjusted one-step forecast, and the seasonal indices from that period on.
    level: float
    seasonals: Floats
    multiplicative: bool

    def forecast(self, horizon: int) -> Floats:
        trend, seasonals = self.level + self.drift * np.arange(horizon), np.resize(self.seasonals, horizon)
        return trend * seasonals if self.multiplicative else trend + seasonals


def fit_theta(values: Floats, season: int = 1) -> ThetaFit:
    """Fit `values` (NaN if missing). Seasonality is multiplicative if all values are positive, otherwise additive."""
    scaled = values / compute_scale(values)
    multiplicative = bool(np.nanmin(values) > 0)
    seasonal = _is_seasonal(scaled, season)
    neutral = np.array([float(multiplicative)])
    seasonals = estimate_seasonal_indices(values, season, multiplicative) if seasonal else neutral
    in_sample = np.resize(seasonals, len(values))
    adjusted = values / in_sample if multiplicative else values - in_sample

    smoothed = fit_ets(adjusted, "ANN")
    observed = np.flatnonzero(~np.isnan(values))
    time = observed - observed.mean()
    drift = float(time @ adjusted[observed] / (time @ time)) / 2
    # The smoothed level is a weighted mean of past values, so it lags the next period by their weighted mean age.
    lag = (1 - (1 - smoothed.alpha) ** len(observed)) / smoothed.alpha + len(values) - 1 - observed[-1]
    level = float(smoothed.levels[-1] + drift * lag)
    return ThetaFit(smoothed.alpha, drift, level, np.roll(seasonals, -len(values)), multiplicative)


def _is_seasonal(values: Floats, season: int) -> bool:
    """Test the autocorrelation at lag `season` against zero at the 10% level, with Bartlett's standard error."""
    count = int((~np.isnan(values)).sum())
    centered = np.nan_to_num(values - np.nanmean(values))
    if season == 1 or count < 2 * season or centered @ centered < 1e-16:
        return False
    correlations = np.array([centered[lag:] @ centered[:-lag] for lag in range(1, season + 1)]) / (centered @ centered)
    return bool(abs(correlations[-1]) > _NORMAL_10_PERCENT * np.sqrt((1 + 2 * np.sum(correlations[:-1] ** 2)) / count))


def _fit_market(market: Market, _: ModelOptions) -> Fitted:
    fit = fit_theta(market.demand.values, market.demand.frequency.season)
    forecast = fit.forecast(market.horizon)
    season = "no" if len(fit.seasonals) == 1 else "multiplicative" if fit.multiplicative else "additive"
    summary = Summary(f"Theta, {season} season", diagnostics={"alpha": fit.alpha, "drift": fit.drift})
    return Fitted(lambda _: forecast, summary)


THETA = Model(each_market(_fit_market))
