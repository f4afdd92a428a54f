"""Match a market to the markets of another dataset, and sum those over a range of periods."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.ingest.market_names import match_market
from tourcast_dagster.postprocessing.known_totals import find_group_totals

# The active and ended markets that a name denotes in one dataset.
Members = tuple[str, ...]


def find_members(name: str, panel: Panel) -> Members:
    """Return the markets of the market, subtotal or group `name`; or none, if none of them is forecast."""
    hierarchy = panel.hierarchy
    members: Members = ()
    if market := match_market(name, panel.actuals):
        members = (market,)
    elif subtotal := match_market(name, hierarchy.subtotal_members):
        members = hierarchy.subtotal_members[subtotal]
    elif group := match_market(ALL_MARKETS if name == hierarchy.total else name, hierarchy.groups):
        members = hierarchy.list_members(group)
    return members if any(member in panel.demand for member in members) else ()


def sum_actuals(panel: Panel, members: Members) -> Series:
    """Sum `members` up to the last period that all active ones have, or that the source's own total has.

    A market is zero before its start and after its end, and its gaps are interpolated.
    """
    if len(members) == 1:
        return panel.actuals[members[0]]
    first = min(panel.actuals[name].start for name in members)
    count = panel.frequency.count_steps(first, panel.latest) + 1
    sums = np.sum([get_filled_window(panel.actuals[name], first, count) for name in members], axis=0)
    last = min(panel.demand[name].last for name in members if name in panel.demand)
    sums[max(panel.frequency.count_steps(first, last) + 1, 0) :] = np.nan
    for group, total in find_group_totals(panel).items():
        if set(panel.hierarchy.list_members(group)) == set(members):
            known = total.get_window(first, count)
            sums = np.where(np.isnan(known), sums, known)
    return Series(panel.frequency, first, sums).slice_periods()


def get_filled_window(series: Series, first: date, count: int) -> Floats:
    """Return `count` values from `first`, interpolated in gaps and zero outside `series`."""
    indices = np.arange(count) + series.get_index(first)
    return series.interpolate_window(first, count) * ((indices >= 0) & (indices < len(series)))


def join_forecast(series: Series, forecast: Floats, first: date, count: int) -> Floats:
    """Return `count` periods from `first` of `series` and then `forecast`, whose last axis is the period."""
    steps = np.arange(count) + series.get_index(first) - len(series)
    is_forecast = (steps >= 0) & (steps < forecast.shape[-1])
    values = np.tile(get_filled_window(series, first, count), (*forecast.shape[:-1], 1))
    values[..., is_forecast] = forecast[..., steps[is_forecast]]
    return values


def list_candidate_names(market: str, panel: Panel) -> Sequence[str]:
    """Return the names under which another dataset may have `market`: its own, its labels, and last the total."""
    if market == panel.hierarchy.total:
        return [ALL_MARKETS, market]
    return [market, *panel.hierarchy.labels.get(market, {}).values(), ALL_MARKETS]
