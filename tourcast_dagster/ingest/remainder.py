"""The remainder: a total or a subtotal minus its listed markets."""

from collections.abc import Sequence

import numpy as np

from tourcast_dagster.domain.series import Floats, Series

# A remainder below this fraction of the total is rounding error.
_ROUNDING_TOLERANCE = 0.001
# After the total's last period, the unlisted markets' sum is used if this fraction of their volume has reported.
_MIN_REPORTED_SHARE = 0.99
# Gaps count as 0 while their markets' usual values sum to at most this fraction of the remainder.
_MAX_MISSING_FRACTION = 0.02


def has_remainder(total: Series, listed: Sequence[Series], is_recent: bool) -> bool:
    """Whether `total` exceeds the `listed` markets by more than rounding: in its last year, or else in any."""
    remainder = Series(total.frequency, total.start, _subtract_markets(total, listed, len(total))).slice_periods()
    return _is_material(remainder, total, round(total.frequency.periods_per_year) if is_recent else len(remainder))


def compute_group_remainder(subtotal: Series, members: Sequence[Series]) -> Series:
    values = np.maximum(_subtract_markets(subtotal, members, len(subtotal)), 0)
    return Series(subtotal.frequency, subtotal.start, values).slice_periods()


def compute_remainder(total: Series, listed: Sequence[Series], unlisted: Sequence[Series]) -> Series | None:
    """Return `total` minus the `listed` markets, or None if they sum to it.

    A total ends with its slowest market, so the sum of the `unlisted` markets extends the remainder.
    """
    frequency, start = total.frequency, total.start
    count = frequency.count_steps(start, max(series.last for series in (total, *unlisted))) + 1
    values = _subtract_markets(total, listed, count)
    year = round(frequency.periods_per_year)
    if unlisted and count > len(total):
        first = max(len(total) - year, 0)
        unlisted_values = np.array(
            [series.get_window(frequency.shift_period(start, first), count - first) for series in unlisted]
        )
        volume = np.nansum(unlisted_values[:, : len(total) - first], axis=1)
        later = unlisted_values[:, len(total) - first :]
        is_complete = volume @ ~np.isnan(later) >= _MIN_REPORTED_SHARE * volume.sum()
        values[len(total) :] = np.where(is_complete, np.nansum(later, axis=0), np.nan)
    remainder = Series(frequency, start, np.maximum(values, 0)).slice_periods()
    return remainder if _is_material(remainder, total, year) else None


def _subtract_markets(total: Series, listed: Sequence[Series], count: int) -> Floats:
    """Return `count` periods of the difference. A market is 0 before its start and after it has ended.

    A period is missing where the markets that lack it would change the difference materially.
    """
    total_values, last = total.get_window(total.start, count), total.last
    values, missing_share = total_values.copy(), np.zeros(count)
    for series in listed:
        market_values, offset = series.get_window(total.start, count), total.get_index(series.start)
        market_values[: max(offset, 0)] = 0
        if series.has_ended(last):
            market_values[max(offset + len(series), 0) :] = 0
        is_missing = np.isnan(market_values)
        if is_missing.any():
            total_sum = np.nansum(total_values[market_values > 0])
            missing_share += is_missing * (np.nansum(market_values) / total_sum if total_sum else 0)
        values -= np.nan_to_num(market_values)
    values[missing_share * total_values > _MAX_MISSING_FRACTION * np.abs(values)] = np.nan
    return values


def _is_material(remainder: Series, total: Series, count: int) -> bool:
    """Whether the last `count` periods of `remainder` are more than rounding error."""
    first = remainder.frequency.shift_period(remainder.last, 1 - count)
    return bool(
        np.nansum(remainder.get_window(first, count)) > _ROUNDING_TOLERANCE * np.nansum(total.get_window(first, count))
    )
