"""Aggregates actuals and forecasts to groups, quarters and years, with intervals from aggregated sample paths."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np
import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Bools, Floats, Series
from tourcast_dagster.postprocessing.comparisons import MatchedSums, find_references, match_spans
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths, compute_bounds
from tourcast_dagster.postprocessing.known_totals import find_group_totals
from tourcast_dagster.postprocessing.sample_paths import DRAW_COUNT, INTERVAL_COLUMNS, QUANTILES
from tourcast_dagster.postprocessing.spans import build_span_frame, compute_span_coverage
from tourcast_dagster.postprocessing.timelines import MAX_IMPUTED_FRACTION, Timeline, apply_known_total, build_timeline

# Replaces `MAX_IMPUTED_FRACTION` within the last year of actuals.
_MAX_RECENT_IMPUTED_FRACTION = 0.15
_SPAN_COLUMNS = (
    *("span_index", "is_forecast", "actual_to_date", "estimated", "forecast", *INTERVAL_COLUMNS, "unadjusted"),
    *("target", "target_probability", "prior_year", "growth", "baseline_share"),
)

# By year and quarter (None for the whole year).
SpanTargets = Mapping[tuple[int, int | None], float]
# By name, and whether that name is a group.
Targets = Mapping[tuple[str, bool], SpanTargets]


def aggregate_forecasts(
    paths: ForecastPaths, unadjusted: Mapping[str, Floats], dataset: Dataset, targets: Targets
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows of `group_forecasts` and of `outlook`, for the markets in `paths` and the ended ones."""
    panel, forecasts, any_market = paths.panel, paths.points, next(iter(paths.points))
    hierarchy, first = panel.hierarchy, min(series.start for series in panel.actuals.values())
    count = panel.frequency.count_steps(first, panel.demand[any_market].last) + 1 + len(forecasts[any_market])
    spans, market_groups = _SpanAggregator(panel, first, count, dataset), defaultdict(list)
    for group in hierarchy.groups:
        for market in hierarchy.list_members(group):
            market_groups[market].append(group)
    sums: dict[str, Timeline] = {}
    matched_sums: dict[str, MatchedSums] = {}
    blocks = {}
    for market, timeline in _build_timelines(paths, unadjusted, first, count):
        matched = spans.match_timeline(timeline)
        blocks[market, False] = spans.aggregate_timeline(timeline, matched, targets.get((market, False), {}))
        for group in market_groups[market]:
            sums[group] = sums[group] + timeline if group in sums else timeline
            matched_sums[group] = matched_sums[group] + matched if group in matched_sums else matched
    for group, total in find_group_totals(panel).items():
        if all(market in forecasts for market in hierarchy.groups[group]):
            sums[group] = apply_known_total(sums[group], total, first)
            # The source's own total is comparable over time, whichever markets it lists.
            is_covered = spans.find_covered_comparisons(total)
            matched_sums[group] = matched_sums[group].replace_where(is_covered, spans.match_timeline(sums[group]))
    for group, timeline in sums.items():
        # Before a market's `start` its demand is unknown, not zero, so its groups have no aggregate there.
        starts = [start for name in hierarchy.list_members(group) if (start := dataset.get_market_settings(name).start)]
        first_index = panel.frequency.count_steps(first, max([first, *starts]))
        group_targets = targets.get((group, True), {})
        blocks[group, True] = spans.aggregate_timeline(timeline, matched_sums[group], group_targets, first_index)
    group_frames = [_build_group_frame(panel, group, timeline, first) for group, timeline in sums.items()]
    names = pl.DataFrame(list(blocks), schema={"market": pl.String, "is_group": pl.Boolean}, orient="row")
    return pl.concat(group_frames or [pl.DataFrame()]), spans.build_frame(names, list(blocks.values()))


def _build_timelines(
    paths: ForecastPaths, unadjusted: Mapping[str, Floats], first: date, count: int
) -> Iterator[tuple[str, Timeline]]:
    """Yield one market at a time, because the sample paths of all markets may not fit in memory."""
    for market, forecast in paths.points.items():
        draws = paths.sample_market(market)
        yield market, build_timeline(paths.panel, market, forecast, unadjusted[market], draws, first, count)
    no_forecast, no_paths = np.empty(0), np.empty((DRAW_COUNT, 0))
    for market in paths.panel.ended:
        yield market, build_timeline(paths.panel, market, no_forecast, no_forecast, no_paths, first, count)


def _compute_actual_to_date(measure: Measure, actual: Floats, actual_weight: Floats) -> Floats:
    """Return the sum of the actuals; for an averaged measure their weighted mean, or NaN if there are none."""
    return actual if measure.is_additive else actual / np.where(actual_weight > 0, actual_weight, np.nan)


def _build_group_frame(panel: Panel, group: str, timeline: Timeline, first: date) -> pl.DataFrame:
    future, measure = timeline.future, panel.measure
    past = (timeline.actual + timeline.imputed)[future]
    sums = {
        "forecast": past + timeline.forecast[future],
        **dict(zip(INTERVAL_COLUMNS, past + compute_bounds(timeline.paths, timeline.forecast[future]), strict=True)),
        "unadjusted": past + timeline.unadjusted[future],
    }
    columns = {name: values / measure.compute_divisor(timeline.weight[future]) for name, values in sums.items()}
    columns["actual_to_date"] = _compute_actual_to_date(measure, timeline.actual, timeline.actual_weight)[future]
    periods = panel.frequency.list_periods(first, len(timeline.actual))
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        group=pl.lit(group),
        as_of=panel.as_of,
        origin=periods[future.start - 1].item(),
        period=pl.Series(periods[future]),
        horizon=pl.int_range(1, pl.len() + 1),
    )


class _SpanAggregator:
    def __init__(self, panel: Panel, first: date, count: int, dataset: Dataset) -> None:
        self._panel, self._first = panel, first
        self._spans = build_span_frame(panel.frequency, first, count, dataset.fiscal_year_start)
        self._coverage = compute_span_coverage(panel.frequency, first, count, self._spans)
        self._first_periods = (self._coverage > 0).argmax(axis=0)
        self._last_periods = count - 1 - (self._coverage[::-1] > 0).argmax(axis=0)
        self._span_keys = self._spans.select("year", "quarter").rows()
        self._references = find_references(self._span_keys, dataset.baseline_year)

    def match_timeline(self, timeline: Timeline) -> MatchedSums:
        """Return the sums that compare each span with its reference spans, treating `timeline` as one market."""
        value = (timeline.actual + timeline.imputed + timeline.forecast) @ self._coverage
        is_first_active, is_last_active = timeline.active_count[[self._first_periods, self._last_periods]] > 0
        is_active = timeline.active_count @ self._coverage > 0
        weight = timeline.weight @ self._coverage
        return match_spans(value, weight, is_active, is_first_active & is_last_active, self._references)

    def find_covered_comparisons(self, total: Series) -> Bools:
        """Return comparison x span: whether `total` is known at the start of the earlier of the two spans."""
        is_known = ~np.isnan(total.get_window(self._first, len(self._coverage)))[self._first_periods]
        is_reference_earlier = self._first_periods[self._references] <= self._first_periods
        return np.where(is_reference_earlier, is_known[self._references], is_known)

    def aggregate_timeline(
        self, timeline: Timeline, matched: MatchedSums, targets: SpanTargets, first_index: int = 0
    ) -> Floats:
        """Return the `_SPAN_COLUMNS` of each complete span that starts at or after period `first_index`."""
        rows = np.array([values for name, values in vars(timeline).items() if name != "paths"])
        actual, imputed, imputed_sd, forecast, unadjusted, weight, actual_weight, _, forecast_count = (
            rows @ self._coverage
        )
        measure, past, is_forecast = self._panel.measure, actual + imputed, forecast_count > 0
        divisor = measure.compute_divisor(weight)
        value = (past + forecast) / divisor
        target = np.array([targets.get(key, np.nan) for key in self._span_keys])
        draws = (past[is_forecast] + timeline.paths @ self._coverage[timeline.future, is_forecast]) / divisor[
            is_forecast
        ]
        if imputed_sd[is_forecast].any():
            scores = np.random.default_rng(1).standard_normal((len(draws), 1))
            draws += np.maximum(scores * imputed_sd, -imputed)[:, is_forecast] / divisor[is_forecast]
        bounds = np.full((len(QUANTILES), len(value)), np.nan)
        bounds[:, is_forecast] = compute_bounds(draws, value[is_forecast])
        probability = (value >= target).astype(float)
        probability[is_forecast] = (draws >= target[is_forecast]).mean(axis=0)
        probability[np.isnan(target)] = np.nan
        is_complete = (timeline.active_count[self._first_periods] > 0) & (self._first_periods >= first_index)
        # Recent spans overlap the last year of actuals, which the forecast spans are compared with.
        recent_index = max(timeline.future.start - round(self._panel.frequency.periods_per_year), 0)
        is_recent = self._last_periods >= recent_index
        max_imputed = np.where(is_recent, _MAX_RECENT_IMPUTED_FRACTION, MAX_IMPUTED_FRACTION) * past
        is_published = is_complete & (is_forecast | (np.abs(imputed) <= np.abs(max_imputed)))
        columns = [np.arange(len(value)), is_forecast, _compute_actual_to_date(measure, actual, actual_weight)]
        columns += [imputed / divisor, value, *bounds, (past + unadjusted) / divisor, target, probability]
        return np.column_stack([*columns, *self._compare_spans(value, matched, is_published)])[is_published]

    def _compare_spans(self, value: Floats, matched: MatchedSums, is_published: Bools) -> list[Floats]:
        """Return `prior_year`, `growth` and `baseline_share`. `prior_year` is NaN if it covers other markets."""
        has_reference = (self._references >= 0) & is_published[self._references]
        prior_ratio, baseline_share = np.where(has_reference, matched.compute_ratios(self._panel.measure), np.nan)
        is_comparable = has_reference[0] & (matched.unmatched_count[0] == 0)
        return [np.where(is_comparable, value[self._references[0]], np.nan), prior_ratio - 1, baseline_share]

    def build_frame(self, names: pl.DataFrame, blocks: Sequence[Floats]) -> pl.DataFrame:
        values = pl.DataFrame(np.vstack(blocks), schema=_SPAN_COLUMNS, orient="row").fill_nan(None)
        return (
            names[np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])]
            .hstack(self._spans[values["span_index"].cast(pl.Int64)])
            .hstack(values.drop("span_index").cast({"is_forecast": pl.Boolean}))
            .with_columns(gap_to_target=pl.col("forecast") - pl.col("target"))
        )
