from datetime import date

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def backtest_factory():
    """Builds backtest rows from each model's errors, as-of date x market x horizon. NaN is a failed fit."""

    def build_backtests(errors, actual=100.0, scale=10.0, step=1):
        frames = []
        for model, values in errors.items():
            values = np.asarray(values, dtype=float)
            date_index, market, horizon_index = (axis.ravel() for axis in np.indices(values.shape))
            origin = np.datetime64(date(2018, 12, 1), "M") + date_index * step
            actuals = np.broadcast_to(actual, values.shape).ravel()
            frame = {
                "market": [f"m{index}" for index in market],
                "as_of": (origin + 2).astype("datetime64[D]"),
                "origin": origin.astype("datetime64[D]"),
                "period": (origin + horizon_index + 1).astype("datetime64[D]"),
                "horizon": horizon_index + 1,
                "forecast": actuals + values.ravel(),
                "actual": actuals,
            }
            frames.append(pl.DataFrame(frame).with_columns(model=pl.lit(model)).drop_nans("forecast"))
        forecast = pl.col("forecast")
        return pl.concat(frames).with_columns(
            dataset=pl.lit("d"),
            mode=pl.lit("ex_ante"),
            scale=pl.lit(scale, pl.Float64),
            lower_80=forecast - 5,
            upper_80=forecast + 5,
            lower_95=forecast - 15,
            upper_95=forecast + 15,
        )

    return build_backtests
