"""The role of each series in one set of vintages: declared by a publisher, or detected in a user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.observations import Kind, SeriesLayout
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.ingest.hierarchy_search.detection import Declarations, Reading, detect_hierarchy
from tourcast_dagster.ingest.market_names import match_market
from tourcast_dagster.ingest.remainder import has_remainder
from tourcast_dagster.ingest.vintages import Vintage

# The search reads a sample of the periods: this many at most, and fewer if the values would exceed `_MAX_VALUES`.
_MAX_PERIODS, _MIN_PERIODS = 400, 24
_MAX_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class SeriesRoles:
    markets: tuple[SeriesKey, ...]
    total: SeriesKey | None = None
    # The direct members of each subtotal that the total, if any, is built from. Empty where they are unknown.
    subtotals: Mapping[SeriesKey, tuple[SeriesKey, ...]] = field(default_factory=dict)
    # The subtotals that exceed their members.
    partial: tuple[SeriesKey, ...] = ()
    # Series that other series already count, with their members where they are known.
    overlapping: Mapping[SeriesKey, tuple[SeriesKey, ...]] = field(default_factory=dict)
    non_markets: tuple[SeriesKey, ...] = ()
    question: str | None = None


def assign_roles(vintages: Mapping[SeriesKey, Vintage], dataset: Dataset) -> SeriesRoles:
    by_name = {key.market: key for key in vintages}
    total = by_name.get(match_market(dataset.total_market, by_name) or "") if dataset.total_market else None
    if len(vintages) > 1 and any(vintage.layout for vintage in vintages.values()):
        # Series that were migrated without being parsed again have no layout.
        layouts = {key: vintage.layout or SeriesLayout(len(vintages)) for key, vintage in vintages.items()}
        return _detect_roles(vintages, layouts, dataset, total)
    if total is None and dataset.total_market is None:
        totals = (key for key, vintage in vintages.items() if vintage.kind is Kind.TOTAL)
        total = max(totals, key=lambda key: vintages[key].known_on, default=None)
    markets, subtotals = (
        tuple(key for key, vintage in vintages.items() if vintage.kind is kind and key != total)
        for kind in (Kind.MARKET, Kind.SUBTOTAL)
    )
    return SeriesRoles(markets, total, dict.fromkeys(subtotals, ())) if markets else SeriesRoles(tuple(vintages), total)


def _detect_roles(
    vintages: Mapping[SeriesKey, Vintage],
    layouts: Mapping[SeriesKey, SeriesLayout],
    dataset: Dataset,
    total: SeriesKey | None,
) -> SeriesRoles:
    keys = sorted(vintages, key=lambda key: (layouts[key].position, key))
    series = [vintages[key].windows[0] for key in keys]
    is_averaged = not dataset.build_measure().is_additive
    is_summed = dataset.additive and not is_averaged
    total_index = keys.index(total) if total else None
    declarations = Declarations(total_index, dataset.total_market != "", is_summed, is_averaged)
    names = [key.market for key in keys]
    reading = detect_hierarchy(_sample_values(series), names, [layouts[key] for key in keys], declarations)
    partial, forest = _find_partial_groups(reading, series) if is_summed else [], reading.forest
    if reading.total is not None and not forest.children.get(reading.total):
        # A total without markets is the only market.
        reading = Reading(forest, None, reading.question)

    def select_keys(nodes: Sequence[int]) -> tuple[SeriesKey, ...]:
        return tuple(keys[node] for node in nodes)

    return SeriesRoles(
        markets=select_keys(forest.list_leaves(forest.list_roots())),
        total=None if reading.total is None else keys[reading.total],
        subtotals={
            keys[node]: select_keys(members)
            for node, members in forest.children.items()
            if members and node != reading.total
        },
        partial=select_keys(partial),
        overlapping={keys[node]: select_keys(members) for node, members in forest.overlapping.items()},
        non_markets=select_keys(sorted(forest.non_markets)),
        question=reading.question,
    )


def _find_partial_groups(reading: Reading, series: Sequence[Series]) -> list[int]:
    """Return the subtotals that exceed their members. Ended members become a part of that difference."""
    forest, partial = reading.forest, []
    for node in [node for node in forest.children if node != reading.total]:
        members = forest.children.get(node, [])
        # Under a total, only a difference that continues needs a market of its own.
        if members and has_remainder(series[node], [series[member] for member in members], reading.total is not None):
            forest.remove_subtrees([member for member in members if series[member].has_ended(series[node].last)])
            partial.append(node)
    return [node for node in partial if forest.children.get(node)]


def _sample_values(series: Sequence[Series]) -> Floats:
    """Return a row for each series: the latest periods, and as many again spread over the earlier ones."""
    frequency, start = series[0].frequency, min(item.start for item in series)
    offsets: dict[date, int] = {day: frequency.count_steps(start, day) for day in {item.start for item in series}}
    count = max(offsets[item.start] + len(item) for item in series)
    half = min(_MAX_PERIODS, max(_MAX_VALUES // len(series), _MIN_PERIODS)) // 2
    periods = np.arange(count)
    if count > 2 * half:
        periods = np.concatenate([np.linspace(0, count - half - 1, half).astype(int), periods[-half:]])
    values = np.full((len(series), len(periods)), np.nan)
    for row, item in zip(values, series, strict=True):
        low, high = periods.searchsorted([offsets[item.start], offsets[item.start] + len(item)])
        row[low:high] = item.values[periods[low:high] - offsets[item.start]]
    return values
