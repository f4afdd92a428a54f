"""Past forecasts beside their actuals: the tables `backtests` and `level_backtests`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.execution import EX_ANTE, EX_POST
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.frames import build_forecast_frame, build_scale_frame, build_series_frame
from tourcast_dagster.postprocessing.level_frames import LEVEL_KEY, build_level_actuals, build_level_forecasts
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths


def build_backtest_frames(
    results: Iterable[OriginResult],
    models: Sequence[str],
    live_panel: Panel,
    fiscal_year_start: int = 1,
    with_all_intervals: bool = False,
) -> dict[str, pl.DataFrame]:
    """Return both tables by name, with MASE's `scale`, and with the actuals and the weights of `live_panel`.

    Intervals of sums require sampling, so only the first model has them unless `with_all_intervals` is set.
    """
    by_market, by_level = [], []
    for result in results:
        ex_ante = [reconcile_paths(result, model) for model in models]
        by_market.append(_build_origin_frame(result, ex_ante))
        panel = replace(result.panel, weights=live_panel.weights)
        by_level += [
            build_level_forecasts(replace(paths, panel=panel), fiscal_year_start, with_all_intervals or index == 0)
            for index, paths in enumerate(ex_ante)
            if paths.points
        ]
    actuals = build_series_frame(live_panel.actuals, "market").rename({"value": "actual"})
    frames = {
        "backtests": pl.concat(by_market).join(actuals, on=["market", "period"], how="left", maintain_order="left")
    }
    if by_level:
        level_actuals = build_level_actuals(live_panel, fiscal_year_start)
        scales = level_actuals.select(*LEVEL_KEY, "scale", origin="period")
        frames["level_backtests"] = (
            pl.concat(by_level)
            .join(level_actuals.drop("scale"), on=[*LEVEL_KEY, "period"], how="left", maintain_order="left")
            .join(scales, on=[*LEVEL_KEY, "origin"], how="left", maintain_order="left")
            .with_columns(mode=pl.lit(EX_ANTE))
        )
    return frames


def _build_origin_frame(result: OriginResult, ex_ante: Sequence[ForecastPaths]) -> pl.DataFrame:
    frames = [build_forecast_frame(ex_ante).with_columns(mode=pl.lit(EX_ANTE))]
    if ex_post := [paths for item in ex_ante if (paths := _build_ex_post_paths(result, item)).points]:
        # A model without drivers is identical in both modes, and is repeated so that the modes can be compared.
        driver_models = {paths.model for paths in ex_post} | {DEFAULT_MODEL}
        frames.append(build_forecast_frame(ex_post).with_columns(mode=pl.lit(EX_POST)))
        frames.append(frames[0].filter(~pl.col("model").is_in(driver_models)).with_columns(mode=pl.lit(EX_POST)))
    frame = pl.concat(frames).with_columns(revised_data=pl.lit(result.panel.is_revised))
    return frame.join(build_scale_frame(result.panel), on="market", maintain_order="left")


def _build_ex_post_paths(result: OriginResult, paths: ForecastPaths) -> ForecastPaths:
    """Return the markets that have an ex-post forecast, scaled by the same factors as their ex-ante forecasts."""
    points = {}
    for market, fit in result.fits[paths.model].items():
        if fit.forecast is not None and EX_POST in fit.alternatives:
            factors = np.divide(
                paths.points[market], fit.forecast, out=np.ones(len(fit.forecast)), where=fit.forecast > 0
            )
            points[market] = np.minimum(
                fit.alternatives[EX_POST] * factors, result.panel.measure.get_upper_bound(market)
            )
    return replace(paths, points=points)
