"""Splits a market's actuals and forecasts into factors whose product is the value."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tourcast_dagster.default_model.driver_effects.linear_filter import LinearFilter
from tourcast_dagster.default_model.parameters import DEFAULT_PARAMETERS
from tourcast_dagster.domain.closed_seasons import flag_closed_seasons
from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series

COMPONENT_NAMES = ("trend", "season", "holidays", "outliers", "adjustments")
# The number of periods in the trend's window. A deviation that lasts under half of it is an outlier.
_TREND_WIDTHS = {Frequency.DAY: 29, Frequency.WEEK: 9, Frequency.MONTH: 5, Frequency.QUARTER: 3}


def decompose_timeline(
    demand: Series,
    cleaned: Floats,
    unadjusted: Floats,
    adjusted: Floats,
    holidays: Floats,
    drivers: Mapping[str, Floats],
) -> dict[str, Floats]:
    """Return each component's factor over the periods of `demand` and then the horizon.

    `cleaned` is the default model's demand without outliers, level shifts and `holidays`. `holidays` and `drivers`
    are the factors that the forecast uses. The trend and the season are smoothed from `cleaned` and the forecast. The
    remainder is `outliers` in the past, and part of `season` in the future.
    """
    count, width = len(demand), _TREND_WIDTHS[demand.frequency]
    driver_factor = np.prod([np.ones(len(holidays)), *drivers.values()], axis=0)
    values, is_future = np.concatenate([demand.values, unadjusted]), np.arange(len(holidays)) >= count
    is_closed = (values == 0) & np.pad(flag_closed_seasons(demand), (0, len(unadjusted)), constant_values=True)
    normal = np.concatenate([cleaned, unadjusted / holidays[count:]]) / driver_factor
    normal[is_closed] = np.nan
    season = _estimate_season(normal, demand.frequency)
    shifts = _estimate_level_shifts(replace(demand, values=demand.values / holidays[:count]), cleaned, width)
    trend = _smooth_values(normal / season, width) * np.pad(shifts, (0, len(unadjusted)), constant_values=1)
    published = np.concatenate([demand.values, adjusted])
    # A zero trend could not be multiplied to an isolated positive value.
    trend = np.where((trend > 0) | ~(published > 0), trend, published)
    fitted = trend * season * holidays * driver_factor
    remainder = _divide_values(values, fitted)
    # An adjustment may replace a zero forecast, and is then relative to the fitted value.
    is_reopened = (values == 0) & (published > 0)
    is_seasonal: Bools = (is_future | is_closed) & ~is_reopened
    return {
        "trend": trend,
        "season": np.where(is_seasonal, season * remainder, season),
        "holidays": holidays,
        **{f"{name} (driver)" if name in COMPONENT_NAMES else name: factor for name, factor in drivers.items()},
        "outliers": np.where(is_future | is_closed, 1.0, remainder),
        "adjustments": _divide_values(published, np.where(is_reopened, fitted, values)),
    }


def _estimate_season(values: Floats, frequency: Frequency) -> Floats:
    logs = np.log(np.where(values > 0, values, np.nan))
    if np.isnan(logs).all():
        return np.ones(len(values))
    linear_filter = LinearFilter(frequency, np.zeros(len(values), dtype=bool), 1.0, DEFAULT_PARAMETERS.drivers.filter)
    return np.exp(linear_filter.estimate_season(logs))


def _estimate_level_shifts(demand: Series, cleaned: Floats, width: int) -> Floats:
    """The ratio of `demand` to `cleaned` holds steps and outliers. A running median keeps only the steps."""
    is_valid = (demand.values >= 0) & (cleaned > 0) & ~flag_closed_seasons(demand)
    if not is_valid.any():
        return np.ones(len(demand))
    ratios = np.interp(np.arange(len(demand)), np.flatnonzero(is_valid), demand.values[is_valid] / cleaned[is_valid])
    padded = np.pad(ratios, width // 2, constant_values=(np.median(ratios[:width]), 1))
    return np.asarray(np.median(sliding_window_view(padded, width), axis=1))


def _smooth_values(values: Floats, width: int) -> Floats:
    """Return the centered moving mean of the values that are not NaN, interpolated where a window has none."""
    is_known, span = ~np.isnan(values), slice(width // 2, width // 2 + len(values))
    sums, counts = (np.convolve(item, np.ones(width))[span] for item in (np.nan_to_num(values), is_known))
    covered = np.flatnonzero(counts)
    return np.interp(np.arange(len(values)), covered, sums[covered] / counts[covered]) if len(covered) else sums


def _divide_values(numerator: Floats, denominator: Floats) -> Floats:
    return np.asarray(np.divide(numerator, denominator, out=np.ones(len(numerator)), where=denominator > 0))
