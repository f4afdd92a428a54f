"""Checks of the forecast: against its own history, against the live release's, and row by row."""

import json
from datetime import timedelta

import polars as pl

from tourcast_dagster.ingest.expectations import Expectation, find_failing_rows
from tourcast_dagster.publish.checks.newest_actuals import select_actuals
from tourcast_dagster.publish.checks.results import Finding, format_figure
from tourcast_dagster.store.tables import Tables

_MAX_HISTORY_RATIO, _MIN_HISTORY_RATIO = 3, 0.1
# A market below this share of its dataset cannot hold a release.
_MIN_MARKET_SHARE = 0.02
_MAX_RELEASE_RATIO = 2
_YEAR = timedelta(days=365)
_BOUNDS = ("lower_95", "lower_80", "forecast", "upper_80", "upper_95")
_MAX_FAILING_ROWS = 100
# Interval ends may differ from the forecast or a ceiling by floating-point error.
_DECIMALS = 4


def _select_first_year(tables: Tables) -> pl.DataFrame:
    """Use `unadjusted`, since the user declares adjustments with a reason."""
    forecasts = tables["forecasts"].filter(pl.col("period") <= pl.col("origin") + _YEAR)
    return forecasts.select("dataset", "market", "period", "unadjusted")


def find_implausible_forecasts(tables: Tables, previous: Tables | None) -> list[Finding]:
    """Find a first forecast year far above every past year and the latest periods, or far below all recent values."""
    findings, value = [], pl.col("value")
    for (dataset,), forecasts in _select_first_year(tables).group_by("dataset", maintain_order=True):
        age = (pl.col("period").max().over("market") - pl.col("period")).dt.total_days() // 365
        actuals = select_actuals(tables, dataset).sort("market", "period").with_columns(age=age)
        is_recent = pl.col("age") == 0
        history = (
            actuals.with_columns(year_mean=value.mean().over("market", "age"))
            .group_by("market")
            .agg(
                high=pl.max_horizontal(pl.max("year_mean"), value.tail(3).mean(), value.filter(is_recent).max() / 2),
                low=value.filter(is_recent).min(),
                recent=value.filter(is_recent).mean(),
                max_age=pl.max("age"),
            )
        )
        markets = history.join(forecasts.group_by("market").agg(mean=pl.mean("unadjusted")), on="market")
        size, mean = pl.max_horizontal("mean", "recent"), pl.col("mean")
        is_high = (mean > _MAX_HISTORY_RATIO * pl.col("high")) & (pl.col("high") > 0)
        is_implausible = (is_high | (mean < _MIN_HISTORY_RATIO * pl.col("low"))) & (pl.col("max_age") > 0)
        rows = markets.filter(is_implausible, size >= _MIN_MARKET_SHARE * size.sum()).sort("market")
        for market, forecast, recent in rows.select("market", "mean", "recent").rows():
            message = (
                f"{dataset}: {market} is forecast at {format_figure(forecast)} a period, "
                f"against {format_figure(recent)} in its last year."
            )
            ratio = max(forecast, recent) / max(min(forecast, recent), 1e-9)
            findings.append(Finding(message, dataset, market, magnitude=ratio))
    return findings


def find_forecast_jumps(tables: Tables, previous: Tables | None) -> list[Finding]:
    """Find a total forecast that has doubled or halved with no disruption, event or surprising actual to explain it."""
    if previous is None:
        return []
    key, findings = ["dataset", "market", "period"], []
    earlier = previous["forecasts"].select(*key, earlier="unadjusted")
    for (dataset,), rows in _select_first_year(tables).join(earlier, on=key).group_by("dataset", maintain_order=True):
        total, earlier_total = rows.select(pl.sum("unadjusted", "earlier")).row(0)
        if min(total, earlier_total) * _MAX_RELEASE_RATIO >= max(total, earlier_total):
            continue
        actuals = select_actuals(tables, dataset).join(earlier.filter(dataset=dataset), on=["market", "period"])
        actual, predicted = actuals.select(pl.sum("value", "earlier")).row(0)
        is_disrupted = any(t["markets"].filter(dataset=dataset)["is_disrupted"].any() for t in (tables, previous))
        has_events = "events" in tables and dataset in tables["events"]["dataset"]
        if not (is_disrupted or has_events or abs(actual - predicted) > 0.2 * min(actual, predicted)):
            message = (
                f"{dataset}: the forecast of the next year was {format_figure(earlier_total)} in the live release, "
                f"and is now {format_figure(total)}, though no new actual explains that."
            )
            findings.append(Finding(message, dataset))
    return findings


def find_invalid_rows(tables: Tables, previous: Tables | None) -> list[Finding]:
    """Validate the rows of the forecast tables with one Great Expectations suite."""
    columns = (pl.col(_BOUNDS).round(_DECIMALS), "dataset")
    frames = {
        "forecasts": tables["forecasts"].select(*columns, "market", "period"),
        "group_forecasts": tables["group_forecasts"].select(*columns, market="group", period="period"),
        "outlook": tables["outlook"].filter("is_forecast").select(*columns, "market", period="first_day"),
    }
    rows = pl.concat(frame.with_columns(table=pl.lit(name)) for name, frame in frames.items())
    is_market = pl.col("table") == "forecasts"
    ceiling = pl.col("dataset").replace_strict(_read_upper_bounds(tables), default=None, return_dtype=pl.Float64)
    rows = rows.with_columns(excess=pl.when(is_market).then(pl.col("upper_95") - ceiling - 10**-_DECIMALS))
    # A formula may subtract.
    is_signed = pl.col("dataset").is_in(list(read_formulas(tables)))
    rows = rows.with_columns(minimum=pl.when(~is_signed).then("lower_95"))
    suite = {
        "has no forecast": Expectation("ExpectColumnValuesToNotBeNull", {"column": "forecast"}),
        "has a negative bound": Expectation("ExpectColumnValuesToBeBetween", {"column": "minimum", "min_value": 0}),
        "exceeds upper_bound": Expectation("ExpectColumnValuesToBeBetween", {"column": "excess", "max_value": 0}),
    }
    # An intermittent market's forecast is its mean, which may lie outside its 80% interval.
    for lower, upper in (("lower_95", "lower_80"), ("lower_80", "upper_80"), ("upper_80", "upper_95")):
        arguments = {"column_A": upper, "column_B": lower, "or_equal": True, "ignore_row_if": "either_value_is_missing"}
        suite[f"has {lower} above {upper}"] = Expectation("ExpectColumnPairValuesAToBeGreaterThanB", arguments)
    return [
        Finding(
            f"{row['dataset']}: {row['market']} on {row['period']} in {row['table']} {problem} "
            f"({', '.join(f'{name} {row[name]}' for name in _BOUNDS)}).",
            row["dataset"],
            row["market"],
            magnitude=1,
        )
        for problem, failing in zip(suite, find_failing_rows(rows, list(suite.values())), strict=True)
        for row in failing.head(_MAX_FAILING_ROWS).iter_rows(named=True)
    ]


def read_formulas(tables: Tables) -> dict[str, str]:
    """Return the formula of each derived measure."""
    settings = (json.loads(text).get("derived", {}) for text in tables["releases"].filter("is_this")["settings"])
    return {name: item["formula"] for derived in settings for name, item in derived.items()}


def _read_upper_bounds(tables: Tables) -> dict[str, float]:
    """Return the highest declared ceiling of each dataset that has an `upper_bound`."""
    return {
        name: float(max(item.get("upper_bound") or 0 for item in (dataset, *dataset.get("market", {}).values())))
        for text in tables["releases"].filter("is_this")["settings"]
        for name, dataset in json.loads(text).get("datasets", {}).items()
        if dataset.get("upper_bound")
    }
