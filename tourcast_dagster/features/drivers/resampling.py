"""Frequency conversion. Time spans are given by their edges, in days since 1970-01-01."""

from datetime import date
from functools import lru_cache

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency, Series


@lru_cache(maxsize=512)
def compute_period_edges(frequency: Frequency, first: date, count: int) -> Floats:
    """Return the first day of each of `count` periods, and the day after the last. The array is cached: read only."""
    return frequency.list_periods(first, count + 1).astype(np.float64)


def compute_series_edges(series: Series) -> Floats:
    return compute_period_edges(series.frequency, series.start, len(series))


def to_epoch_day(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def get_exclusive_end(series: Series) -> date:
    return series.frequency.shift_period(series.start, len(series))


def compute_span_means(series: Series, span_edges: Floats) -> Floats:
    """Return the day-weighted mean of `series`, which has no gaps, between consecutive `span_edges`."""
    source_edges = compute_series_edges(series)
    cumulative_sums = np.concatenate(([0.0], np.cumsum(series.values * np.diff(source_edges))))
    return np.diff(np.interp(span_edges, source_edges, cumulative_sums)) / np.diff(span_edges)


def resample_series(series: Series, frequency: Frequency, anchor: date, smooth: bool = False) -> Series:
    """Convert `series`, which has no gaps, to the whole periods of `frequency` that it covers.

    `anchor` is the first day of any target period. Downsampling takes the mean. Upsampling repeats the value or, if
    `smooth`, interpolates linearly between the midpoints of the source periods.
    """
    first_step = frequency.count_steps(anchor, series.start)
    if frequency.shift_period(anchor, first_step) < series.start:
        first_step += 1
    elif frequency is series.frequency:
        return series
    first = frequency.shift_period(anchor, first_step)
    span_edges = compute_period_edges(frequency, first, max(frequency.count_steps(first, get_exclusive_end(series)), 0))
    if smooth and frequency.periods_per_year > series.frequency.periods_per_year:
        source_edges = compute_series_edges(series)
        return Series(
            frequency,
            first,
            np.interp(span_edges[:-1] + span_edges[1:], source_edges[:-1] + source_edges[1:], series.values),
        )
    return Series(frequency, first, compute_span_means(series, span_edges))


def overwrite_days(series: Series, replacement: Series, first_day: date) -> Series:
    """Return `series` with the values of `replacement`, at any frequency, on the days from `first_day` that it has."""
    day_counts, replacement_counts = (np.diff(compute_series_edges(item)).astype(int) for item in (series, replacement))
    daily = Series(Frequency.DAY, replacement.start, np.repeat(replacement.values, replacement_counts))
    differences = daily.get_window(series.start, day_counts.sum()) - np.repeat(series.values, day_counts)
    differences[: max((first_day - series.start).days, 0)] = 0
    means = np.add.reduceat(np.nan_to_num(differences), day_counts.cumsum() - day_counts) / day_counts
    return Series(series.frequency, series.start, series.values + means)


def interpolate_gaps(series: Series) -> Series:
    """Interpolate gaps linearly, and drop all values before the last gap that is longer than a year."""
    series = series.slice_periods()
    is_missing = np.isnan(series.values)
    if not is_missing.any():
        return series
    observed = np.flatnonzero(~is_missing)
    long_gaps = np.flatnonzero(np.diff(observed) - 1 > series.frequency.periods_per_year)
    filled = np.interp(np.arange(len(series)), observed, series.values[observed])
    first_index = observed[long_gaps[-1] + 1] if len(long_gaps) else 0
    return Series(series.frequency, series.start, filled).slice_periods(first_index)
