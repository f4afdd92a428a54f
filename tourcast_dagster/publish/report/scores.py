"""The accuracy of earlier forecasts, and the comparison of models."""

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.exhibits import Column, Exhibit, build_exhibit
from tourcast_dagster.publish.report.numbers import format_percent
from tourcast_dagster.publish.report.views import DatasetView
from tourcast_dagster.publish.report.wording import format_count

_MAX_HORIZONS = 8
_MEDIAN_MAPE = (pl.col("mape").median() / 100).alias("median_mape")
_COVERAGES = [
    ((pl.col(name) * pl.col("count")).sum() / pl.col("count").filter(pl.col(name).is_not_null()).sum()).fill_nan(None)
    for name in ("coverage_80", "coverage_95")
]
_ERROR_COLUMNS = [
    Column("Typical miss", "share"),
    Column("In 80% range", "share"),
    Column("In 95% range", "share", True),
]
_MAPE_NOTE = "The typical miss is the median market's mean absolute percentage error."


def select_overall_accuracy(accuracy: pl.DataFrame) -> pl.DataFrame:
    return accuracy.filter(pl.col("horizon").is_null(), pl.col("mape").is_not_null(), window="all")


def describe_accuracy(accuracy: pl.DataFrame, frequency: Frequency) -> list[str]:
    """One sentence on the backtests and one on what was published, over the markets in `accuracy`."""
    rows = select_overall_accuracy(accuracy)
    sentences = []
    for mode, benchmark, benchmark_name in (
        ("ex_ante", "snaive", f"repeating the {'week' if frequency is Frequency.DAY else 'year'} before"),
        ("live", "unadjusted", "the model alone"),
    ):
        default_rows, benchmark_rows = (rows.filter(mode=mode, model=model) for model in (DEFAULT_MODEL, benchmark))
        if len(default_rows):
            subject = (
                format_count(int(default_rows["count"].sum()), "published forecast") if mode == "live" else "Backtests"
            )
            # Medians over different sets of markets are not comparable.
            same_markets = set(default_rows["market"]) == set(benchmark_rows["market"])
            comparison = (
                f", against {format_percent(benchmark_rows.select(_MEDIAN_MAPE).item())} for {benchmark_name}"
                if same_markets
                else ""
            )
            error = format_percent(default_rows.select(_MEDIAN_MAPE).item())
            sentences.append(f"{subject} missed by {error} on average{comparison}.")
    return sentences


def build_model_exhibits(view: DatasetView) -> list[Exhibit]:
    rows = view["model_comparison"].filter(pl.col("horizon").is_null())
    cases = rows.select("mode", "window").unique().sort("mode", pl.col("window") != "all", "window").rows()
    return [
        *(item for mode, window in cases for item in _build_comparison(view, rows, mode, window)),
        *_build_horizon_exhibit(view),
        *_build_live_exhibit(view),
        *_build_failure_exhibit(view),
    ]


def _build_comparison(view: DatasetView, rows: pl.DataFrame, mode: str, window: str) -> list[Exhibit]:
    errors = view["accuracy"].filter(pl.col("horizon").is_null(), mode=mode, window=window)
    table = (
        rows.filter(mode=mode, window=window)
        .join(errors.group_by("model").agg(_MEDIAN_MAPE, *_COVERAGES), on="model", how="left")
        .sort(pl.col("mean_rank").is_null(), "relative_error", "mean_rank", "model", nulls_last=True)
        .select(
            "model", "relative_error", "median_mape", "coverage_80", "coverage_95", "mean_rank", "dm_p_value", "count"
        )
    )
    columns = [Column("Model", "text"), Column("Relative error", "ratio"), *_ERROR_COLUMNS]
    columns += [Column("Mean rank", "ratio", True), Column("p-value", "p", True), Column("Forecasts", "count", True)]
    title = "Backtests" + ("" if window == "all" else f": {window}")
    if mode == "ex_post":
        note = "These were given the drivers' real future values, which no live forecast has."
        return build_exhibit(f"{title}, with hindsight", columns, table.rows(), note)
    note = (
        f"{DEFAULT_MODEL} is the published forecast. Relative error is against snaive, which repeats the last season: "
        f"below 1 is better. {_MAPE_NOTE}"
    )
    if table["dm_p_value"].count():
        note += " The p-value is the Diebold-Mariano test's, against snaive."
    if view["backtests"]["revised_data"].any():
        note += " Some backtests rest on data that was revised after their date."
    return build_exhibit(title, columns, table.rows(), note if window == "all" else "")


def _build_horizon_exhibit(view: DatasetView) -> list[Exhibit]:
    rows = view["accuracy"].filter(pl.col("horizon").is_not_null(), model=DEFAULT_MODEL, mode="ex_ante", window="all")
    table = rows.group_by("horizon").agg(_MEDIAN_MAPE, *_COVERAGES, pl.sum("count")).sort("horizon")
    step = max(-(-len(table) // _MAX_HORIZONS), 1)
    selected = table.filter((pl.col("horizon") == 1) | (pl.col("horizon") % step == 0))
    cells = [[format_count(horizon, view.frequency.value), *rest] for horizon, *rest in selected.iter_rows()]
    columns = [Column("Ahead", "text"), *_ERROR_COLUMNS, Column("Forecasts", "count")]
    return build_exhibit(f"Backtests of {DEFAULT_MODEL}, by how far ahead", columns, cells)


def _build_live_exhibit(view: DatasetView) -> list[Exhibit]:
    live = select_overall_accuracy(view["accuracy"]).filter(mode="live")
    adjusted = live.filter(pl.col("model").eq("unadjusted").any().over("market"))
    subsets = {
        "All that were published": live.filter(model=DEFAULT_MODEL),
        "Adjusted markets, as published": adjusted.filter(model=DEFAULT_MODEL),
        "Adjusted markets, before adjustment": adjusted.filter(model="unadjusted"),
    }
    cells = [
        [name, *rows.select(_MEDIAN_MAPE, *_COVERAGES, pl.sum("count")).row(0)]
        for name, rows in subsets.items()
        if len(rows)
    ]
    return build_exhibit(
        "Published forecasts against what happened",
        [Column("", "text"), *_ERROR_COLUMNS, Column("Forecasts", "count")],
        cells,
    )


def _build_failure_exhibit(view: DatasetView) -> list[Exhibit]:
    failed = view["model_fits"].filter(status="failed").sort("model", "market")
    table = failed.group_by("model", maintain_order=True).agg(pl.first("reason"), pl.len())
    columns = [Column("Model", "text"), Column("First reason", "text"), Column("Markets", "count")]
    return build_exhibit("Fits that failed", columns, table.rows(), "A failed fit has no part in the forecast.")
