"""Search queries screened against demand and combined into an index, by period and by week of the month."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Literal

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.features.drivers.driver_path import DriverPath, multiply_paths
from tourcast_dagster.features.drivers.resampling import compute_series_edges, compute_span_means, to_epoch_day

MAX_QUERIES = 8

# Searches precede travel, so each query is evaluated at the best of these leads, in periods.
_LEADS = {
    Frequency.DAY: (0, 1, 2, 3),
    Frequency.WEEK: (0, 1, 2, 4, 8),
    Frequency.MONTH: (0, 1, 2, 3),
    Frequency.QUARTER: (0, 1),
}
_MIN_CHANGES = 8
# The first threshold is strict because hundreds of queries may be tested, each at several leads.
_SIGNIFICANT_Z, _PLAUSIBLE_Z = 3.0, 2.0
# Added before taking logs, as a fraction of the series' mean: a zero only means a volume below the threshold.
_LOG_OFFSET = 0.02


def compute_query_weights(
    demand: Series, queries: Mapping[str, Series], screening: Literal["correlation", "bma", "lasso"]
) -> dict[str, float]:
    """Return the selected queries' exponents in the index. `queries` are the known values at demand's frequency."""
    names, target, changes = _prepare_candidates(demand, queries)
    if not names:
        return {}
    correlations, z_scores = _compute_correlations(target, changes)
    if screening == "correlation":
        order = np.argsort(-correlations.round(10), kind="stable")
        significant = [
            index
            for index in order
            if z_scores[index] > _SIGNIFICANT_Z and correlations[index] > correlations.max() / 2
        ]
        selected = significant[:MAX_QUERIES]
    else:
        from tourcast_dagster.models.regression.query_selection import select_queries

        # Both methods assume independent errors, and would find spurious relations between autocorrelated series.
        persistence = max(float(target[1:] @ target[:-1] / (target @ target)), 0.0)
        prewhitened = changes[:, 1:] - persistence * changes[:, :-1]
        selected = select_queries(target[1:] - persistence * target[:-1], prewhitened.T, screening, MAX_QUERIES)
        # The index weights each query by its marginal correlation, so suppressor variables are excluded.
        selected = [index for index in selected if abs(z_scores[index]) > _PLAUSIBLE_Z]
    # Fall back to the best query, so that search models forecast at every origin and can be compared.
    if not selected and correlations.max() > 0:
        selected = [int(correlations.argmax())]
    weights = {
        names[index]: correlations[index] * abs(correlations[index]) / changes[index].std()
        for index in sorted(selected)
    }
    total = sum(map(abs, weights.values()))
    return {name: float(weight / total) for name, weight in weights.items()}


def build_search_index(queries: Mapping[str, DriverPath], weights: Mapping[str, float]) -> DriverPath:
    """Return the weighted geometric mean of `queries`, each normalized to a mean of 100."""
    return multiply_paths([(_normalize_path(queries[name], queries[name]), weight) for name, weight in weights.items()])


def build_weekly_indices(
    monthly: Mapping[str, DriverPath], native: Mapping[str, DriverPath], weights: Mapping[str, float]
) -> list[DriverPath]:
    """Return the index in days 1-7, 8-14, 15-21 and the rest of each month, as four monthly paths."""
    weeks = {name: _split_into_weeks(native[name], monthly[name].series) for name in weights}
    return [
        multiply_paths(
            [(_normalize_path(weeks[name][week], monthly[name]), weight) for name, weight in weights.items()]
        )
        for week in range(4)
    ]


def _split_into_weeks(query: DriverPath, months: Series) -> list[DriverPath]:
    month_edges = compute_series_edges(months)
    spans = np.append((month_edges[:-1, None] + np.arange(0, 28, 7)).ravel(), month_edges[-1])
    values = compute_span_means(query.series, spans).reshape(-1, 4)

    def find_first_incomplete(week: int, day: date) -> date:
        return months.frequency.shift_period(months.start, int((spans[week + 1 :: 4] <= to_epoch_day(day)).sum()))

    return [
        DriverPath(
            replace(months, values=values[:, week]),
            find_first_incomplete(week, query.unknown_from),
            find_first_incomplete(week, query.forecast_from),
            query.source_keys,
        )
        for week in range(4)
    ]


def _normalize_path(path: DriverPath, query: DriverPath) -> DriverPath:
    values = 100 * (path.series.values / query.known_series.values.mean() + _LOG_OFFSET) / (1 + _LOG_OFFSET)
    return replace(path, series=replace(path.series, values=values))


def _prepare_candidates(demand: Series, queries: Mapping[str, Series]) -> tuple[list[str], Floats, Floats]:
    """Return the eligible queries' names, demand's log changes, and each query's (a row) at its best lead."""
    frequency = demand.frequency
    lag = frequency.season if len(demand) >= 3 * frequency.season else 1
    leads = _LEADS[frequency]
    first, count = frequency.shift_period(demand.start, -max(leads)), len(demand) + max(leads)
    # Deduplicate: publishers' files often contain one query under several names.
    windows: dict[bytes, tuple[str, Floats]] = {}
    for name, series in queries.items():
        if series.values.min() >= 0 and np.count_nonzero(series.values) > len(series) / 2:
            window = series.get_window(first, count)
            windows.setdefault(window.tobytes(), (name, window))
    if not windows or len(demand) - lag < _MIN_CHANGES or not (demand.values > 0).any():
        return [], np.empty(0), np.empty(0)
    names, levels = [name for name, _ in windows.values()], np.array([window for _, window in windows.values()])
    target, changes = _compute_log_changes(demand.values[None, :], lag)[0], _compute_log_changes(levels, lag)
    leading = np.stack([changes[:, max(leads) - lead :][:, : len(target)] for lead in leads])
    counts = np.count_nonzero(~np.isnan(leading[0] * target), axis=1)
    # The index is only as long as its shortest query.
    long_enough = np.flatnonzero(counts >= max(_MIN_CHANGES, 0.75 * counts.max()))
    rows = ~np.isnan(target) & ~np.isnan(leading[0, long_enough]).all(axis=0)
    if not len(long_enough) or np.ptp(target[rows]) < 1e-9:
        return [], np.empty(0), np.empty(0)
    target, leading = target[rows] - target[rows].mean(), np.nan_to_num(leading[:, long_enough][:, :, rows])
    leading -= leading.mean(axis=2, keepdims=True)
    best_leads = (leading @ target / np.maximum(leading.std(axis=2), 1e-9)).argmax(axis=0)
    changes = leading[best_leads, np.arange(len(long_enough))]
    has_variance = changes.std(axis=1) > 1e-9
    return [names[index] for index in long_enough[has_variance]], target, changes[has_variance]


def _compute_log_changes(levels: Floats, lag: int) -> Floats:
    """Return each row's median-centred log changes over `lag` periods, winsorized at 3 median absolute deviations."""
    row_means = np.nansum(levels, axis=1, keepdims=True) / levels.shape[1]
    logs = np.log(levels + _LOG_OFFSET * np.where(row_means > 0, row_means, 1.0))
    changes = logs[:, lag:] - logs[:, :-lag]
    changes -= _compute_row_medians(changes)
    limit = 3 * _compute_row_medians(np.abs(changes))
    return np.clip(changes, -limit, limit)


def _compute_row_medians(values: Floats) -> Floats:
    # np.nanmedian is slow, and warns of a row without values. NaN sorts last.
    counts = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    middle = np.hstack((np.maximum(counts - 1, 0) // 2, counts // 2))
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1).mean(axis=1, keepdims=True)


def _compute_correlations(target: Floats, changes: Floats) -> tuple[Floats, Floats]:
    """Return each row's correlation with `target`, and its z-score by Bartlett's formula for autocorrelated series."""
    target = target / np.linalg.norm(target)
    changes = changes / np.linalg.norm(changes, axis=1, keepdims=True)
    correlations = changes @ target
    variance_inflation = np.ones(len(changes))
    for lag in range(1, min(len(target) // 4, 14) + 1):
        variance_inflation += (
            2 * (target[lag:] @ target[:-lag]) * np.einsum("ij,ij->i", changes[:, lag:], changes[:, :-lag])
        )
    z_scores = np.arctanh(np.clip(correlations, -0.999, 0.999)) * np.sqrt(
        len(target) / np.maximum(variance_inflation, 1.0)
    )
    return correlations, z_scores
