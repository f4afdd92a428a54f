"""Reconcile a snapshot that lists only some markets with the stored ones: merged markets, and partial totals."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Floats, Series

_MIN_OVERLAP_PERIODS = 3
# The part of a market's gain that revisions may leave unexplained by the markets that it absorbs.
_MERGE_TOLERANCE = 0.03
_SUM_TOLERANCE = 0.001
# The search is quadratic. More pairs than this mean a different set of markets, which validation reports.
_MAX_PAIRS = 10_000


def detect_merges(
    incoming: Mapping[SeriesKey, Series], stored: Mapping[SeriesKey, Series]
) -> dict[SeriesKey, list[SeriesKey]]:
    """Map each market of `incoming` whose history grew by the values of markets that are now absent to those."""
    absent = [key for key in stored if key not in incoming]
    merges: dict[SeriesKey, list[SeriesKey]] = {}
    for key, series in incoming.items() if len(absent) * len(incoming) <= _MAX_PAIRS else ():
        if not (candidates := [other for other in absent if other[2:] == key[2:]]):
            continue
        gain = series.values - (stored[key].get_window(series.start, len(series)) if key in stored else 0)
        columns = np.column_stack([stored[other].get_window(series.start, len(series)) for other in candidates])
        is_compared = ~np.isnan(gain) & ~np.isnan(columns).all(axis=1)
        if np.sum(gain[is_compared] > 0) >= _MIN_OVERLAP_PERIODS and (
            indices := _find_addends(np.nan_to_num(columns[is_compared]), gain[is_compared])
        ):
            merges[key] = [candidates[index] for index in indices]
            absent = [other for other in absent if other not in merges[key]]
    return merges


def _find_addends(columns: Floats, target: Floats) -> list[int]:
    from scipy.optimize import nnls

    is_addend = nnls(columns, target, maxiter=100 * columns.shape[1])[0] > 0.5
    # Among many candidates, some subset comes close by chance, so the match must then be nearly exact.
    tolerance = _MERGE_TOLERANCE if np.array_equal(is_addend, columns.any(axis=0)) else _SUM_TOLERANCE
    for mask, limit in ((is_addend, tolerance), (columns.any(axis=0), _MERGE_TOLERANCE)):
        if np.abs(columns[:, mask].sum(axis=1) - target).sum() <= limit * np.abs(target).sum():
            return np.flatnonzero(mask).tolist()
    return []


def prepend_merged_history(series: Series, parts: Sequence[Series]) -> Series:
    """Return `series`, preceded by the sum of `parts` in the periods before it starts."""
    start = min(part.start for part in (series, *parts))
    count = series.frequency.count_steps(start, series.start)
    return Series(series.frequency, start, np.concatenate([_sum_windows(parts, start, count), series.values]))


def correct_partial_total(
    total_key: SeriesKey, incoming: Mapping[SeriesKey, Series], stored: Mapping[SeriesKey, Series]
) -> Series | None:
    """Return the dataset's total after `incoming`, or None if it has none.

    A file's total that is only the sum of the markets in that file moves the stored total by their corrections.
    """
    total, old_total = incoming[total_key], stored.get(total_key)
    included = [key for key in incoming if key != total_key and key[2:] == total_key[2:]]
    if not included or any(key not in stored for key in included):
        return total
    new_sum = _sum_windows([incoming[key] for key in included], total.start, len(total))
    if not np.allclose(np.nan_to_num(new_sum), np.nan_to_num(total.values), rtol=_SUM_TOLERANCE):
        return total
    old_series = [stored[key] for key in included]
    if old_total is None:
        omits_markets = any(
            k not in incoming and k[2:] == total_key[2:] and s.last >= total.start for k, s in stored.items()
        )
        return None if omits_markets else total
    old_sum = _sum_windows(old_series, old_total.start, len(old_total))
    year = round(total.frequency.periods_per_year)
    if np.nansum((old_total.values - old_sum)[-year:]) <= _SUM_TOLERANCE * np.nansum(old_sum[-year:]):
        return total
    changes = [
        incoming[key].get_window(old_total.start, len(old_total))
        - stored[key].get_window(old_total.start, len(old_total))
        for key in included
    ]
    return Series(total.frequency, old_total.start, old_total.values + np.nansum(changes, axis=0))


def _sum_windows(parts: Sequence[Series], start: date, count: int) -> Floats:
    """Return the sum of `parts` over `count` periods from `start`: NaN where none has a value."""
    windows = np.array([part.get_window(start, count) for part in parts])
    return np.where(np.isnan(windows).all(axis=0), np.nan, np.nansum(windows, axis=0))
