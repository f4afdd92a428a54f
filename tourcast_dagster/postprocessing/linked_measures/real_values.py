"""The column `real_forecast`: money at the prices of the dataset's latest period."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.series import Series
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.forecast_tables import build_forecast_tables
from tourcast_dagster.postprocessing.frames import build_series_frame
from tourcast_dagster.postprocessing.linked_measures.deflators import deflate_series
from tourcast_dagster.postprocessing.sample_paths import DRAW_COUNT

_TABLE_KEYS = {"group_forecasts": ("group", "period"), "outlook": ("market", "is_group", "span_label")}


def add_real_forecast(forecasts: pl.DataFrame, price_indices: Mapping[str, Series]) -> pl.DataFrame:
    """Add `real_forecast` to rows of `forecasts`. It is null for a name that is not in `price_indices`."""
    indices = build_series_frame(price_indices, "market")
    joined = forecasts.join(indices, on=["market", "period"], how="left", maintain_order="left")
    return joined.with_columns(real_forecast=pl.col("forecast") / pl.col("value")).drop("value")


def add_real_columns(
    tables: Mapping[str, pl.DataFrame], paths: ForecastPaths, price_indices: Mapping[str, Series], dataset: Dataset
) -> dict[str, pl.DataFrame]:
    """Return `forecasts`, `group_forecasts` and `outlook`. Each period is deflated before it is aggregated."""
    real_paths = _deflate_points(paths, price_indices)
    real_tables = build_forecast_tables(real_paths, real_paths.points, dataset, {})
    updated = {"forecasts": add_real_forecast(tables["forecasts"], price_indices)}
    for name, key in _TABLE_KEYS.items():
        if set(key) <= set(tables[name].columns):
            real = real_tables[name].select(*key, real_forecast="forecast")
            updated[name] = tables[name].drop("real_forecast").join(real, on=key, how="left", maintain_order="left")
    return updated


def _deflate_points(paths: ForecastPaths, price_indices: Mapping[str, Series]) -> ForecastPaths:
    """Totals and ended markets have no index of their own, and use the largest market's."""
    panel = paths.panel
    default = price_indices[max(paths.points, key=lambda market: paths.points[market].mean())]

    def deflate_all(by_name: Mapping[str, Series]) -> dict[str, Series]:
        return {name: deflate_series(series, price_indices.get(name, default)) for name, series in by_name.items()}

    real_panel = replace(
        panel,
        demand=deflate_all(panel.demand),
        ended=deflate_all(panel.ended),
        subtotals=deflate_all(panel.subtotals),
        total=panel.total and deflate_series(panel.total, default),
    )
    points = {market: values / price_indices[market].values[-len(values) :] for market, values in paths.points.items()}
    return ForecastPaths(real_panel, paths.model, points, lambda _, values: np.tile(values, (DRAW_COUNT, 1)))
