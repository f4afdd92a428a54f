"""Assigns to datasets the scenarios that belong to none: `[scenarios.NAME]`, and the `scenario` column of drivers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from tourcast_dagster.config.spans import Change, Scenario
from tourcast_dagster.domain.panel import DriverValues, Panel, SeriesKey
from tourcast_dagster.features.drivers.assembly import Feature, assemble_drivers
from tourcast_dagster.features.drivers.scenarios import find_elasticity
from tourcast_dagster.forecasting.horizons import compute_horizons
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.market_names import resolve_markets
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.vintages import History, resolve_windows


@dataclass(frozen=True, eq=False)
class _Candidate:
    archive: Archive
    panel: Panel
    horizons: Mapping[str, int]
    features: Mapping[str, list[Feature]]

    def has_market(self, name: str) -> bool:
        return bool(resolve_markets(name, self.archive.dataset, self.panel.demand))

    def accepts_change(self, change: Change) -> bool:
        """Whether the dataset has one of the change's markets, its driver, and a forecast within its span."""
        drivers = (driver for drivers in self.features.values() for driver in drivers)
        market, frequency = next(iter(self.horizons)), self.panel.frequency
        first = frequency.shift_period(self.panel.demand[market].last, 1)
        end = frequency.shift_period(first, self.horizons[market])
        return (
            (not change.markets or any(map(self.has_market, change.markets)))
            and (change.is_demand_change or any(find_elasticity(driver, change.change) for driver in drivers))
            and change.first < end
            and (change.last or date.max) >= first
        )

    def accepts_values(self, values: DriverValues) -> bool:
        changed = assemble_drivers(self.panel, self.archive.dataset, self.horizons, overrides=values)
        return any(
            not np.array_equal(before.path.series.values, after.path.series.values)
            for market, drivers in changed.items()
            for before, after in zip(self.features[market], drivers, strict=False)
        )


def assign_scenarios(
    archives: Mapping[str, Archive],
    scenarios: Mapping[str, Scenario],
    histories: Mapping[str, Mapping[SeriesKey, History]],
    as_of: date,
) -> dict[str, Archive]:
    """Return `archives` with every shared scenario, reduced to the part that applies to each dataset.

    `histories` has the drivers' rows by scenario. A part that applies nowhere is reported by the first dataset.
    A dataset's own scenario of the same name replaces the changes of `[scenarios.NAME]`.
    """
    candidates = {name: item for name, archive in archives.items() if (item := _build_candidate(archive, as_of))}
    if not candidates:
        return dict(archives)
    latest = min(item.panel.latest for item in candidates.values())
    values = {name: rows for name, by_key in histories.items() if (rows := _resolve_values(by_key, as_of, latest))}
    changes: dict[str, dict[str, list[Change]]] = {
        name: {key: [] for key in [*scenarios, *values]} for name in archives
    }
    drivers: dict[str, dict[str, DriverValues]] = {name: {} for name in archives}
    for scenario, definition in scenarios.items():
        for change in definition.list_changes():
            unknown = [name for name in change.markets if not any(c.has_market(name) for c in candidates.values())]
            accepting = [name for name, item in candidates.items() if item.accepts_change(change)]
            for name in _select_datasets(accepting, candidates):
                markets = tuple(item for item in change.markets if item in unknown or candidates[name].has_market(item))
                changes[name][scenario].append(change.model_copy(update={"markets": markets or change.markets}))
    for scenario, rows in values.items():
        accepting = [name for name, item in candidates.items() if item.accepts_values(rows)]
        for name in _select_datasets(accepting, candidates):
            drivers[name][scenario] = rows
    assigned = {}
    for name, archive in archives.items():
        shared = {key: Scenario.model_construct(changes=tuple(items)) for key, items in changes[name].items()}
        dataset = archive.dataset.model_copy(update={"scenarios": shared | archive.dataset.scenarios})
        assigned[name] = replace(archive, dataset=dataset, scenario_drivers=drivers[name])
    return assigned


def _build_candidate(archive: Archive, as_of: date) -> _Candidate | None:
    panel, dataset = build_panel(archive, as_of), archive.dataset
    if not panel.demand:
        return None
    horizons = compute_horizons(panel, dataset.horizon, dataset.fiscal_year_start)
    return _Candidate(archive, panel, horizons, assemble_drivers(panel, dataset, horizons))


def _resolve_values(histories: Mapping[SeriesKey, History], as_of: date, latest: date) -> DriverValues:
    """Return the series that are known on `as_of` and have not expired by the period `latest`."""
    resolved = {key: resolve_windows(history, as_of) for key, history in histories.items()}
    return {key: windows for key, windows in resolved.items() if windows and windows[0].last > latest}


def _select_datasets(accepting: list[str], candidates: Mapping[str, _Candidate]) -> list[str]:
    """A dataset inherits the scenario of the one that its `ratio_to` names, and must not apply it a second time."""

    def inherits_change(name: str) -> bool:
        base = candidates[name].archive.dataset.ratio_to
        return base in candidates and (base in accepting or inherits_change(str(base)))

    return [name for name in accepting if not inherits_change(name)] or list(candidates)[:1]
