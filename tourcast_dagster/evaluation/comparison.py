"""The `model_comparison` table: the models against each other, and each against the seasonal naive forecast."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tourcast_dagster.config.spans import Window
from tourcast_dagster.evaluation import cases
from tourcast_dagster.evaluation.cases import CASE_KEY, FORECAST_ERROR, TIE_DIGITS
from tourcast_dagster.evaluation.diebold_mariano import compute_diebold_mariano

BASELINE = "snaive"
_KEYS = ("dataset", "mode", "model")
# Clips a market's error ratio and its inverse: an exact forecast would make the geometric mean zero.
_MAX_ERROR_RATIO = 100
# With fewer as-of dates, in total or per overlapping forecast, the test's type I error rate is far too high.
_MIN_DATE_COUNT = 8
_MIN_DATES_PER_OVERLAP = 4


def compute_model_comparison(backtests: pl.DataFrame, windows: Mapping[str, Window]) -> pl.DataFrame:
    """Rank the models on the cases that all ranked models forecast.

    A model that forecast too few of those has no rank, and is compared with the baseline on its own cases.
    """
    backtests = backtests.select(*CASE_KEY, "model", "origin", "horizon", "forecast", "actual", "scale")
    rows = cases.select_scorable_rows(backtests).with_columns(loss=FORECAST_ERROR.abs())
    rows = rows.with_columns(baseline=pl.when(pl.col("model") == BASELINE).then("loss").max().over(CASE_KEY))
    tables = (_compare_window(name, part) for name, part in cases.split_by_window(rows, windows))
    return pl.concat(tables).sort("dataset", "model", "window", "mode", "horizon")


def _compare_window(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    rows = cases.flag_shared_cases(rows, ("dataset", "mode")).filter(pl.col("shared") | ~pl.col("ranked"))
    table = _rank_models(rows).join(_test_against_baseline(rows), on=[*_KEYS, "horizon"], how="left", nulls_equal=True)
    measures = ("count", "mean_rank", "top_two", "relative_error", "dm_statistic", "dm_p_value")
    table = table.select("dataset", "model", "horizon", pl.lit(name).alias("window"), "mode", *measures)
    return cases.nullify_non_finite(table)


def _rank_models(rows: pl.DataFrame) -> pl.DataFrame:
    """Rank the models in each market by mean absolute error."""
    keys = (*_KEYS, "market", "ranked")
    rows = rows.with_columns(paired=pl.when(pl.col("baseline").is_not_null()).then("loss"))
    sums = rows.group_by(*keys, "horizon").agg(
        pl.col("loss", "paired", "baseline").sum(), count=pl.len().cast(pl.Int64), pairs=pl.col("baseline").count()
    )
    mae = pl.when("ranked").then(pl.col("loss") / pl.col("count")).round_sig_figs(TIE_DIGITS)
    rank_group = ("dataset", "mode", "market", "horizon")
    ratio = (pl.col("paired") / pl.col("baseline")).fill_nan(1).clip(1 / _MAX_ERROR_RATIO, _MAX_ERROR_RATIO)
    return (
        cases.append_horizon_totals(sums, keys)
        .with_columns(
            rank=mae.rank("average").over(rank_group),
            top=mae.rank("min").over(rank_group) <= 2,
            log_ratio=pl.when(pl.col("pairs") > 0).then(ratio.log()),
        )
        .group_by(*_KEYS, "horizon")
        .agg(
            pl.col("count").sum(),
            mean_rank=pl.col("rank").mean(),
            top_two=pl.when(pl.col("ranked").any()).then(pl.col("top").sum().cast(pl.Int64)),
            relative_error=pl.col("log_ratio").mean().exp(),
        )
    )


def _test_against_baseline(rows: pl.DataFrame) -> pl.DataFrame:
    """Test scaled loss differences, averaged for each as-of date because markets' errors are correlated."""
    difference = (pl.col("loss") - pl.col("baseline")) / pl.col("scale")
    differences = rows.filter(pl.col("model") != BASELINE).with_columns(difference=difference).drop_nulls("difference")
    per_date = (pl.col("difference").mean(), pl.col("origin", "period").max())
    by_date = [differences.group_by(*_KEYS, *horizon, "as_of").agg(per_date) for horizon in (("horizon",), ())]
    groups = pl.concat(by_date, how="diagonal").sort("as_of").group_by(*_KEYS, "horizon")
    series = groups.agg("difference", pl.col("origin", "period").to_physical())
    results = [
        compute_overlap_test(*map(np.array, row)) for row in series["difference", "origin", "period"].iter_rows()
    ]
    return series.select(
        *_KEYS,
        "horizon",
        dm_statistic=pl.Series([result and result[0] for result in results], dtype=pl.Float64),
        dm_p_value=pl.Series([result and result[1] for result in results], dtype=pl.Float64),
    )


def compute_overlap_test(
    differences: np.ndarray, origins: np.ndarray, periods: np.ndarray
) -> tuple[float, float] | None:
    """Return the Diebold-Mariano statistic and p-value of one difference per as-of date, or None if too few."""
    # The maximum number of overlapping forecasts: the horizon, if there is an as-of date for every period.
    resolved_counts = np.searchsorted(np.sort(periods), np.sort(origins), side="right")
    overlap = int((np.arange(1, len(origins) + 1) - resolved_counts).max())
    if len(differences) < max(_MIN_DATE_COUNT, _MIN_DATES_PER_OVERLAP * overlap):
        return None
    return compute_diebold_mariano(differences, overlap)
