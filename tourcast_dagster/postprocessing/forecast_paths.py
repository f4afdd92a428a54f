"""One model's point forecasts and sample paths of a dataset, from which every published table is computed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.sample_paths import QUANTILES, compute_intervals, sample_paths

# Called with a market and its point forecast.
MarketFunction = Callable[[str, Floats], Floats]


@dataclass(frozen=True, eq=False)
class ForecastPaths:
    """Paths are produced one market at a time, because those of all markets may not fit in memory.

    `dataclasses.replace(paths, points=...)` applies an adjustment or a scenario: the paths follow the points.
    """

    panel: Panel
    model: str
    # By market: one value per period of its horizon. All markets end in the same period.
    points: Mapping[str, Floats]
    # Returns draw x period. It is deterministic, and draw i is the same future in every market and dataset.
    sampler: MarketFunction
    # Returns `QUANTILES` x period without sampling. If None, the intervals are quantiles of the paths.
    interval_formula: MarketFunction | None = None

    def sample_market(self, market: str) -> Floats:
        """Return draw x period. The array may be shared: never write to it."""
        return self.sampler(market, self.points[market])

    def compute_intervals(self, market: str) -> Floats:
        """Return `QUANTILES` x period."""
        if self.interval_formula:
            return self.interval_formula(market, self.points[market])
        return compute_bounds(self.sample_market(market), self.points[market])


@dataclass(frozen=True, eq=False)
class ComposedResult(OriginResult, ABC):
    """A result whose paths are computed from other results' reconciled paths, and are not reconciled again."""

    @abstractmethod
    def build_paths(self, model: str) -> ForecastPaths: ...


def build_base_paths(result: OriginResult, model: str) -> ForecastPaths:
    """Return the unreconciled paths of the markets that `model` has forecast."""
    points = {market: fit.forecast for market, fit in result.fits[model].items() if fit.forecast is not None}
    return ForecastPaths(
        result.panel, model, points, partial(sample_paths, result), partial(compute_intervals, result, model)
    )


def compute_quantiles(draws: Floats, levels: tuple[float, ...]) -> Floats:
    """Return level x column, by Hazen's definition. A full sort is several times faster than `np.quantile`."""
    ordered, positions = np.sort(draws, axis=0), np.clip(np.array(levels) * len(draws) - 0.5, 0, len(draws) - 1)
    lower, upper = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    return np.asarray(ordered[lower] + (positions - lower)[:, None] * (ordered[upper] - ordered[lower]))


def compute_bounds(draws: Floats, center: Floats, quantiles: tuple[float, ...] = QUANTILES) -> Floats:
    """Return quantile x column. `center` need not be the median, so an interval is widened to contain it."""
    bounds = compute_quantiles(draws, quantiles)
    return np.where(np.array(quantiles)[:, None] < 0.5, np.minimum(bounds, center), np.maximum(bounds, center))
