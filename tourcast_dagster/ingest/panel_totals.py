"""Determine which series make up a panel's totals: ended markets, partial totals, and totals that are not sums."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Series

# A total that equals the reported markets' sum for longer than this shows that the other markets are zero.
_MAX_PARTIAL_YEARS = 0.25
# Late markets below this fraction of the total are indistinguishable from rounding error.
_MIN_LATE_SHARE = 0.005
# The late markets' implied value, as a fraction of their last values, below which a total omits them.
_MAX_IMPLIED_FRACTION = 0.01


def resolve_totals(panel: Panel, dataset: Dataset) -> Panel:
    """Return `panel` with only its active markets in `demand`, and with groups that can be aggregated."""
    if not panel.demand:
        return panel
    panel = _separate_ended_markets(panel, dataset)
    panel = _drop_partial_totals(panel) if panel.measure.is_additive and panel.hierarchy.additive else _add_total(panel)
    if not panel.measure.is_additive or panel.measure.upper_bound is None:
        return panel
    # The dataset's ceiling applies to each market, not to their sums.
    bounds = {**dict.fromkeys(panel.hierarchy.subtotals, np.inf), **panel.measure.market_upper_bounds}
    return replace(panel, measure=replace(panel.measure, market_upper_bounds=bounds))


def _separate_ended_markets(panel: Panel, dataset: Dataset) -> Panel:
    """Move the markets that have ended to `Panel.ended`. A declared `end` takes precedence over this inference."""
    latest, hierarchy = panel.latest, panel.hierarchy
    ended = {
        name: series
        for name, series in panel.demand.items()
        if series.has_ended(latest) and not dataset.get_market_settings(name).end
    }
    if not ended:
        return panel

    def select_names(names: Iterable[str], is_ended: bool = False) -> tuple[str, ...]:
        return tuple(name for name in names if (name in ended) == is_ended)

    hierarchy = replace(
        hierarchy,
        markets=select_names(hierarchy.markets),
        subtotals=select_names(hierarchy.subtotals),
        groups={group: select_names(members) for group, members in hierarchy.groups.items()},
        ended_members={group: select_names(members, is_ended=True) for group, members in hierarchy.groups.items()},
    )
    demand = {name: series for name, series in panel.demand.items() if name not in ended}
    return replace(panel, demand=demand, ended=ended, hierarchy=hierarchy)


def _add_total(panel: Panel) -> Panel:
    """Make the source's total a forecast series and the only member of ALL_MARKETS. Overlapping markets get no sums."""
    hierarchy, name = panel.hierarchy, panel.hierarchy.total
    if not hierarchy.additive and len(panel.demand) > 1:
        hierarchy = replace(hierarchy, groups={}, ended_members={})
    if not (name and panel.total) or panel.total.has_ended(panel.latest):
        return replace(panel, hierarchy=hierarchy)
    hierarchy = replace(
        hierarchy,
        groups={**hierarchy.groups, ALL_MARKETS: (name,)},
        ended_members={**hierarchy.ended_members, ALL_MARKETS: ()},
        subtotals=hierarchy.subtotals if name in panel.demand else (*hierarchy.subtotals, name),
    )
    return replace(panel, demand=dict(sorted({name: panel.total, **panel.demand}.items())), hierarchy=hierarchy)


def _drop_partial_totals(panel: Panel) -> Panel:
    def trim_total(total: Series, members: Iterable[str]) -> Series:
        return _trim_partial_sums(total, [panel.demand[name] for name in members if name in panel.demand])

    members = panel.hierarchy.subtotal_members
    return replace(
        panel,
        total=panel.total and trim_total(panel.total, panel.hierarchy.markets),
        subtotals={name: trim_total(series, members.get(name, ())) for name, series in panel.subtotals.items()},
    )


def _trim_partial_sums(total: Series, members: list[Series]) -> Series:
    """Remove the last periods of `total` if they omit the late `members`, as a SUM formula over empty cells does."""
    max_count = round(_MAX_PARTIAL_YEARS * total.frequency.periods_per_year)
    for count in range(max_count + 1):
        if count == len(total) or not _is_partial_sum(total, members, len(total) - 1 - count):
            return total.slice_periods(0, len(total) - count) or total
    return total


def _is_partial_sum(total: Series, members: list[Series], index: int) -> bool:
    period = total.frequency.shift_period(total.start, index)
    expected = sum(series.values[-1] for series in members if series.last < period)
    if not expected > _MIN_LATE_SHARE * total.values[index]:
        return False
    reported = np.nansum([series.get_window(period, 1) for series in members])
    return bool(total.values[index] - reported < _MAX_IMPLIED_FRACTION * expected)
