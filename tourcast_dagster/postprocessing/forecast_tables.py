"""The tables `forecasts`, `group_forecasts` and `outlook`, for a baseline and for a scenario alike."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.postprocessing.aggregation import Targets, aggregate_forecasts
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.frames import build_forecast_frame


def build_forecast_tables(
    paths: ForecastPaths, unadjusted: Mapping[str, Floats], dataset: Dataset, targets: Targets
) -> dict[str, pl.DataFrame]:
    """Return the three tables by name, without the column `dataset`. `unadjusted` has the markets of `paths`."""
    group_forecasts, outlook = aggregate_forecasts(paths, unadjusted, dataset, targets)
    unadjusted_column = np.concatenate([unadjusted[market] for market in paths.points])
    tables = {
        "forecasts": build_forecast_frame([paths]).with_columns(unadjusted=unadjusted_column),
        "group_forecasts": group_forecasts.with_columns(model=pl.lit(paths.model)),
        "outlook": outlook,
    }
    return {name: frame.with_columns(real_forecast=pl.lit(None, pl.Float64)) for name, frame in tables.items()}
