"""Capacity at any frequency: a declared or inferred ceiling, at which demand is censored."""

from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series
from tourcast_dagster.preprocessing.series_statistics import compute_moving_sum, find_resolution

_IMPUTATION_ITERATIONS = 3
# The median absolute difference of two independent standard normal values.
_MEDIAN_DIFFERENCE = 0.954
# The mean excess of a standard normal value over a high quantile. Season and trend only increase it.
_NORMAL_MEAN_EXCESS = 0.4


@dataclass(frozen=True)
class CapacityParameters:
    significance: float = 0.001  # of the test that the highest values lie closer together than noise allows
    tolerance_sds: float = 0.1  # demand within this many standard deviations of its noise from the ceiling is sold out
    min_window_periods: int = 36  # the evidence is the last 13 months, or this many periods if that is longer


@dataclass(frozen=True, eq=False)
class Capacity:
    # Over history and horizon. Infinite if there is no ceiling.
    bounds: Floats
    # Over the history.
    censored: Bools


def detect_capacity(
    series: Series, horizon: int, declared_bound: float, is_additive: bool, params: CapacityParameters
) -> Capacity:
    """A sum's ceiling may be per day, as a hotel's is, and then varies with the length of the month or quarter."""
    count = len(series)
    days = np.diff(series.frequency.list_periods(series.start, count + horizon + 1)).astype(float)
    resolution, candidates = find_resolution(series.values), []
    for lengths in [days, np.ones_like(days)] if is_additive and np.ptp(days) else [np.ones_like(days)]:
        rates = replace(series, values=series.values / lengths[:count])
        ceiling, noise_sd = _find_ceiling(rates, resolution / lengths.min(), params)
        bounds = np.minimum(np.round(ceiling * lengths, 9), declared_bound)
        candidates.append(Capacity(bounds, series.values >= bounds[:count] * (1 - params.tolerance_sds * noise_sd)))
    return max(candidates, key=lambda capacity: np.count_nonzero(capacity.censored))


def _find_ceiling(series: Series, resolution: float, params: CapacityParameters) -> tuple[float, float]:
    """Return the level at which recent demand has piled up, or infinity; and the standard deviation of log noise."""
    recent_count = round(series.frequency.periods_per_year * 13 / 12)
    window = series.values[-max(recent_count, params.min_window_periods) :]
    values = window[window > 0]
    noise_sd = _estimate_noise_sd(window, series.frequency.season)
    if noise_sd < 1e-9:
        return np.inf, 0.0
    # A ceiling may have been introduced, or exceeded once, at the record.
    for candidates in (values, values[values.argmax() + 1 :]):
        if _compute_pile_up_p_value(candidates, noise_sd, resolution) < params.significance:
            second, first = np.sort(candidates)[-2:]
            if (window[-recent_count:] >= first * (1 - noise_sd)).any():
                # Robson and Whitlock's (1964) estimator of an endpoint, which is exact for a point mass.
                return float(2 * first - second), noise_sd
    return np.inf, 0.0


def _estimate_noise_sd(values: Floats, season: int) -> float:
    """Use the busier half of the periods below the record, since quiet periods are noisier in logs."""
    logs = np.log(np.where((values > 0) & (values < np.nanmax(values, initial=0)), values, np.nan))
    changes, levels = logs[season:] - logs[:-season], logs[season:] + logs[:-season]
    if np.count_nonzero(~np.isnan(changes)) < 4:
        return 0.0
    changes = changes[levels >= np.nanmedian(levels)]
    # Differencing again cancels growth, and shifts in level such as a recovery.
    return float(np.median(np.abs(np.diff(changes))) / 2**0.5 / _MEDIAN_DIFFERENCE)


def _compute_pile_up_p_value(values: Floats, noise_sd: float, resolution: float) -> float:
    """Under free noise, the summed excess of the k highest values over the next has a gamma distribution of shape k."""
    from scipy.special import gammainc

    highest = np.sort(values)[::-1][: len(values) // 3]
    counts = np.arange(1, len(highest))
    if len(counts) < 3:
        return 1.0
    # Rounding makes ties, so each value is taken to exceed the next by half the resolution.
    excesses = np.cumsum(np.log(highest))[:-1] - counts * np.log(highest[1:] - resolution / 2)
    return float(gammainc(counts, excesses / (_NORMAL_MEAN_EXCESS * noise_sd))[2:].min())


def impute_censored(series: Series, censored: Bools) -> Series:
    """Raise each censored value to level times season, where the level is estimated from the uncensored periods."""
    is_informative = (series.values > 0) & ~censored
    if not censored.any() or not is_informative.any():
        return series
    # 52 weeks keep the weekdays aligned.
    year = 364 if series.frequency is Frequency.DAY else series.frequency.season
    observed = np.log(np.where(series.values > 0, series.values, np.nan))
    logs, level, count = observed, np.zeros(len(series)), len(series)
    weights = np.maximum(compute_moving_sum(is_informative, year), 1)
    for _ in range(_IMPUTATION_ITERATIONS):
        by_year = np.pad(logs - level, (0, -count % year), constant_values=np.nan).reshape(-1, year)
        season = np.resize(np.ma.median(np.ma.masked_invalid(by_year), axis=0).filled(0), count)
        level = compute_moving_sum(np.where(is_informative, observed - season, 0), year) / weights
        logs = np.where(censored, np.maximum(observed, level + season), observed)
    return replace(series, values=np.where(censored, np.exp(logs), series.values))
