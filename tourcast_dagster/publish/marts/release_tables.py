"""All published tables: the datasets' rows, and the tables derived from them and from earlier releases."""

from collections.abc import Mapping, Sequence

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.evaluation.accuracy import compute_accuracy, compute_level_accuracy
from tourcast_dagster.evaluation.comparison import compute_model_comparison
from tourcast_dagster.postprocessing.sample_paths import INTERVAL_COLUMNS
from tourcast_dagster.publish.marts.sql_marts import (
    build_forecast_history,
    build_releases_table,
    run_table_query,
    stack_release_tables,
)
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.releases import Release
from tourcast_dagster.store.tables import Tables, cast_to_schema


def build_release_tables(
    parts: Sequence[Tables], datasets: Mapping[str, Dataset], current: Release, earlier: Sequence[Release]
) -> dict[str, pl.DataFrame]:
    """`parts` contain rows of any published table, and of `actuals`, `weights`, `scales` and `feature_roles`."""

    def get_frames(table: str) -> list[pl.DataFrame]:
        return [part[table] for part in parts if table in part]

    tables = {name: cast_to_schema(name, *get_frames(name)) for name in load_table_definitions()}
    feature_roles = pl.concat(get_frames("feature_roles")).with_row_index("ordinal")
    for name in ("driver_paths", "mixed_frequency"):
        tables[name] = run_table_query("features", name, features=tables["features"], feature_roles=feature_roles)
    actuals = pl.concat(get_frames("actuals"))
    tables["releases"] = build_releases_table([*earlier, current], current.id)
    if current.manifest.is_replay:
        earlier = [release for release in earlier if (release.published_at or "")[:10] <= current.manifest.as_of]
    history = tables["forecast_history"] = build_forecast_history(earlier, actuals)
    forecast_inputs = {name: tables[name] for name in ("forecasts", "markets")}
    timeline_inputs = {
        "actuals": actuals,
        "weights": pl.concat(get_frames("weights")),
        "history": history,
        "components": tables["components"],
    }
    tables["timeline"] = run_table_query("marts", "timeline", **timeline_inputs, **forecast_inputs)
    last_period = _find_last_period_release(history, tables["forecasts"])
    compared = [r for r in earlier if r.is_live or r.label or r.id == last_period]
    tables["forecast_changes"] = run_table_query(
        "marts",
        "forecast_changes",
        earlier_outlook=stack_release_tables(compared, "outlook").with_columns(
            is_last_period=pl.col("release") == last_period
        ),
        earlier_forecasts=stack_release_tables(compared, "forecasts"),
        **{name: tables[name] for name in (*forecast_inputs, "outlook", "timeline", "market_groups")},
    )
    live_cases = _build_live_cases(history, pl.concat(get_frames("scales")))
    accuracies, comparisons = [], []
    for name, dataset in datasets.items():
        in_dataset = pl.col("dataset") == name
        for backtests in (frame.filter(in_dataset) for frame in get_frames("backtests")):
            if len(backtests):
                accuracies.append(compute_accuracy(backtests, dataset.windows))
                comparisons.append(compute_model_comparison(backtests, dataset.windows))
        if len(cases := live_cases.filter(in_dataset)):
            accuracies.append(compute_accuracy(cases, dataset.windows))
    tables["accuracy"] = cast_to_schema("accuracy", *accuracies)
    tables["model_comparison"] = cast_to_schema("model_comparison", *comparisons)
    tables["level_accuracy"] = cast_to_schema(
        "level_accuracy",
        *(
            compute_level_accuracy(rows, datasets[name].windows)
            for frame in get_frames("level_backtests")
            for (name,), rows in frame.partition_by("dataset", as_dict=True).items()
        ),
    )
    return tables


def _find_last_period_release(history: pl.DataFrame, forecasts: pl.DataFrame) -> str:
    """Return the last live release with an earlier origin. Later ones may differ only in their adjustments."""
    latest_origins = forecasts.group_by("dataset").agg(latest=pl.max("origin"))
    release_origins = (
        history.filter("is_final").group_by("release", "dataset", maintain_order=True).agg(pl.max("origin"))
    )
    older = release_origins.join(latest_origins, on="dataset", maintain_order="left").filter(
        pl.col("origin") < pl.col("latest")
    )
    return str(older["release"][-1]) if len(older) else ""


def _build_live_cases(history: pl.DataFrame, scales: pl.DataFrame) -> pl.DataFrame:
    """Return the published forecasts that have actuals, and for adjusted markets the unadjusted ones too."""
    cases = (
        history.filter("is_final", pl.col("latest_actual").is_not_null())
        .join(scales, on=["dataset", "market"], maintain_order="left")
        .with_columns(mode=pl.lit("live"), actual="latest_actual")
    )
    adjusted = cases.filter((pl.col("forecast") != pl.col("unadjusted")).any().over("dataset", "market"))
    null_intervals = {name: pl.lit(None, pl.Float64) for name in INTERVAL_COLUMNS}
    return pl.concat(
        [cases, adjusted.with_columns(model=pl.lit("unadjusted"), forecast="unadjusted", **null_intervals)]
    )
