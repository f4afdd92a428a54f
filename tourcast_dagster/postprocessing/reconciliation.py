"""Reconciles the default's sample paths with the groups' own forecasts, and derives point forecasts that add up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.series import Bools, Floats
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.adjustments import get_last_actuals
from tourcast_dagster.postprocessing.forecast_paths import (
    ComposedResult,
    ForecastPaths,
    build_base_paths,
    compute_quantiles,
)
from tourcast_dagster.postprocessing.group_projection import Projection, project_paths
from tourcast_dagster.postprocessing.known_totals import build_constraints, find_summed_subtotals
from tourcast_dagster.postprocessing.sample_paths import DRAW_COUNT, compute_draw_quantiles, sample_paths

# Paths of up to this many values in all are sampled once and kept. Larger datasets are sampled again in each pass.
_MAX_CACHED_VALUES = 25_000_000
# Shrinks toward bottom-up: a group is forecast from the same data as its markets, so it is no independent evidence.
_GROUP_VARIANCE_FACTOR = 3.0


def reconcile_paths(result: OriginResult, model: str) -> ForecastPaths:
    """Return the paths that `model` publishes. Only the default's sums are reconciled; all others are bottom-up."""
    if isinstance(result, ComposedResult):
        return result.build_paths(model)
    base, panel = build_base_paths(result, model), result.panel
    markets = panel.hierarchy.markets
    if model != DEFAULT_MODEL or len(markets) < 2 or not (panel.measure.is_additive and panel.hierarchy.additive):
        return base
    is_cached = DRAW_COUNT * sum(result.horizons.values()) <= _MAX_CACHED_VALUES
    sample_base = cache(base.sample_market) if is_cached else base.sample_market
    is_free = _flag_free_periods(result, base.points)
    projection = _project_onto_groups(result, base.points, sample_base, is_free)
    sampler = _ReconciledSampler(result, base.points, sample_base, projection, base.points)
    points = {**base.points, **_compute_points(sampler, is_free)}
    return _sum_subtotals(ForecastPaths(panel, model, points, replace(sampler, points=points)))


def _sum_subtotals(paths: ForecastPaths) -> ForecastPaths:
    """Replace the forecasts of the source's own subtotals by the sums of their markets' forecasts and actuals."""
    if not (subtotals := find_summed_subtotals(paths.panel)):
        return paths

    def sum_members(name: str, get_values: Callable[[str], Floats]) -> Floats:
        horizon = len(paths.points[name])
        total = np.zeros(horizon)
        for market in subtotals[name]:
            values = get_values(market)[..., -horizon:]
            actuals = get_last_actuals(paths.panel.demand[market], horizon - values.shape[-1])
            total = total + np.concatenate([np.tile(actuals, (*values.shape[:-1], 1)), values], axis=-1)
        return total

    sums = {name: sum_members(name, paths.points.__getitem__) for name, markets in subtotals.items() if markets}

    def sample_series(name: str, points: Floats) -> Floats:
        if name not in sums:
            return paths.sampler(name, points)
        factors = np.divide(points, sums[name], out=np.ones(len(points)), where=sums[name] > 0)
        return np.asarray(factors * sum_members(name, paths.sample_market))

    return replace(paths, points={**paths.points, **sums}, sampler=sample_series)


@dataclass(frozen=True, eq=False)
class _ReconciledSampler:
    result: OriginResult
    base_points: Mapping[str, Floats]
    sample_base: Callable[[str], Floats]
    projection: Projection
    # The reconciled points, before any adjustment.
    points: Mapping[str, Floats]

    def __call__(self, market: str, points: Floats) -> Floats:
        """A decrease scales the paths. An increase shifts their center, as its ratio to a near-zero may be huge."""
        reconciled, shift = self.points[market], self.projection.compute_shift(market)
        if np.array_equal(points, reconciled):
            paths = self.sample_base(market) + shift
        else:
            factors = np.divide(points, reconciled, out=np.ones(len(points)), where=points < reconciled)
            center = factors * self.base_points[market] + np.maximum(points - reconciled, 0)
            paths = sample_paths(self.result, market, center) + factors * shift
        return np.asarray(np.clip(paths, 0, self.get_ceiling(market, points)))

    def get_ceiling(self, market: str, points: Floats) -> Floats:
        return np.maximum(self.result.baseline[market].distribution.upper_bound, points)


def _flag_free_periods(result: OriginResult, points: Mapping[str, Floats]) -> dict[str, Bools]:
    """A forecast is fixed if it is zero, as in a closed season, or if a known total determines it."""
    is_free = {market: values > 0 for market, values in points.items()}
    for constraint in build_constraints(result.panel, result.horizons):
        for market, step in constraint.free:
            is_free[market][step] = False
    return is_free


def _project_onto_groups(
    result: OriginResult,
    points: Mapping[str, Floats],
    sample_base: Callable[[str], Floats],
    is_free: Mapping[str, Bools],
) -> Projection:
    members = result.groups.panel.hierarchy.groups if result.groups else {}
    names = list(members)

    def compute_group_quantiles(index: int) -> Floats:
        """A group is forecast without drivers and known totals, so it takes their effect from its markets."""
        assert result.groups
        forecast, markets = result.groups.baseline[names[index]], members[names[index]]
        with_effects = np.sum([points[market] for market in markets], axis=0)
        without = np.sum([result.uncorrected[market].median for market in markets], axis=0)
        factors = np.divide(with_effects, without, out=np.ones(len(without)), where=without > 0)
        return factors * compute_draw_quantiles(forecast.median, forecast.distribution)

    return project_paths(
        list(members.values()),
        sample_base,
        compute_group_quantiles,
        lambda market, paths: paths.var(axis=0) * is_free[market],
        _GROUP_VARIANCE_FACTOR,
    )


def _compute_points(sampler: _ReconciledSampler, is_free: Mapping[str, Bools]) -> dict[str, Floats]:
    """Return the markets' medians, moved so that they add up to the median of the total's paths.

    The difference comes from skewness, so a market takes a share in proportion to its variance over its mean.
    """
    markets, base = sampler.result.panel.hierarchy.markets, sampler.base_points
    horizon = max(len(base[market]) for market in markets)
    # Market x period, aligned on the shared last period.
    medians, weights, ceilings = np.zeros((3, len(markets), horizon))
    total = np.zeros((DRAW_COUNT, horizon))
    for index, market in enumerate(markets):
        paths, periods = sampler(market, base[market]), slice(horizon - len(base[market]), None)
        total[:, periods] += np.where(is_free[market], paths, base[market])
        medians[index, periods] = np.where(is_free[market], compute_quantiles(paths, (0.5,))[0], base[market])
        means = paths.mean(axis=0)
        np.divide(paths.var(axis=0), means, out=weights[index, periods], where=is_free[market] & (means > 0))
        ceilings[index, periods] = sampler.get_ceiling(market, base[market])
    points = _distribute_difference(medians, weights, ceilings, compute_quantiles(total, (0.5,))[0])
    return {market: row[horizon - len(base[market]) :] for market, row in zip(markets, points, strict=True)}


def _distribute_difference(values: Floats, weights: Floats, ceilings: Floats, target: Floats) -> Floats:
    """Move each column of `values` to the sum `target`, in proportion to `weights` and within [0, `ceilings`]."""
    while True:
        weight_sums = weights.sum(axis=0)
        moved = values + (target - values.sum(axis=0)) * weights / np.where(weight_sums > 0, weight_sums, 1)
        values = np.clip(moved, 0, ceilings)
        if not (is_bound := (values != moved) & (weights > 0)).any():
            return np.asarray(values)
        weights = weights * ~is_bound
