"""The data of one dataset that was available on one date: the only input of every fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tourcast_dagster.domain.hierarchy import Hierarchy
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.series import Floats, Frequency, Series


class SeriesKey(NamedTuple):
    source: str
    market: str
    variable: str
    frequency: Frequency


DriverValues = Mapping[SeriesKey, tuple[Series, ...]]


@dataclass(frozen=True)
class Event:
    """A declared disruption or break. `market=None` means all markets, and `last=None` no known end."""

    market: str | None
    first: date
    last: date | None
    kind: Literal["temporary", "ongoing", "permanent", "planned"]
    known_on: date


@dataclass(frozen=True, eq=False)
class Panel:
    as_of: date
    frequency: Frequency
    # Each market up to its own origin, sorted by name.
    demand: Mapping[str, Series]
    # One vintage of each series; for search data, every window so far, oldest download first.
    drivers: DriverValues = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    # True if any series is backdated from a snapshot received after `as_of`, which may contain revisions.
    is_revised: bool = False
    measure: Measure = field(default_factory=Measure)
    hierarchy: Hierarchy = field(default_factory=Hierarchy)
    # The source's own total of all the markets in `demand`, remainder included. It may end after or before them.
    # None if the source has none, or if the dataset lists only some markets and has no remainder.
    total: Series | None = None
    # The source's own subtotals, whether or not `demand` has them.
    subtotals: Mapping[str, Series] = field(default_factory=dict)
    # The markets whose data stopped long ago. They count in past totals, are not in `demand`, and are not forecast.
    ended: Mapping[str, Series] = field(default_factory=dict)
    # By market: the actuals and forecasts of `measure.weight_dataset`. Set in postprocessing, so no fit uses them.
    weights: Mapping[str, Series] = field(default_factory=dict)
    # The end of the forecast, where another dataset determines it. If None, it follows from the settings.
    last_forecast_period: date | None = None

    @cached_property
    def actuals(self) -> Mapping[str, Series]:
        """The series of `demand` and of `ended`."""
        return {**self.demand, **self.ended}

    def get_weights(self, market: str, first: date, count: int) -> Floats:
        """Return the weights of `count` periods from `first`: 1 in a sum; in a mean, `weights` or else the days."""
        if self.measure.is_additive:
            return np.ones(count)
        if market in self.weights:
            return self.weights[market].interpolate_window(first, count)
        return np.diff(self.frequency.list_periods(first, count + 1)).astype(float)

    def select_last_periods(self, count: int) -> "Panel":
        """Return the panel with the last `count` periods of each market's demand. Drivers keep their history."""
        demand = {name: series.slice_periods(len(series) - count) for name, series in self.demand.items()}
        return replace(self, demand=demand)

    @property
    def latest(self) -> date:
        """The last period that any market has."""
        return max(series.last for series in self.demand.values())
