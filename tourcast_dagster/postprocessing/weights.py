"""The weights of an averaged measure, from the actuals and forecasts of its `weight_dataset`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.ingest.market_names import match_market


def attach_weights(name: str, panel: Panel, weight_panel: Panel, weight_forecasts: Mapping[str, Floats]) -> Panel:
    """Return `panel` with `weights`. Markets are matched by name, and the source's total is weighted by their sum."""
    setting = f"datasets.{name}.weight_dataset: {panel.measure.weight_dataset}"
    if weight_panel.frequency is not panel.frequency:
        raise TourcastError(
            f"{setting} has one value per {weight_panel.frequency}, but {name} has one per {panel.frequency}. "
            "Give both the same frequency."
        )
    available = {
        market: replace(series, values=np.concatenate([series.values, weight_forecasts.get(market, [])]))
        for market, series in weight_panel.actuals.items()
    }
    weights = {}
    for market in panel.actuals:
        if match := match_market(market, available):
            weights[market] = available[match]
        elif market == panel.hierarchy.total and ALL_MARKETS in weight_panel.hierarchy.groups:
            members = weight_panel.hierarchy.list_members(ALL_MARKETS)
            weights[market] = _sum_weights([available[member] for member in members])
        elif market in panel.hierarchy.markets or market in panel.ended:
            raise TourcastError(f"{setting} has no market '{market}'. {suggest_choice(market, available)}")
    return replace(panel, weights=weights)


def _sum_weights(members: list[Series]) -> Series:
    frequency, first = members[0].frequency, min(series.start for series in members)
    count = frequency.count_steps(first, max(series.last for series in members)) + 1
    windows = (replace(series, values=series.interpolate_window(series.start, len(series))) for series in members)
    return Series(frequency, first, np.nansum([series.get_window(first, count) for series in windows], axis=0))
