"""The tables that describe a dataset's markets: `markets`, `market_groups`, and intermediate `actuals`, `weights`."""

import numpy as np
import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.countries import find_country_code
from tourcast_dagster.domain.hierarchy import USER_GROUP_LEVEL
from tourcast_dagster.domain.series import Series
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.frames import build_series_frame
from tourcast_dagster.store.tables import build_dataset_frame


def build_market_tables(result: OriginResult, dataset: Dataset) -> dict[str, pl.DataFrame]:
    hierarchy = result.panel.hierarchy
    memberships = [
        (group, market, hierarchy.get_level(group))
        for group in hierarchy.groups
        for market in hierarchy.list_members(group)
    ]
    return {
        "markets": _build_markets(result, dataset),
        "market_groups": build_dataset_frame("market_groups", memberships),
        "actuals": _build_actuals(result),
        "weights": _build_weights(result),
    }


def _build_markets(result: OriginResult, dataset: Dataset) -> pl.DataFrame:
    panel, hierarchy, measure = result.panel, result.panel.hierarchy, result.panel.measure
    user_groups = {
        group: set(hierarchy.list_members(group))
        for group in hierarchy.groups
        if hierarchy.get_level(group) == USER_GROUP_LEVEL
    }
    rows = [
        (
            market,
            find_country_code(dataset.get_market_settings(market).country or market),
            ", ".join(group for group in user_groups if market in user_groups[group]) or None,
            *(series.frequency.value, measure.aggregation, dataset.baseline_year, series.start, series.last),
            len(series) - 1 in _get_disrupted_indices(result, market),
            result.baseline[market].latest_break if market in result.baseline else None,
            *(market in panel.ended, hierarchy.additive, measure.weight_dataset, measure.get_upper_bound(market)),
            *(measure.label, measure.unit, measure.scale),
        )
        for market, series in panel.actuals.items()
    ]
    return build_dataset_frame("markets", rows)


def _get_disrupted_indices(result: OriginResult, market: str) -> list[int]:
    return result.baseline[market].disrupted if market in result.baseline else []


def _build_actuals(result: OriginResult) -> pl.DataFrame:
    actuals = result.panel.actuals
    flags = [np.isin(np.arange(len(actuals[market])), _get_disrupted_indices(result, market)) for market in actuals]
    return build_series_frame(actuals, "market").with_columns(is_disrupted=np.concatenate(flags))


def _build_weights(result: OriginResult) -> pl.DataFrame:
    """Return the weight of each past and forecast period. A summed measure has none."""
    panel, weights = result.panel, {}
    for market, series in () if panel.measure.is_additive else panel.actuals.items():
        values = panel.get_weights(market, series.start, len(series) + result.horizons.get(market, 0))
        weights[market] = Series(panel.frequency, series.start, values)
    return build_series_frame(weights, "market").rename({"value": "weight"})
