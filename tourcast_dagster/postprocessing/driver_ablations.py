"""The default's backtests without each driver, as additional columns from which `accuracy` gets its rows."""

from collections.abc import Iterable

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.forecasts import WITHOUT_DRIVER
from tourcast_dagster.forecasting.origin_results import OriginResult

_SCHEMA = pl.Schema({"as_of": pl.Date(), "market": pl.String(), "column": pl.String(), "ratio": pl.List(pl.Float64)})


def add_ablation_columns(backtests: pl.DataFrame, results: Iterable[OriginResult]) -> pl.DataFrame:
    """Add one column per driver: the default's forecast without it, or null where the driver was not used."""
    rows = [
        (result.panel.as_of, market, name, ((values + 1e-12) / (fit.forecast + 1e-12)).tolist())
        for result in results
        for market, fit in result.fits.get(DEFAULT_MODEL, {}).items()
        for name, values in fit.alternatives.items()
        if name.startswith(WITHOUT_DRIVER) and fit.forecast is not None
    ]
    if not rows:
        return backtests
    keys = ["as_of", "market", "horizon"]
    ratios = (
        pl.DataFrame(rows, _SCHEMA, orient="row")
        .with_columns(horizon=pl.int_ranges(1, pl.col("ratio").list.len() + 1, dtype=pl.Int32))
        .explode("ratio", "horizon")
        .pivot("column", index=keys, values="ratio")
    )
    joined = backtests.join(ratios, on=keys, how="left", maintain_order="left")
    return joined.with_columns(pl.col(ratios.drop(keys).columns) * pl.col("forecast"))
