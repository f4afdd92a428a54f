"""The sample paths of a transformed dataset: its fitted paths times the deflator and its base's own paths."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from zlib import crc32

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.postprocessing.constraints import constrain_forecasts
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.known_totals import build_constraints
from tourcast_dagster.postprocessing.linked_measures.matching import Members
from tourcast_dagster.postprocessing.linked_measures.transforms import Transform
from tourcast_dagster.postprocessing.sample_paths import DRAW_COUNT


@dataclass(frozen=True, eq=False)
class DatasetPaths:
    """What a dataset passes to those that depend on it."""

    paths: ForecastPaths
    # By market: the points before any adjustment, of this dataset or of its base.
    unadjusted: Mapping[str, Floats]
    scenarios: Mapping[str, ForecastPaths] = field(default_factory=dict)

    def select_scenario(self, name: str) -> "DatasetPaths":
        """Return the scenario `name`, which is the baseline if it does not affect this dataset."""
        return DatasetPaths(self.scenarios.get(name, self.paths), self.paths.points)

    def replace_points(self, points: Mapping[str, Floats]) -> "DatasetPaths":
        """Apply this dataset's own adjustments. Each scenario keeps its relative effect."""
        measure, scenarios = self.paths.panel.measure, {}
        for name, scenario in self.scenarios.items():
            changed = {
                market: _rescale_values(values, self.paths.points[market], scenario.points[market])
                for market, values in points.items()
            }
            scenarios[name] = replace(scenario, points=constrain_forecasts(changed, measure, ()))
        return DatasetPaths(replace(self.paths, points=points), self.unadjusted, scenarios)


def multiply_paths(name: str, fitted: ForecastPaths, transform: Transform, base: ForecastPaths | None) -> ForecastPaths:
    """Return the dataset `name` in its own unit, within its ceilings and consistent with its known totals."""
    panel, horizons = transform.observed, transform.horizons
    multipliers = transform.compute_multipliers(base.points if base else {})
    products = {market: values[-horizons[market] :] * multipliers[market] for market, values in fitted.points.items()}
    # Every dataset's draws come from the same seeds. One permutation makes the ratios independent of the base, and
    # keeps their correlation between markets and periods.
    order = np.random.default_rng(crc32(name.encode())).permutation(DRAW_COUNT) if base else np.arange(DRAW_COUNT)

    def sum_base_paths(members: Members, horizon: int) -> Floats:
        return transform.sum_base(members, horizon, base.sample_market) if base else np.ones(horizon)

    # Many markets may follow one total, whose paths are expensive. Single markets' paths would fill the memory.
    sum_group_paths = cache(sum_base_paths)

    def sample_market(market: str, points: Floats) -> Floats:
        members, horizon = transform.base_members.get(market, ()), horizons[market]
        base_paths = (sum_group_paths if len(members) > 1 else sum_base_paths)(members, horizon)
        paths = fitted.sample_market(market)[order, -horizon:] * base_paths * transform.get_deflator(market, horizon)
        return np.minimum(_rescale_values(paths, products[market], points), panel.measure.get_upper_bound(market))

    def reinflate_intervals(market: str, points: Floats) -> Floats:
        bounds = _rescale_values(fitted.compute_intervals(market) * multipliers[market], products[market], points)
        return np.minimum(bounds, panel.measure.get_upper_bound(market))

    points = constrain_forecasts(products, panel.measure, build_constraints(panel, horizons))
    return ForecastPaths(panel, fitted.model, points, sample_market, None if base else reinflate_intervals)


def _rescale_values(values: Floats, old: Floats, new: Floats) -> Floats:
    """Change `values` in the proportion of `new` to `old`, or by their difference where `old` is zero."""
    return np.where(old > 0, values * (new / np.where(old > 0, old, 1)), values + new)
