"""Forecasts and actuals above one market's period: groups by period, and groups and markets by year."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from tourcast_dagster.domain.hierarchy import MARKET_LEVEL
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths, compute_bounds
from tourcast_dagster.postprocessing.known_totals import find_group_totals
from tourcast_dagster.postprocessing.sample_paths import INTERVAL_COLUMNS, QUANTILES
from tourcast_dagster.postprocessing.spans import build_span_frame, compute_span_coverage
from tourcast_dagster.postprocessing.timelines import MAX_IMPUTED_FRACTION, Timeline, apply_known_total, build_timeline

PERIOD_SPAN, YEAR_SPAN = "period", "year"
# Identifies a series of these frames.
LEVEL_KEY = ("market", "is_group", "span")
_PUBLISHED_QUANTILES = dict(zip(INTERVAL_COLUMNS, QUANTILES, strict=True))
_KEY_SCHEMA = {"market": pl.String, "is_group": pl.Boolean, "span": pl.String, "level": pl.String}


def build_level_forecasts(
    paths: ForecastPaths,
    fiscal_year_start: int,
    with_intervals: bool = True,
    quantiles: Mapping[str, float] = _PUBLISHED_QUANTILES,
) -> pl.DataFrame:
    """Return the rows that contain a forecast. A year's `period` is its first day, and its `horizon` is in years."""
    panel, frequency = paths.panel, paths.panel.frequency
    if not with_intervals:
        paths = replace(paths, sampler=lambda _, points: points[None])
    # Two years cover the open year, and the year before it, from which its gaps are filled.
    market = max(paths.points, key=lambda name: len(paths.points[name]))
    past_count = 2 * round(frequency.periods_per_year) + 2
    first, count = (
        frequency.shift_period(panel.demand[market].last, 1 - past_count),
        past_count + len(paths.points[market]),
    )
    periods, (years, coverage) = (
        frequency.list_periods(first, count),
        _list_years(panel, first, count, fiscal_year_start),
    )
    keys, blocks, first_periods = [], [], (coverage > 0).argmax(axis=0)
    for name, is_group, timeline in _sum_timelines(paths, first, count):
        future, level = timeline.future, panel.hierarchy.get_level(name) if is_group else MARKET_LEVEL
        is_open = timeline.forecast_count @ coverage > 0
        is_whole = (timeline.active_count[first_periods] > 0)[is_open]
        past = timeline.actual + timeline.imputed
        point, draws, weight = past + timeline.forecast, timeline.paths, timeline.weight
        by_year = coverage[:, is_open]
        spans = {
            YEAR_SPAN: (years[is_open], point @ by_year, past @ by_year + draws @ by_year[future], weight @ by_year)
        }
        if is_group:
            spans[PERIOD_SPAN] = (periods[future], point[future], past[future] + draws, weight[future])
        for span, (dates, sums, sum_draws, weights) in spans.items():
            bounds = compute_bounds(sum_draws, sums, tuple(quantiles.values()))
            values = np.vstack([sums, bounds]) / panel.measure.compute_divisor(weights)
            origin = np.full(len(dates), periods[future.start - 1].astype(int))
            block = np.vstack([origin, dates.astype(int), np.arange(1, len(dates) + 1), values])
            keys.append((name, is_group, span, level))
            blocks.append(block[:, is_whole] if span == YEAR_SPAN else block)
    frame = _build_frame(keys, blocks, ("origin", "period", "horizon", "forecast", *quantiles))
    return frame.with_columns(
        pl.col("horizon").cast(pl.Int32),
        *(pl.when(with_intervals).then(name).alias(name) for name in quantiles),
        model=pl.lit(paths.model),
        as_of=panel.as_of,
    )


def build_level_actuals(panel: Panel, fiscal_year_start: int) -> pl.DataFrame:
    """Return `actual`, which is null where a market is late or has a gap, and MASE's `scale` up to each period."""
    frequency, first = panel.frequency, min(series.start for series in panel.actuals.values())
    count = frequency.count_steps(first, panel.latest) + 1
    periods, (years, coverage) = (
        frequency.list_periods(first, count),
        _list_years(panel, first, count, fiscal_year_start),
    )
    # The periods of late markets count as forecasts, and so as unknown.
    late = {name: np.zeros(frequency.count_steps(series.last, panel.latest)) for name, series in panel.demand.items()}
    keys, blocks = [], []
    for name, is_group, timeline in _sum_timelines(ForecastPaths(panel, "", late, lambda _, x: x[None]), first, count):
        rows = np.array([timeline.actual, timeline.imputed, timeline.weight, timeline.forecast_count])
        spans = {YEAR_SPAN: (years, rows @ coverage), **({PERIOD_SPAN: (periods, rows)} if is_group else {})}
        for span, (dates, (actual, imputed, weight, late_count)) in spans.items():
            is_known = (late_count == 0) & (weight > 0) & (imputed <= MAX_IMPUTED_FRACTION * (actual + imputed))
            values = np.where(is_known, (actual + imputed) / panel.measure.compute_divisor(weight), np.nan)
            keys.append((name, is_group, span, None))
            blocks.append(np.vstack([dates.astype(int), values]))
    change = pl.col("actual").diff(frequency.season).abs()
    scale = (change.cum_sum() / change.cum_count()).forward_fill().over(LEVEL_KEY)
    frame = _build_frame(keys, blocks, ("period", "actual")).drop("level")
    return frame.with_columns(scale=pl.when(span=PERIOD_SPAN).then(scale))


def _sum_timelines(paths: ForecastPaths, first: date, count: int) -> Iterator[tuple[str, bool, Timeline]]:
    """Yield each market, and then each group whose markets all have a forecast, with whether it is a group."""
    panel, hierarchy, market_groups = paths.panel, paths.panel.hierarchy, defaultdict(list)
    for group, members in hierarchy.groups.items():
        if members and all(market in paths.points for market in members):
            for market in hierarchy.list_members(group):
                market_groups[market].append(group)
    sums: dict[str, Timeline] = {}
    draws = np.empty((1, 0))
    for market in (*paths.points, *panel.ended):
        points = paths.points.get(market, np.empty(0))
        draws = paths.sample_market(market) if market in paths.points else draws[:, :0]
        timeline = build_timeline(panel, market, points, points, draws, first, count)
        if market not in hierarchy.subtotals:
            yield market, False, timeline
        for group in market_groups[market]:
            sums[group] = sums[group] + timeline if group in sums else timeline
    totals = find_group_totals(panel)
    for group in filter(sums.__contains__, hierarchy.groups):
        yield group, True, apply_known_total(sums[group], totals[group], first) if group in totals else sums[group]


def _list_years(panel: Panel, first: date, count: int, fiscal_year_start: int) -> tuple[np.ndarray, Floats]:
    """Return the first day of each whole year, and their coverage as period x year."""
    years = build_span_frame(panel.frequency, first, count, fiscal_year_start).filter(span=YEAR_SPAN)
    return years["first_day"].to_numpy(), compute_span_coverage(panel.frequency, first, count, years)


def _build_frame(
    keys: Sequence[tuple[object, ...]], blocks: Sequence[Floats], columns: tuple[str, ...]
) -> pl.DataFrame:
    """Each block is column x row, with dates as days since 1970."""
    names = pl.DataFrame(keys, schema=_KEY_SCHEMA, orient="row")
    matrix: Mapping[str, Floats] = dict(zip(columns, np.hstack([np.empty((len(columns), 0)), *blocks]), strict=True))
    values = pl.DataFrame(matrix, nan_to_null=True).with_columns(
        pl.col("^(origin|period)$").cast(pl.Int32).cast(pl.Date)
    )
    return names[np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])].hstack(values)
