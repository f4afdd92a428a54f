"""Price levels in US dollars, from which the own, substitute and relative prices are ratios."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from tourcast_dagster.domain.countries import WORLD, WORLD_BASKET
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.features.drivers.driver_path import DriverPath, multiply_paths
from tourcast_dagster.features.drivers.inputs import USER_SOURCE, DriverInputs, Location, resolve_location

_MIN_BASKET_SIZE = 3
_BASELINE_INFLATION = 0.05


class PriceLevels:
    """Price levels by location, cached."""

    def __init__(self, inputs: DriverInputs, frequency: Frequency) -> None:
        self._inputs, self._frequency = inputs, frequency
        self._levels: dict[Location, DriverPath | None] = {}
        self._world_levels: dict[tuple[str, ...], DriverPath | None] = {}

    def get_level(self, location: Location) -> DriverPath | None:
        """Return the CPI divided by the exchange rate."""
        if location not in self._levels:
            self._levels[location] = self._compute_level(location)
        return self._levels[location]

    def get_world_level(self, destination: Location) -> DriverPath | None:
        basket = tuple(code for code in WORLD_BASKET if code not in destination)
        if basket not in self._world_levels:
            self._world_levels[basket] = self.get_level((WORLD,)) or self._compute_basket_level(basket)
        return self._world_levels[basket]

    def compute_competitor_level(self, competitors: Sequence[str], endpoints: Location) -> DriverPath | None:
        """Return the geometric mean over the `competitors` that are not in `endpoints`, the origin and destination."""
        others = [location for location in map(resolve_location, competitors) if not set(location) & set(endpoints)]
        return _average_levels([(level, 1.0) for location in others if (level := self.get_level(location))])

    def _compute_basket_level(self, codes: Sequence[str]) -> DriverPath | None:
        levels = [(level, WORLD_BASKET[code]) for code in codes if (level := self.get_level((code,)))]
        return _average_levels(levels) if len(levels) >= _MIN_BASKET_SIZE else None

    def _compute_level(self, location: Location) -> DriverPath | None:
        cpi = self._inputs.get_path("input", "cpi", location, self._frequency)
        if cpi is None:
            return None
        if rate := self._inputs.get_path("input", "exchange_rate", location, self._frequency):
            return multiply_paths([(cpi, 1.0), (_depreciate_by_inflation(rate, cpi), -1.0)])
        is_user_world_cpi = WORLD in location and all(key.source == USER_SOURCE for key in cpi.source_keys)
        return cpi if "USA" in location or is_user_world_cpi else None


def _depreciate_by_inflation(rate: DriverPath, cpi: DriverPath) -> DriverPath:
    """Depreciate the extrapolated `rate` by inflation above the baseline. A fixed rate would inflate dollar prices."""
    series = rate.series
    first = max(series.get_index(rate.forecast_from), 1)
    base_period = series.frequency.shift_period(series.start, first - 1)
    prices = cpi.series.get_window(base_period, max(len(series) - first + 1, 1))
    baseline = (1 + _BASELINE_INFLATION) ** (np.arange(1, len(prices)) / series.frequency.periods_per_year)
    values = np.concatenate(
        (series.values[:first], series.values[first:] * np.fmax(prices[1:] / prices[0] / baseline, 1))
    )
    return replace(rate, series=replace(series, values=values))


def _average_levels(levels: Sequence[tuple[DriverPath, float]]) -> DriverPath | None:
    """Return the weighted geometric mean, without levels that end half a year early and would truncate it."""
    if not levels:
        return None
    median_end = sorted(level.unknown_from for level, _ in levels)[len(levels) // 2]
    current = [(level, weight) for level, weight in levels if level.unknown_from >= median_end - timedelta(days=185)]
    total = sum(weight for _, weight in current)
    return multiply_paths([(level, weight / total) for level, weight in current])
