"""The `accuracy` table: each model's errors by market, horizon, window and mode."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.config.spans import Window
from tourcast_dagster.domain.forecasts import WITHOUT_DRIVER
from tourcast_dagster.evaluation import cases
from tourcast_dagster.evaluation.cases import FORECAST_ERROR, TIE_DIGITS

_KEYS = ("dataset", "market", "model", "mode")
_INTERVAL_LEVELS = (80, 95)


def compute_accuracy(backtests: pl.DataFrame, windows: Mapping[str, Window]) -> pl.DataFrame:
    """Compute the error measures. An undefined one, such as MAPE where every actual is zero, is null."""
    scorable = cases.select_scorable_rows(backtests)
    tables = [_score_window(name, rows) for name, rows in cases.split_by_window(scorable, windows)]
    # These are scored separately, so that they take no part in the models' ranking.
    tables += [
        _score_window(name, rows).with_columns(is_best=False)
        for ablation in _list_driver_ablations(scorable)
        for name, rows in cases.split_by_window(ablation, windows)
    ]
    return pl.concat(tables).sort("dataset", "market", "model", "window", "mode", "horizon")


def compute_level_accuracy(level_backtests: pl.DataFrame, windows: Mapping[str, Window]) -> pl.DataFrame:
    """Compute the same measures for each level and span of `level_backtests`, which must have rows."""
    keys = ("level", "is_group", "span")
    return pl.concat(
        compute_accuracy(rows, windows).with_columns(pl.lit(rows[key][0]).alias(key) for key in keys)
        for rows in level_backtests.partition_by(keys)
    )


def _list_driver_ablations(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield the default's ex-ante rows with the forecast without each driver, in the markets that ever used it."""
    intervals = [f"{side}_{level}" for side in ("lower", "upper") for level in _INTERVAL_LEVELS]
    for column in (name for name in rows.columns if name.startswith(WITHOUT_DRIVER)):
        default = rows.filter(model=DEFAULT_MODEL, mode="ex_ante")
        if len(used := default.filter(pl.col(column).is_not_null().any().over("dataset", "market"))):
            yield used.with_columns(
                *(pl.lit(None, pl.Float64).alias(name) for name in intervals),
                model=pl.lit(f"{DEFAULT_MODEL} {column}"),
                forecast=pl.coalesce(column, "forecast"),
            )


def _score_window(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    losses = build_loss_expressions(_INTERVAL_LEVELS)
    sums = (
        cases.flag_shared_cases(rows, ("dataset", "mode", "market"))
        .lazy()
        .select(*_KEYS, "horizon", **losses)
        .group_by(*_KEYS, "horizon")
        .agg(pl.col(*losses).sum(), pl.col(*losses).count().cast(pl.Int64).name.suffix("_count"))
        .collect()
    )
    sums = cases.append_horizon_totals(sums, _KEYS)
    means = sums.with_columns(pl.col(loss) / pl.col(f"{loss}_count") for loss in losses)
    ranking_error = pl.col("ranking_error").fill_nan(None).round_sig_figs(TIE_DIGITS)
    table = means.sort("model").with_columns(
        window=pl.lit(name),
        count="mae_count",
        rmse=pl.col("mse").sqrt(),
        nrmse=pl.col("mse").sqrt() / pl.col("mean_actual"),
        # Ties are broken by model name.
        is_best=(ranking_error.rank("ordinal").over("dataset", "market", "mode", "horizon") == 1).fill_null(False),
    )
    keys = ("dataset", "market", "model", "horizon", "window", "mode")
    intervals = (f"{measure}_{level}" for measure in ("coverage", "interval_score") for level in _INTERVAL_LEVELS)
    measures = ("count", "rmse", "nrmse", "mae", "mape", "mase", "bias", *intervals, "is_best")
    return cases.nullify_non_finite(table.select(*keys, *measures))


def build_loss_expressions(interval_levels: Sequence[int]) -> dict[str, pl.Expr]:
    """Return the per-row terms to average. A null excludes the row from that measure only."""
    actual = pl.col("actual")
    losses = {
        "mse": FORECAST_ERROR**2,
        "mean_actual": actual,
        "mae": FORECAST_ERROR.abs(),
        "mape": pl.when(actual != 0).then(100 * (FORECAST_ERROR / actual).abs()),
        "mase": FORECAST_ERROR.abs() / pl.col("scale"),
        "bias": FORECAST_ERROR,
        "ranking_error": pl.when("ranked", "shared").then(FORECAST_ERROR.abs()),
    }
    for level in interval_levels:
        lower, upper = (pl.col(f"{side}_{level}").cast(pl.Float64).fill_nan(None) for side in ("lower", "upper"))
        excess = (lower - actual).clip(lower_bound=0) + (actual - upper).clip(lower_bound=0)
        losses[f"coverage_{level}"] = (excess == 0).cast(pl.Float64)
        losses[f"interval_score_{level}"] = upper - lower + 200 / (100 - level) * excess
    return losses
