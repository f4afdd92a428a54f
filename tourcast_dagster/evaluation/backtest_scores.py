"""Accuracy measures and pairwise tests of a backtest frame, for any grouping."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.evaluation import cases
from tourcast_dagster.evaluation.accuracy import build_loss_expressions
from tourcast_dagster.evaluation.cases import CASE_KEY, TIE_DIGITS
from tourcast_dagster.evaluation.comparison import compute_overlap_test

# A name, or a function of the arrays `(actual, forecast)` that returns one loss per row.
Loss = str | Callable[[Floats, Floats], Floats]

_LOSS_MEASURES = {"squared": "mse", "absolute": "mae", "percentage": "mape", "scaled": "mase"}
_REQUIRED_COLUMNS = ("market", "model", "origin", "period", "horizon", "forecast", "actual")
# Rows that differ in one of these columns are never pooled.
_PARTITION_COLUMNS = ("dataset", "level", "mode")


def compute_scores(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Return the measures of `accuracy` for each model and each group of `by`."""
    rows, keys = _prepare_rows(frame, by)
    bounds = {name.removeprefix("lower_") for name in frame.columns if name.startswith("lower_")}
    levels = sorted(int(level) for level in bounds if level.isdigit() and f"upper_{level}" in frame.columns)
    losses = build_loss_expressions(levels)
    groups = cases.flag_shared_cases(rows, ["group_id"]).group_by("group_id", "model")
    means = groups.agg(*(loss.mean().alias(name) for name, loss in losses.items()), count=pl.len().cast(pl.Int64))
    ranking_error = pl.col("ranking_error").round_sig_figs(TIE_DIGITS)
    table = means.sort("group_id", "model").select(
        "group_id",
        "model",
        "count",
        pl.col("mse").sqrt().alias("rmse"),
        (pl.col("mse").sqrt() / pl.col("mean_actual")).alias("nrmse"),
        *("mae", "mape", "mase", "bias"),
        *(f"{measure}_{level}" for measure in ("coverage", "interval_score") for level in levels),
        is_best=(ranking_error.rank("ordinal").over("group_id") == 1).fill_null(False),
    )
    return keys.join(cases.nullify_non_finite(table), on="group_id", maintain_order="right").drop("group_id")


def compute_pair_test(frame: pl.DataFrame, first: str, second: str, loss: Loss, by: Sequence[str]) -> pl.DataFrame:
    """Return the Diebold-Mariano test in each group of `by`, on the cases that both models forecast."""
    rows, keys = _prepare_rows(frame, by)
    for model in (first, second):
        if model not in (models := rows["model"].unique().sort().to_list()):
            raise TourcastError(
                f"The frame has no scorable row of the model '{model}'. {suggest_choice(model, models)}"
            )
    if first == second:
        raise TourcastError(f"`first` and `second` are both '{first}'. Give two different models.")
    rows = rows.filter(pl.col("model").is_in([first, second]))
    rows = rows.with_columns(loss=_compute_losses(rows, loss)).filter(pl.col("loss").is_finite())
    second_losses = rows.filter(model=second).select(*CASE_KEY, second_loss="loss")
    pairs = rows.filter(model=first).join(second_losses, on=CASE_KEY)
    if pairs.is_empty():
        raise TourcastError(f"'{first}' and '{second}' have no case in common with a finite `loss`.")
    # The errors of one as-of date are correlated, so their mean is one observation.
    by_date = pairs.group_by("group_id", "as_of").agg(
        pl.col("origin", "period").max().to_physical(), difference=(pl.col("loss") - pl.col("second_loss")).mean()
    )
    series = by_date.sort("as_of").group_by("group_id").agg("difference", "origin", "period").sort("group_id")
    results = [compute_overlap_test(*map(np.array, row)) for row in series.drop("group_id").iter_rows()]
    means = pairs.group_by("group_id").agg(
        count=pl.len().cast(pl.Int64), first_loss=pl.mean("loss"), second_loss=pl.mean("second_loss")
    )
    table = means.sort("group_id").with_columns(
        statistic=pl.Series([result and result[0] for result in results], dtype=pl.Float64),
        p_value=pl.Series([result and result[1] for result in results], dtype=pl.Float64),
    )
    keys = keys.with_columns(first=pl.lit(first), second=pl.lit(second))
    return keys.join(table, on="group_id", maintain_order="right").drop("group_id")


def _compute_losses(rows: pl.DataFrame, loss: Loss) -> pl.Series:
    if callable(loss):
        values = np.asarray(loss(rows["actual"].to_numpy(), rows["forecast"].to_numpy()), dtype=float)
        if values.shape != (len(rows),):
            raise TourcastError(f"`loss` must return one value per row, shape ({len(rows)},), not {values.shape}.")
        return pl.Series(values)
    if loss not in _LOSS_MEASURES:
        raise TourcastError(
            f"`loss` must be {', '.join(_LOSS_MEASURES)} or a function (actual, forecast), not {loss!r}."
        )
    return rows.select(build_loss_expressions(())[_LOSS_MEASURES[loss]]).to_series()


def _prepare_rows(frame: pl.DataFrame, by: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the scorable rows with an integer `group_id`, and each group's key columns."""
    if missing := [name for name in _REQUIRED_COLUMNS if name not in frame.columns]:
        raise TourcastError(f"The frame lacks the columns {', '.join(missing)}. Give the result of `backtest`.")
    for name in by:
        if name not in frame.columns:
            raise TourcastError(f"`by`: the frame has no column '{name}'. {suggest_choice(name, frame.columns)}")
    partitions = [name for name in _PARTITION_COLUMNS if name in frame.columns and frame[name].n_unique() > 1]
    names = [name for name in dict.fromkeys((*partitions, *by)) if name != "model"]
    # Dates are timestamps in a pandas frame, and text in a frame that was read from CSV.
    dates = pl.col("^(as_of|origin|period)$").cast(pl.String).str.head(10).str.to_date("%Y-%m-%d")
    frame = frame.with_columns(dates, pl.col("market", "model").cast(pl.String))
    frame = frame.with_columns(group_id=pl.struct(names).rank("dense") if names else pl.lit(0))
    rows = frame.with_columns(
        pl.col("forecast", "actual").cast(pl.Float64),
        # Markets of different levels may have the same name.
        dataset=pl.struct(partitions).rank("dense") if partitions else pl.lit(0),
        mode=pl.lit(""),
        as_of="as_of" if "as_of" in frame.columns else "origin",
        scale="mase_scale" if "mase_scale" in frame.columns else pl.lit(None, pl.Float64),
    )
    if rows.select(*CASE_KEY, "model").n_unique() < len(rows):
        raise TourcastError("The frame has several rows for one model, market, origin and period. Relabel `model`.")
    if (rows := cases.select_scorable_rows(rows)).is_empty():
        raise TourcastError("No row has both `forecast` and `actual`. Use earlier `origins`.")
    return rows, frame.select("group_id", *names).unique("group_id")
