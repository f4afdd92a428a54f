"""The tables with a row for each model: `model_forecasts`, `model_fits` and `driver_effects`."""

import json

import numpy as np
import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.interface import Summary
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.publish.marts.effect_tables import build_driver_effects
from tourcast_dagster.store.tables import build_dataset_frame


def build_model_tables(live: OriginResult, published: ForecastPaths) -> dict[str, pl.DataFrame]:
    """`published` has the published model's unadjusted paths."""
    model_paths = [published if model == published.model else reconcile_paths(live, model) for model in live.fits]
    return {
        "model_forecasts": build_forecast_frame(model_paths),
        "driver_effects": build_driver_effects(live),
    }


def build_model_fits(result: OriginResult) -> pl.DataFrame:
    rows = []
    for market in result.horizons:
        weights = result.fits[DEFAULT_MODEL][market].weights if DEFAULT_MODEL in result.fits else {}
        for model, fits in result.fits.items():
            fit, summary = fits[market], fits[market].summary or Summary("")
            finite = {key: value for key, value in summary.diagnostics.items() if value == value and value != np.inf}
            rows.append(
                (
                    *(market, model, "failed" if fit.forecast is None else "ok", fit.reason),
                    *(summary.specification or None, summary.aic, summary.bic, json.dumps(finite) if finite else None),
                    *(None if model == DEFAULT_MODEL else weights.get(model, 0.0), fit.seconds),
                )
            )
    return build_dataset_frame("model_fits", rows)
