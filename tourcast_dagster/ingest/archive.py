"""Every vintage of one dataset's series. `build_panel` reads it as of a date."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Self

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.hierarchy import LevelGroup
from tourcast_dagster.domain.panel import DriverValues, Event, SeriesKey
from tourcast_dagster.ingest.series_roles import SeriesRoles
from tourcast_dagster.ingest.vintages import History


@dataclass(frozen=True, eq=False)
class Archive:
    dataset: Dataset
    # All series of the dataset's variable: markets, subtotals and totals, which `infer_structure` tells apart.
    demand: Mapping[SeriesKey, History]
    drivers: Mapping[SeriesKey, History] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    # Whether the source's subtotals are forecast too.
    with_subtotals: bool = False
    # The as-of date of the live forecast, against whose actuals the backtests are scored.
    as_of: date = date.max
    # The snapshots that the user accepted although they restate history.
    restatements: frozenset[str] = frozenset()
    # The groups of the setting `levels`. `dataset.groups` has them too, so that users' lists can name them.
    level_groups: Mapping[str, LevelGroup] = field(default_factory=dict)
    # By scenario name: the rows of the user's drivers that belong to it, as known on `as_of`.
    scenario_drivers: Mapping[str, DriverValues] = field(default_factory=dict)
    # The result of each hierarchy search, by its settings and vintages. Copies made by `replace` share it.
    role_cache: dict[Hashable, SeriesRoles] = field(default_factory=dict, repr=False)

    @classmethod
    def from_markets(cls, dataset: Dataset, markets: Mapping[str, History], **fields: Any) -> Self:
        """Build an archive from histories by market name."""
        demand = {
            SeriesKey(dataset.source, market, "demand", history[0].windows[0].frequency): history
            for market, history in markets.items()
        }
        return cls(dataset, demand, **fields)

    @cached_property
    def comparable_demand(self) -> dict[SeriesKey, History]:
        """Each history from its last restatement or backward extension that is known on `as_of`.

        Older vintages may be in another unit than the actuals that score them. The correction becomes the series'
        first vintage, so backtests before it are marked as using revised data.
        """
        return {key: history[self._find_last_correction(history) :] for key, history in self.demand.items()}

    def _find_last_correction(self, history: History) -> int:
        for index in range(len(history) - 1, 0, -1):
            vintage = history[index]
            starts_earlier = vintage.windows[0].start < history[index - 1].windows[0].start
            if vintage.known_on <= self.as_of and (starts_earlier or vintage.snapshot in self.restatements):
                return index
        return 0
