"""Classical decomposition of a series with missing values: a centered moving average and seasonal indices."""

import numpy as np

from tourcast_dagster.domain.series import Floats

# The half-width of the seasonal window of R's `mstl`.
_WINDOW_CYCLES = 6


def _reshape_by_cycle(values: Floats, season: int) -> Floats:
    """Reshape `values` to cycle x seasonal index, padded with NaN."""
    return np.concatenate([values, np.full(-len(values) % season, np.nan)]).reshape(-1, season)


def estimate_seasonal_indices(values: Floats, season: int, multiplicative: bool) -> Floats:
    """Return each season's mean ratio to the trend, or difference from it, starting at the season of `values[0]`."""
    trend = _estimate_trend(values, season)
    if multiplicative:
        seasonals = _average_by_season(values / np.where(trend > 0, trend, np.nan) - 1, season) + 1
        return seasonals / seasonals.mean()
    seasonals = _average_by_season(values - trend, season)
    return seasonals - seasonals.mean()


def compute_seasonal_strength(values: Floats, season: int) -> float:
    """Return the fraction of detrended variance due to slowly varying seasonality (Wang, Smith and Hyndman, 2006)."""
    detrended = _reshape_by_cycle(values - _estimate_trend(values, season), season)
    observed = ~np.isnan(detrended)
    detrended = np.where(observed, detrended, 0)
    sums, weights = np.zeros_like(detrended), np.zeros_like(detrended)
    for lag in range(1 - _WINDOW_CYCLES, _WINDOW_CYCLES):
        weight = (1 - abs(lag / _WINDOW_CYCLES) ** 3) ** 3
        target, source = slice(max(lag, 0), lag if lag < 0 else None), slice(max(-lag, 0), -lag if lag > 0 else None)
        sums[target] += weight * detrended[source]
        weights[target] += weight * observed[source]
    remainder = detrended[observed] - sums[observed] / weights[observed]
    # Without the degrees-of-freedom correction, two or three cycles of noise would test as seasonal.
    dof = np.sum(1 - 1 / weights[observed])
    if dof < 1 or (variance := detrended[observed].var()) < 1e-16 * np.nanmean(values**2) or not variance:
        return 0.0
    return max(0.0, float(1 - remainder @ remainder / dof / variance))


def _estimate_trend(values: Floats, season: int) -> Floats:
    """Return the centered moving average over `season` periods, held constant over the half cycle at each end."""
    if len(values) <= season:
        return np.full(len(values), np.nanmean(values))
    weights = np.ones(season) if season % 2 else np.convolve(np.ones(season), [0.5, 0.5])
    interior = np.convolve(interpolate_seasonally(values, season), weights / season, "valid")
    return np.concatenate([np.full(season // 2, interior[0]), interior, np.full(season // 2, interior[-1])])


def interpolate_seasonally(values: Floats, season: int) -> Floats:
    """Interpolate missing values linearly in the seasonally adjusted series, which preserves seasonal peaks."""
    observed = np.flatnonzero(~np.isnan(values))
    if len(observed) == len(values):
        return values
    seasonals = np.resize(_average_by_season(values - values[observed].mean(), season), len(values))
    return np.interp(np.arange(len(values)), observed, (values - seasonals)[observed]) + seasonals


def _average_by_season(values: Floats, season: int) -> Floats:
    table = _reshape_by_cycle(values, season)
    return np.nansum(table, axis=0) / np.maximum((~np.isnan(table)).sum(axis=0), 1)
