"""Prediction intervals at any level, from the same distributions and sample paths as the published ones."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.forecast_paths import compute_bounds
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.level_frames import LEVEL_KEY, build_level_forecasts
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.postprocessing.sample_paths import build_interval_quantiles, compute_intervals


def add_interval_columns(
    frame: pl.DataFrame, results: Iterable[OriginResult], models: Sequence[str], levels: Sequence[int]
) -> pl.DataFrame:
    """Add `lower_N` and `upper_N` for each of `levels` to the markets' rows, or to `build_level_forecasts`' rows."""
    if not levels:
        return frame
    quantiles, is_by_level = build_interval_quantiles(levels), "is_group" in frame.columns
    keys, parts = ["model", "as_of", "period", *(LEVEL_KEY if is_by_level else ["market"])], []
    for result, model in ((result, model) for result in results for model in models):
        if not (paths := reconcile_paths(result, model)).points:
            continue
        if is_by_level:
            parts.append(build_level_forecasts(paths, 1, quantiles=quantiles))
            continue
        probabilities = tuple(quantiles.values())
        bounds = [
            compute_intervals(result, model, market, points, probabilities)
            if paths.interval_formula
            else compute_bounds(paths.sample_market(market), points, probabilities)
            for market, points in paths.points.items()
        ]
        parts.append(build_forecast_frame([paths]).with_columns(map(pl.Series, quantiles, np.hstack(bounds))))
    intervals = pl.concat(parts).select(*keys, *quantiles)
    joined = frame.drop(quantiles, strict=False).join(intervals, on=keys, how="left", maintain_order="left")
    return joined.select(*dict.fromkeys([*frame.columns, *quantiles]))
