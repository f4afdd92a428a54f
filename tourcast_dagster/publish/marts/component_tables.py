"""The table `components`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.components import decompose_timeline
from tourcast_dagster.postprocessing.frames import build_series_frame


def build_components(
    live: OriginResult, fitted: OriginResult, unadjusted: Mapping[str, Floats], adjusted: Mapping[str, Floats]
) -> pl.DataFrame:
    """Omit gaps in demand, and components that are 1 throughout. `fitted` is the result that has the factors."""
    labels: list[tuple[str, str]] = []
    series_list: list[Series] = []
    for market, points in adjusted.items():
        demand = live.panel.demand[market]
        count, fitted_demand = len(demand) + len(points), fitted.panel.demand[market]
        effects = fitted.driver_effects.markets.get(market, ())
        holidays, *drivers = (
            np.nan_to_num(replace(fitted_demand, values=factor).get_window(demand.start, count), nan=1)
            for factor in (fitted.baseline[market].calendar, *(effect.factor for effect in effects))
        )
        by_driver = {effect.driver: factor for effect, factor in zip(effects, drivers, strict=True)}
        cleaned, is_gap = live.baseline[market].cleaned_demand, np.pad(np.isnan(demand.values), (0, len(points)))
        for name, factor in decompose_timeline(
            demand, cleaned, unadjusted[market], points, holidays, by_driver
        ).items():
            if name in ("trend", "season") or (factor[~is_gap] != 1).any():
                labels.append((market, name))
                series_list.append(replace(demand, values=np.where(is_gap, np.nan, factor)))
    values = build_series_frame({str(index): series for index, series in enumerate(series_list)}, "index")
    keys = pl.DataFrame(labels, schema=["market", "component"], orient="row")
    return keys[values["index"].cast(pl.UInt32)].with_columns(values["period"], factor=values["value"]).drop_nulls()
