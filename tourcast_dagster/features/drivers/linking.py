"""Joining series on different scales: publishers' series by ratio linking, search windows by least squares."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from tourcast_dagster.domain.series import Floats, Series

# On Google's scale of 0 to 100. A smaller overlap gives no ratio, and would make the equations singular.
_MIN_OVERLAP_SUM = 1e-3


def link_series(preferred: Sequence[Series]) -> list[Series]:
    """Fill and extend the first positive series in `preferred` from the others, each scaled at its nearest overlap.

    Series without a common period cannot be rescaled, and are returned as separate chains.
    """
    if len(preferred) < 2:
        return list(preferred)
    start, rows = _align_series(preferred)
    pending, chains = list(rows), []
    while pending:
        chain = pending.pop(0)
        while overlapping := [index for index, row in enumerate(pending) if not np.isnan(chain * row).all()]:
            row = pending.pop(overlapping[0])
            shared = np.flatnonzero(~np.isnan(chain * row))
            ratio = np.interp(np.arange(len(chain)), shared, chain[shared] / row[shared])
            chain = np.where(np.isnan(chain), row * ratio, chain)
        chains.append(Series(preferred[0].frequency, start, chain).slice_periods())
    return chains


def stitch_windows(windows: Sequence[Series]) -> list[Series]:
    """Return one series for each connected set of overlapping `windows`, on the scale of its newest download."""
    if len(windows) < 2:
        return list(windows)
    start, rows = _align_series(windows)
    present, values = (~np.isnan(rows)).astype(np.float64), np.nan_to_num(rows)
    # Row i, column j: the sum of window i over the periods that window j has too.
    sums = values @ present.T
    adjacency = np.minimum(sums, sums.T) > _MIN_OVERLAP_SUM
    sums = np.where(adjacency, sums, 1.0)
    # Values are rounded sample counts, so a ratio of small sums has a higher variance.
    weights = adjacency / (1 / sums + 1 / sums.T)
    np.fill_diagonal(weights, 0.0)
    weighted_log_ratios = (weights * np.log(sums.T / sums)).sum(axis=1)
    laplacian = np.diag(weights.sum(axis=1)) - weights
    runs = []
    for members in _find_connected_components(adjacency):
        older, scales = members[:-1], np.ones(len(members))
        scales[:-1] = np.exp(np.linalg.solve(laplacian[np.ix_(older, older)], weighted_log_ratios[older]))
        # A window with a large scale factor has a larger rounding error, and gets a lower weight.
        precision = (1 / scales) @ present[members]
        merged = values[members].sum(axis=0) / np.where(precision > 0, precision, np.nan)
        runs.append(Series(windows[0].frequency, start, merged).slice_periods())
    return runs


def extend_series(known: Series, later: Series, overlap: int) -> Series:
    """Append the new periods of `later` to `known`, scaled to agree over `overlap` periods. Neither has gaps."""
    first_new = later.get_index(known.last) + 1
    if not 0 < first_new < len(later):
        return known
    count = min(overlap, first_new, len(known))
    known_values, later_values = known.values[len(known) - count :], later.values[first_new - count : first_new]
    is_scalable = known_values.any() and later_values.any() and min(known_values.min(), later_values.min()) >= 0
    ratio = known_values.sum() / later_values.sum() if is_scalable else 1.0
    return Series(known.frequency, known.start, np.concatenate((known.values, later.values[first_new:] * ratio)))


def _align_series(series_list: Sequence[Series]) -> tuple[date, Floats]:
    start = min(series.start for series in series_list)
    count = series_list[0].frequency.count_steps(start, max(series.last for series in series_list)) + 1
    rows = np.full((len(series_list), count), np.nan)
    for row, series in zip(rows, series_list, strict=True):
        offset = series.frequency.count_steps(start, series.start)
        row[offset : offset + len(series)] = series.values
    return start, rows


def _find_connected_components(adjacency: np.ndarray) -> list[np.ndarray]:
    """Return the sorted indices of each connected component."""
    labels = np.arange(len(adjacency))
    while True:
        min_labels = np.minimum(labels, np.where(adjacency, labels, len(adjacency)).min(axis=1))
        if (min_labels == labels).all():
            return [np.flatnonzero(labels == label) for label in sorted(set(labels.tolist()))]
        labels = min_labels
