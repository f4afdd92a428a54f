"""The summed demand of the groups that are forecast as series of their own, as evidence for reconciliation.

They form a separate panel, so that no step that pools over markets counts a market twice.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.hierarchy import ALL_MARKETS, Hierarchy
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Series

# A sum starts with its youngest market, so a market is left out if it would shorten the sum to fewer years.
_MIN_HISTORY_YEARS = 6
# A period of a sum is a gap if more than this fraction of it is interpolated.
_MAX_INTERPOLATED_FRACTION = 0.02


def build_group_panel(panel: Panel, dataset: Dataset) -> Panel:
    """Return one series per distinct sum of two or more markets. `hierarchy.groups` has the markets of each."""
    hierarchy, groups = panel.hierarchy, dict[tuple[str, ...], str]()
    if panel.measure.is_additive and hierarchy.additive and hierarchy.markets:
        summable = _select_summable_markets(panel, dataset)
        for group in (ALL_MARKETS, *hierarchy.level_groups):
            members = tuple(market for market in hierarchy.groups[group] if market in summable)
            if len(members) > 1:
                groups.setdefault(members, group)
    sums = {group: _sum_markets([panel.demand[market] for market in members]) for members, group in groups.items()}
    sums = {group: sums[group] for group in sorted(sums) if np.nansum(sums[group].values) > 0}
    return Panel(
        panel.as_of,
        panel.frequency,
        sums,
        events=tuple(event for event in panel.events if event.market is None),
        measure=Measure(),
        hierarchy=Hierarchy(tuple(sums), {group: members for members, group in groups.items() if group in sums}),
    )


def _select_summable_markets(panel: Panel, dataset: Dataset) -> set[str]:
    """Exclude the markets about which a sum would be misinformed.

    A sum's forecast knows of no market's own events or `end`. It has one origin, the most common one, and would take
    a new market for a level shift.
    """
    with_events = {event.market for event in panel.events}
    demand = {
        market: panel.demand[market]
        for market in panel.hierarchy.markets
        if market not in with_events and not dataset.get_market_settings(market).end
    }
    if not demand:
        return set()
    origin, _ = max(Counter(series.last for series in demand.values()).items(), key=lambda item: item[::-1])
    # Zeros before a market opened are no history.
    lengths = {
        market: len(series) - np.argmax(series.values > 0) for market, series in demand.items() if series.last == origin
    }
    min_length = min(_MIN_HISTORY_YEARS * panel.frequency.periods_per_year, float(np.median(list(lengths.values()))))
    return {market for market, length in lengths.items() if length >= min_length}


def _sum_markets(members: Sequence[Series]) -> Series:
    """`members` end in the same period."""
    youngest = min(members, key=len)
    total, interpolated = np.zeros((2, len(youngest)))
    for series in members:
        values = series.values[-len(youngest) :]
        if (is_gap := np.isnan(values)).any():
            values = series.interpolate_window(youngest.start, len(youngest))
            interpolated += values * is_gap
        total += values
    is_gap = interpolated > _MAX_INTERPOLATED_FRACTION * total
    # The sum must keep its members' first and last period.
    is_gap[[0, -1]] = False
    return replace(youngest, values=np.where(is_gap, np.nan, total))
