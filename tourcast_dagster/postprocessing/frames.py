"""Forecasts and series as long tables."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Series
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.sample_paths import INTERVAL_COLUMNS


def build_forecast_frame(model_paths: Sequence[ForecastPaths]) -> pl.DataFrame:
    """Return the columns of `forecasts`, except `dataset` and `unadjusted`, for one or more models at one origin."""
    panel, columns = model_paths[0].panel, ("forecast", *INTERVAL_COLUMNS)
    forecasts = {(paths.model, market): values for paths in model_paths for market, values in paths.points.items()}
    lengths = np.array([len(values) for values in forecasts.values()], dtype=np.int64)
    keys = pl.DataFrame(
        [(market, model, panel.as_of, panel.demand[market].last) for model, market in forecasts],
        schema={"market": pl.String, "model": pl.String, "as_of": pl.Date, "origin": pl.Date},
        orient="row",
    )
    blocks = [
        np.vstack([values, paths.compute_intervals(market)])
        for paths in model_paths
        for market, values in paths.points.items()
    ]
    matrix = np.hstack([np.empty((len(columns), 0)), *blocks])
    horizon = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths) + 1
    max_length = int(lengths.max(initial=0))
    # All markets end in the same period, so each market's periods are a suffix of `periods`.
    first_origin = min((panel.demand[market].last for _, market in forecasts), default=panel.latest)
    periods = panel.frequency.list_periods(panel.frequency.shift_period(first_origin, 1), max_length)
    return keys[np.repeat(np.arange(len(keys)), lengths)].with_columns(
        pl.Series("period", periods[horizon - 1 + max_length - np.repeat(lengths, lengths)], pl.Date),
        pl.Series("horizon", horizon, pl.Int32),
        *(pl.Series(name, column) for name, column in zip(columns, matrix, strict=True)),
    )


def build_scale_frame(panel: Panel) -> pl.DataFrame:
    """Return each market's in-sample seasonal naive error, the denominator of MASE."""
    season = panel.frequency.season
    changes = (np.abs(series.values[season:] - series.values[:-season]) for series in panel.actuals.values())
    scales = [float(known.mean()) if len(known := change[~np.isnan(change)]) else None for change in changes]
    return pl.DataFrame({"market": list(panel.actuals), "scale": scales}, {"market": pl.String, "scale": pl.Float64})


def build_series_frame(by_name: Mapping[str, Series], name_column: str) -> pl.DataFrame:
    """Return one row per period of each series, with null for a gap."""
    lengths = [len(series) for series in by_name.values()]
    return pl.DataFrame(
        {
            name_column: pl.Series(list(by_name), dtype=pl.String).gather(np.repeat(np.arange(len(by_name)), lengths)),
            "period": np.concatenate([np.empty(0, "datetime64[D]"), *(series.periods for series in by_name.values())]),
            "value": pl.Series(np.concatenate([[], *(series.values for series in by_name.values())]), nan_to_null=True),
        }
    )
