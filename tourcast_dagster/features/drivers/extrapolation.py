"""Extrapolation of a driver past its last value. The estimates use medians, to be robust to one outlying year.

Each extrapolator takes a series without gaps and returns its next `count` values.
"""

from collections.abc import Callable

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency, Series

Extrapolator = Callable[[Series, int], Floats]

_GROWTH_WINDOW_YEARS = 10
_MAX_CYCLES = 7
# The fraction of a deviation from the long-run value that remains after a year.
_GROWTH_PERSISTENCE = 0.3
_SPIKE_PERSISTENCE = 0.25
_DRIFT_PERSISTENCE = 0.7


def extrapolate_random_walk(series: Series, count: int) -> Floats:
    return np.full(count, series.values[-1])


def extrapolate_growth(series: Series, count: int) -> Floats:
    """For GDP and prices: the last year's median growth decays to the ten-year median, plus any seasonality."""
    per_year = series.frequency.periods_per_year
    year_length = round(per_year)
    logs = np.log(series.values[-_GROWTH_WINDOW_YEARS * year_length - 1 :])
    if len(logs) <= year_length:
        return extrapolate_random_walk(series, count)
    season = _estimate_seasonality(logs, per_year, count)
    adjusted = logs - season[: len(logs)]
    long_run = _compute_median(logs[year_length:] - logs[:-year_length]) / year_length
    residuals = np.diff(adjusted) - long_run
    # `momentum` is positive for inflation, and zero for a noisy production index.
    signs = np.sign(residuals)
    momentum = min(max(3 * (signs[1:] @ signs[:-1]) / len(signs), 0.0), 1.0)
    steps = long_run + momentum * _compute_median(residuals[-year_length:]) * _GROWTH_PERSISTENCE ** (
        np.arange(1, count + 1) / per_year
    )
    return np.exp(adjusted[-1] + np.cumsum(steps) + season[len(logs) :])


def extrapolate_decay(series: Series, count: int) -> Floats:
    """For an uncertainty index: the last month's level decays to the median month of the last five years."""
    per_year = series.frequency.periods_per_year
    month_length = max(round(per_year / 12), 1)
    month_count = min(len(series) // month_length, round(5 * per_year) // month_length)
    if month_count == 0:
        return np.full(count, series.values.mean())
    levels = series.values[-month_count * month_length :].reshape(month_count, month_length).mean(axis=1)
    long_run = _compute_median(levels)
    return long_run + (levels[-1] - long_run) * _SPIKE_PERSISTENCE ** (np.arange(1, count + 1) / per_year)


def extrapolate_seasonal(series: Series, count: int) -> Floats:
    """For search and all other series: the median seasonal pattern around the current level, with a damped drift."""
    per_year = series.frequency.periods_per_year
    values = series.values[-round(_MAX_CYCLES * per_year) :]
    minimum, maximum = values.min(), values.max()
    scaled = np.log(values) if minimum > 0 else values
    pattern = np.zeros(len(values) + count)
    for cycle in (7, per_year) if series.frequency is Frequency.DAY else (per_year,):
        pattern += _estimate_seasonality(scaled - pattern[: len(values)], cycle, count)
    path = pattern[len(values) :] + _extrapolate_level(scaled - pattern[: len(values)], per_year, count)
    path = np.exp(path) if minimum > 0 else np.maximum(path, 0.0) if minimum == 0 else path
    if not ((values == minimum) | (values == maximum)).all():
        return path
    # A binary series stays binary: it is seasonal, a permanent step, or a marker of transient events.
    if np.ptp(pattern[: len(values)]) > np.ptp(scaled) / 2:
        return np.where(path > (minimum + maximum) / 2, maximum, minimum)
    return np.full(count, values[-1] if np.count_nonzero(np.diff(values)) < 2 else np.sort(values)[len(values) // 2])


def _extrapolate_level(values: Floats, per_year: float, count: int) -> Floats:
    """Decay the last value to the recent moving mean, at the rate estimated from past deviations."""
    year_length = round(per_year)
    years_ahead = np.arange(1, count + 1) / per_year
    drift = 0.0
    if len(values) >= 3 * year_length:
        changes = values[year_length:] - values[:-year_length]
        median_change = _compute_median(changes)
        drift = median_change if abs(median_change) > _compute_median(np.abs(changes - median_change)) else 0.0
    step = drift / per_year
    width = min(max(year_length // 12, 3), len(values))
    levels = _compute_moving_mean(values, width) + step * (width - 1) / 2
    deviations = values[width - 1 :] - levels
    sum_of_squares = deviations @ deviations
    leads = [lead for lead in (1, width) if lead < len(levels) / 2]
    persistence: Floats | float = 1.0
    if leads and sum_of_squares > 1e-20 * (values @ values):
        slopes = [(values[width - 1 + h :] - levels[:-h] - step * h) @ deviations[:-h] / sum_of_squares for h in leads]
        persistence = np.interp(np.arange(1, count + 1), leads, np.clip(slopes, 0.0, 1.0))
    return levels[-1] + persistence * deviations[-1] + step * np.cumsum(_DRIFT_PERSISTENCE**years_ahead)


def _estimate_seasonality(values: Floats, cycle: float, count: int) -> Floats:
    """Return the median pattern of the last cycles over `values` and `count` more periods, shrunk by its noise."""
    length = int(cycle)
    cycle_count = min(int(len(values) / cycle), _MAX_CYCLES)
    if cycle_count < 2:
        return np.zeros(len(values) + count)
    trend = _compute_moving_mean(values, length)
    detrended = values - trend[np.clip(np.arange(len(values)) - length // 2, 0, len(trend) - 1)]
    starts = len(values) - np.rint(np.arange(1, cycle_count + 1) * cycle).astype(int)
    rows = detrended[starts[:, None] + np.arange(length)]
    rows -= rows.sum(axis=1, keepdims=True) / length
    ordered = np.sort(rows, axis=0)
    pattern = (ordered[cycle_count // 2] + ordered[(cycle_count - 1) // 2]) / 2
    # The median of squared differences is 0.91 of a normal variance, and a median's variance is pi/2 of a mean's.
    noise = _compute_median(np.square(rows[1:] - rows[:-1]).ravel()) / 0.91 * np.pi / 2 / cycle_count
    signal = pattern @ pattern / length
    pattern *= 1 - noise / signal if signal > noise else 0.0
    return pattern[np.rint(np.arange(-len(values), count) % cycle).astype(int) % length]


def _compute_moving_mean(values: Floats, width: int) -> Floats:
    cumulative_sums = np.concatenate(([0.0], np.cumsum(values)))
    return (cumulative_sums[width:] - cumulative_sums[:-width]) / width


def _compute_median(values: Floats) -> float:
    # Several times faster than np.median on arrays this short.
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
