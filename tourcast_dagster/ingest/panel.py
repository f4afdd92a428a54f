"""Point-in-time reads of an archive. Live forecasts and backtests get all their data from `build_panel`."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

import numpy as np

from tourcast_dagster.domain.closed_seasons import extend_closed_season, fill_closed_seasons
from tourcast_dagster.domain.hierarchy import ALL_MARKETS, Hierarchy
from tourcast_dagster.domain.panel import Panel, SeriesKey
from tourcast_dagster.domain.series import Series
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.market_names import resolve_markets
from tourcast_dagster.ingest.panel_totals import resolve_totals
from tourcast_dagster.ingest.remainder import compute_group_remainder, compute_remainder
from tourcast_dagster.ingest.structure import Structure, infer_structure
from tourcast_dagster.ingest.vintages import find_vintage, is_backdated, resolve_windows

# Markets may exceed the source's total by this factor through rounding.
_MAX_TOTAL_RATIO = 1.01


def build_panel(archive: Archive, as_of: date) -> Panel:
    """Return each series' vintage available on `as_of`, with the structure inferred from those vintages."""
    dataset, structure = archive.dataset, infer_structure(archive, as_of)
    demand = _resolve_demand(archive, structure, as_of)
    drivers = {
        key: windows for key, history in sorted(archive.drivers.items()) if (windows := resolve_windows(history, as_of))
    }
    histories = [archive.comparable_demand[key] for name, key in structure.markets.items() if name in demand]
    histories += [archive.drivers[key] for key in drivers]
    demand = {name: demand[name] for name in sorted(demand) if len(demand[name])}
    has_all_markets = set(structure.roles.markets) <= set(structure.markets.values())
    is_complete = has_all_markets or dataset.remainder in demand or bool(dataset.remainder and not structure.unlisted)
    total = _resolve_series(archive, structure.total, as_of) if is_complete else None
    panel = Panel(
        as_of=as_of,
        frequency=structure.frequency,
        demand=demand,
        drivers=drivers,
        events=tuple(event for event in archive.events if event.known_on <= as_of),
        is_revised=any(is_backdated(history, as_of) for history in histories),
        measure=dataset.build_measure(),
        hierarchy=_build_hierarchy(archive, structure, demand, has_total=total is not None),
        total=total,
        subtotals={
            name: series
            for name, key in structure.subtotals.items()
            if (series := _resolve_series(archive, key, as_of))
        },
    )
    return resolve_totals(panel, dataset)


def _build_hierarchy(archive: Archive, structure: Structure, names: Collection[str], has_total: bool) -> Hierarchy:
    dataset, markets = archive.dataset, dict.fromkeys(name for name in names if name not in structure.subtotals)
    user_groups = [group for group in dataset.groups if group not in archive.level_groups]
    groups = {group: tuple(resolve_markets(group, dataset, markets)) for group in user_groups}
    for group, item in archive.level_groups.items():
        if present := tuple(sorted(market for market in item.markets if market in markets)):
            groups[group] = present
    members = {
        name: tuple(sorted(market for market in structure.list_members(key) if market in markets))
        for name, key in structure.subtotals.items()
    }
    layouts = {name: find_vintage(archive.demand[key], archive.as_of).layout for name, key in structure.markets.items()}
    return Hierarchy(
        markets=tuple(markets),
        groups={ALL_MARKETS: tuple(markets), **groups},
        subtotals=tuple(name for name in names if name in structure.subtotals),
        total=structure.total.market if structure.total and has_total else None,
        subtotal_members={name: markets for name, markets in members.items() if markets},
        additive=dataset.additive,
        labels={name: layout.labels for name, layout in layouts.items() if layout and name in markets},
        level_groups={group: item for group, item in archive.level_groups.items() if group in groups},
    )


def compute_total_excess(archive: Archive, as_of: date) -> float | None:
    """Return the fraction by which the markets exceed the source's total in its last year, or None if they do not."""
    structure = infer_structure(archive, as_of)
    if not (
        archive.dataset.additive
        and archive.dataset.build_measure().is_additive
        and (total := _resolve_series(archive, structure.total, as_of))
    ):
        return None
    year = total.slice_periods(len(total) - round(total.frequency.periods_per_year))
    markets = (series for key in structure.markets.values() if (series := _resolve_series(archive, key, as_of)))
    market_sum = sum(np.nansum(series.get_window(year.start, len(year))[~np.isnan(year.values)]) for series in markets)
    total_sum = np.nansum(year.values)
    return float(market_sum / total_sum - 1) if market_sum > _MAX_TOTAL_RATIO * total_sum > 0 else None


def list_as_of_dates(archive: Archive) -> dict[date, date]:
    """Return each date on which demand first reached a later period, with that period, in chronological order."""
    structure = infer_structure(archive, archive.as_of)
    frequency, histories = structure.frequency, [archive.comparable_demand[key] for key in structure.markets.values()]
    publications = {
        publication
        for history in histories
        for publication in {vintage.known_on: vintage.windows[0].last for vintage in history}.items()
    }
    backdated: dict[tuple[date, int], list[Series]] = {}
    for first in map(find_vintage, histories):
        backdated.setdefault((first.known_on, first.lag_days), []).append(first.windows[0])
    for (known_on, lag_days), windows in backdated.items():
        start, last = min(series.start for series in windows), max(series.last for series in windows)
        periods = frequency.list_periods(start, frequency.count_steps(start, last) + 2)
        published_on = np.minimum(periods[1:] + lag_days, np.datetime64(known_on))
        publications.update(zip(published_on.tolist(), periods[:-1].tolist(), strict=True))
    dates: dict[date, date] = {}
    latest = date.min
    for day, period in sorted(publications):
        if period > latest:
            dates[day] = latest = period
    return dates


def _resolve_demand(archive: Archive, structure: Structure, as_of: date) -> dict[str, Series]:
    """Return the markets, the remainder and the subtotals, with each market's `start` and `end` applied."""
    dataset = archive.dataset
    demand, subtotals = (
        {name: series for name, key in keys.items() if (series := _resolve_series(archive, key, as_of))}
        for keys in (structure.markets, structure.subtotals)
    )
    for name, key in structure.group_remainders.items():
        members = (_resolve_series(archive, member, as_of) for member in structure.roles.subtotals[key])
        if key.market in subtotals and (
            difference := compute_group_remainder(subtotals[key.market], list(filter(None, members)))
        ):
            demand[name] = difference
    if demand and dataset.build_measure().is_additive:
        latest = max(series.last for series in demand.values())
        demand = {name: extend_closed_season(series, latest) for name, series in demand.items()}
    for name in demand.keys() & dataset.market.keys():
        if end := dataset.market[name].end:
            demand[name] = _fill_zeros(demand[name], end, max(series.last for series in demand.values()))
    has_remainder = dataset.build_measure().is_additive and dataset.remainder and dataset.remainder not in demand
    if demand and has_remainder and dataset.additive and (total := _resolve_series(archive, structure.total, as_of)):
        unlisted = [series for key in structure.unlisted if (series := _resolve_series(archive, key, as_of))]
        if remainder := compute_remainder(total, list(demand.values()), unlisted):
            demand[dataset.remainder] = remainder
    if archive.with_subtotals:
        demand |= subtotals
    for name in demand.keys() & dataset.market.keys():
        if start := dataset.market[name].start:
            demand[name] = demand[name].slice_periods(demand[name].get_index(start))
    return demand


def _resolve_series(archive: Archive, key: SeriesKey | None, as_of: date) -> Series | None:
    """A closed season's missing values are zeros of a sum. They stay missing in an average, such as a room rate."""
    series = next(iter(resolve_windows(archive.comparable_demand[key], as_of)), None) if key else None
    has_gaps = series and np.isnan(series.values).any()
    return (
        fill_closed_seasons(series) if series and has_gaps and archive.dataset.build_measure().is_additive else series
    )


def _fill_zeros(series: Series, end: date, latest: date) -> Series:
    """Set every period after the one that contains `end` to zero, up to the period `latest`."""
    if series.get_index(latest) <= series.get_index(end):
        return series
    values = series.get_window(series.start, series.get_index(latest) + 1)
    values[max(series.get_index(end) + 1, 0) :] = 0
    return replace(series, values=values)
