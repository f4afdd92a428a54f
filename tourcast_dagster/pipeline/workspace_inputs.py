"""Load the inputs of a run from the workspace: each dataset's archive, and the analyst's lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.download_requests import list_driver_countries
from tourcast_dagster.ingest.loading import read_accepted_series, read_events, read_lists, read_scenario_series
from tourcast_dagster.ingest.market_names import match_market
from tourcast_dagster.ingest.panel import build_panel, compute_total_excess
from tourcast_dagster.ingest.read_options import get_demand_variables
from tourcast_dagster.ingest.structure import find_known_vintages, infer_structure
from tourcast_dagster.ingest.vintages import History
from tourcast_dagster.publish.marts.analyst_inputs import AnalystInputs
from tourcast_dagster.publish.marts.data_status import SourceFault
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.warehouse import Warehouse

# The user names these sources' markets. Other driver sources have hundreds of countries, and are filtered by code.
_UNFILTERED_SOURCES = ("drivers", "trends")


@dataclass(frozen=True, eq=False)
class WorkspaceInputs:
    archives: dict[str, Archive]
    # The history of each market and driver that a dataset uses.
    used: dict[SeriesKey, History]
    # The series of markets that have an `end` or have ended, for which no new data is expected.
    ended: set[SeriesKey]
    analyst_inputs: AnalystInputs
    faults: list[SourceFault]


def load_workspace_inputs(log: RawLog, warehouse: Warehouse, settings: Settings, as_of: date) -> WorkspaceInputs:
    # Each event has its own `known_on`, which `build_panel` applies.
    events = read_events(log)
    archives, names, lists, faults = {}, {}, {}, []
    used: dict[SeriesKey, History] = {}
    ended: set[SeriesKey] = set()
    for name, dataset in settings.datasets.items():
        if not (demand := _read_demand(log, warehouse, settings, name)):
            remedy = f"Add a file with `tourcast add {dataset.source} FILE`."
            faults.append(SourceFault(dataset.source, "no data", f"The dataset {name} has no demand yet. {remedy}"))
            continue
        countries = ["", *list_driver_countries(dataset, _list_markets(dataset, demand))]
        drivers: dict[SeriesKey, History] = {}
        for source in dataset.drivers:
            drivers |= read_accepted_series(
                log, warehouse, source, None if source in _UNFILTERED_SOURCES else countries
            )
        restatements = frozenset(s.id for s in log.list_snapshots(dataset.source) if s.is_accepted_restatement)
        archive = replace(build_archive(name, dataset, demand, drivers, events, as_of=as_of), restatements=restatements)
        structure = infer_structure(archive, as_of)
        archives[name], markets = archive, structure.markets
        groups = archive.dataset.groups
        names[name.lower()] = [*markets, *structure.group_remainders, *groups, dataset.remainder, ALL_MARKETS]
        used |= {key: demand[key] for key in markets.values()} | drivers
        ended |= {key for market, key in markets.items() if dataset.get_market_settings(market).end}
        ended |= {markets[market] for market in build_panel(archive, as_of).ended if market in markets}
        if excess := compute_total_excess(archive, as_of):
            message = (
                f"The markets of {name} add up to {excess:.0%} more than the total, so some are counted twice. "
                "Name those that do not overlap in `markets`."
            )
            faults.append(SourceFault(dataset.source, "failed", message))
    for source in ("adjustments", "targets"):
        editions = (_match_rows(source, rows, names) for rows in read_lists(log, source, as_of))
        if newest := next(editions, None):
            # A list with an unusable row does not replace the last one without any.
            lists[source] = next((rows for rows, errors in chain([newest], editions) if not errors), newest[0])
            faults += newest[1]
    if events is not None and (event_faults := _match_rows("events", events, names)[1]):
        faults += event_faults
        events = read_events(log, lambda rows: not _match_rows("events", rows, names)[1])
        for name, old in archives.items():
            archive = build_archive(name, settings.datasets[name], old.demand, old.drivers, events, as_of=as_of)
            archives[name] = replace(old, events=archive.events)
    scenario_series = read_scenario_series(log, warehouse, "drivers", as_of)
    if settings.scenarios or scenario_series:
        from tourcast_dagster.pipeline.shared_scenarios import assign_scenarios

        archives = assign_scenarios(archives, settings.scenarios, scenario_series, as_of)
    return WorkspaceInputs(archives, used, ended, AnalystInputs(**lists), faults)


def list_dataset_markets(log: RawLog, warehouse: Warehouse, dataset: Dataset) -> Sequence[str]:
    return dataset.markets or _list_markets(dataset, read_accepted_series(log, warehouse, dataset.source))


def _list_markets(dataset: Dataset, demand: Mapping[SeriesKey, History]) -> Sequence[str]:
    """Return the names for which drivers are needed. A subtotal in a user's file is among them."""
    vintages = find_known_vintages(demand, date.max)
    return dataset.markets or sorted({key.market for key, vintage in vintages.items() if vintage.kind is Kind.MARKET})


def _read_demand(log: RawLog, warehouse: Warehouse, settings: Settings, name: str) -> dict[SeriesKey, History]:
    histories = read_accepted_series(log, warehouse, settings.datasets[name].source)
    variables = get_demand_variables(settings)
    if name not in variables or len(set(variables.values())) < 2:
        return histories
    return {key: history for key, history in histories.items() if key.variable == variables[name]}


def _match_rows(
    source: str, rows: pl.DataFrame, names: Mapping[str, Sequence[str]]
) -> tuple[pl.DataFrame, list[SourceFault]]:
    """Return the rows that match one dataset's `names`, and faults for the others. An event may match several."""
    keys = [(row["market"] or ALL_MARKETS, (row.get("dataset") or "").lower()) for row in rows.iter_rows(named=True)]
    counts = {
        (market, dataset): sum(dataset in ("", name) and bool(match_market(market, names[name])) for name in names)
        for market, dataset in keys
    }
    reasons = []
    if unknown := [market + (dataset and f" in {dataset}") for (market, dataset), count in counts.items() if not count]:
        reasons.append(f"no dataset has a market or group {format_names(unknown)}")
    if "dataset" in rows.columns and (ambiguous := [market for (market, _), count in counts.items() if count > 1]):
        reasons.append(f"{format_names(ambiguous)} is in several datasets, so add a column `dataset`")
    faults = [SourceFault(source, "failed", f"Rows of your {source} were not applied: {reason}.") for reason in reasons]
    return rows.filter(pl.Series([counts[key] == 1 for key in keys], dtype=pl.Boolean)), faults
