"""Checks of totals: against the source's own, against the live release's, and between tables."""

import json
from datetime import date

import polars as pl

from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.publish.checks.newest_actuals import select_actuals
from tourcast_dagster.publish.checks.results import Finding, format_figure
from tourcast_dagster.store.tables import Tables

_MAX_SOURCE_DIFFERENCE = 0.01
_COMPARED_SOURCE_YEARS = 5
_MAX_YEAR_REVISION = 0.05
# The live release's last periods may be revised freely. `actuals_plausible` checks their new values.
_PROVISIONAL_PERIODS = 2
_MAX_SUM_DIFFERENCE = 1e-6


def _list_additive_datasets(tables: Tables) -> list[str]:
    settings = [json.loads(text).get("datasets", {}) for text in tables["releases"].filter("is_this")["settings"]]
    overlapping = {name for item in settings for name, dataset in item.items() if dataset.get("additive") is False}
    return sorted(set(tables["markets"].filter(aggregate="sum")["dataset"]) - overlapping)


def find_source_total_differences(tables: Tables, previous: Tables | None) -> list[Finding]:
    """Report each dataset's worst recent year, so that accepting a persistent difference covers later years too."""
    findings = []
    for dataset in _list_additive_datasets(tables) if "source_totals" in tables else ():
        totals = tables["source_totals"].filter(dataset=dataset).drop_nulls("value").select("period", source="value")
        sums = select_actuals(tables, dataset).group_by("period").agg(pl.sum("value"), count=pl.len())
        years = (
            sums.join(totals, on="period")
            .group_by(year=pl.col("period").dt.year())
            .agg(pl.sum("value", "source", "count"))
            .filter(pl.col("year") >= pl.max("year") - _COMPARED_SOURCE_YEARS)
        )
        # Each market's value may have been rounded up by 0.5. A shortfall may be a market that has not reported yet.
        excess = pl.col("value") - pl.col("source")
        exceeding = years.filter(excess > _MAX_SOURCE_DIFFERENCE * pl.col("source") + pl.col("count").sqrt() / 2)
        rows = [
            (f"the markets of {row[0]} add up to", row[1], row[2])
            for row in exceeding.filter(pl.col("source") > 0).rows()
        ]
        rows += _list_outlook_differences(tables["outlook"].filter(dataset=dataset), totals)
        if rows:
            subject, value, source = max(rows, key=lambda row: abs(row[1] / row[2] - 1))
            message = f"{dataset}: {subject} {format_figure(value)}, but the source's total is {format_figure(source)}."
            findings.append(Finding(message, dataset, magnitude=abs(value / source - 1)))
    return findings


def _list_outlook_differences(outlook: pl.DataFrame, totals: pl.DataFrame) -> list[tuple[str, float, float]]:
    years = outlook.filter(market=ALL_MARKETS, is_group=True, span="year", is_forecast=False, estimated=0)
    rows = []
    for year in years.sort("year").tail(_COMPARED_SOURCE_YEARS).iter_rows(named=True):
        values = totals.filter(pl.col("period").is_between(year["first_day"], year["last_day"]))["source"]
        # Only a complete year is compared. A week that straddles two years makes weekly totals incomparable.
        day_count = (year["last_day"] - year["first_day"]).days + 1
        periods_per_year = {28: 12, 89: 4, 1: day_count}.get(_get_min_spacing(totals))
        total = float(values.sum())
        if len(values) == periods_per_year and total > 0 and abs(year["forecast"] / total - 1) > _MAX_SOURCE_DIFFERENCE:
            rows.append((f"{ALL_MARKETS} in {year['span_label']} is", year["forecast"], total))
    return rows


def _get_min_spacing(totals: pl.DataFrame) -> int:
    days = int(totals.select(pl.col("period").sort().diff().dt.total_days().min()).item() or 0)
    return 89 if days >= 89 else 28 if days >= 28 else days


def find_revised_years(tables: Tables, previous: Tables | None) -> list[Finding]:
    if previous is None:
        return []
    key = ["dataset", "frequency", "aggregate"]
    datasets = tables["markets"].select(key).unique().join(previous["markets"].select(key).unique(), on=key)
    return [
        finding
        for name, _, aggregate in datasets.sort(key).rows()
        for finding in _compare_years(name, select_actuals(tables, name), select_actuals(previous, name), aggregate)
    ]


def _compare_years(dataset: str, new: pl.DataFrame, old: pl.DataFrame, aggregate: str) -> list[Finding]:
    """Compare the periods that both releases have. A gap that was filled, or a late report, is no revision."""
    final_periods = old["period"].unique().sort()[:-_PROVISIONAL_PERIODS].implode()
    new_markets, old_markets = set(new["market"]), set(old["market"])
    is_paired = pl.col("value").is_not_null() & pl.col("old").is_not_null()
    cells = new.join(old.rename({"value": "old"}), on=["market", "period"], how="full", coalesce=True).filter(
        pl.col("period").is_in(final_periods),
        pl.col("period") >= new["period"].min(),
        is_paired | pl.col("market").is_in(list(new_markets ^ old_markets)),
    )
    columns = pl.col("value", "old")
    years = cells.group_by(year=pl.col("period").dt.year()).agg(columns.sum() if aggregate == "sum" else columns.mean())
    # Relative to at least the mean year, or any revision of a closure year would be a jump.
    threshold = _MAX_YEAR_REVISION * pl.max_horizontal("old", pl.mean("old"))
    if aggregate == "sum" and (old["value"] % 1 == 0).all():
        # A few late records are a large fraction of a small count.
        threshold = pl.max_horizontal(threshold, pl.col("old").sqrt())
    revised = years.filter((pl.col("value") - pl.col("old")).abs() > threshold).sort("year", descending=True)
    changes = (("New", new_markets - old_markets), ("Missing", old_markets - new_markets))
    note = "".join(f" {label}: {format_names(sorted(names))}." for label, names in changes if names)
    return [
        Finding(
            f"{dataset}: the same periods of {year} were {format_figure(old_total)} in the live release, "
            f"and are now {format_figure(total)}.{note}",
            dataset,
            period=date(year, 1, 1),
        )
        for year, total, old_total in revised.head(1).rows()
    ]


def find_inconsistent_sums(tables: Tables, previous: Tables | None) -> list[Finding]:
    """Compare each group's forecast with the sum of its markets', in the periods that have no actuals."""
    key = ["dataset", "group", "period"]
    members = tables["forecasts"].join(tables["market_groups"], on=["dataset", "market"])
    groups = tables["group_forecasts"].filter(
        pl.col("dataset").is_in(_list_additive_datasets(tables)),
        pl.col("period")
        > pl.col("period").filter(pl.col("actual_to_date") != 0).max().over("dataset").fill_null(date.min),
    )
    rows = groups.join(members.group_by(key).agg(total=pl.sum("forecast")), on=key).filter(
        (pl.col("forecast") - pl.col("total")).abs() > _MAX_SUM_DIFFERENCE * (1 + pl.col("total").abs())
    )
    return [
        Finding(
            f"{dataset}: the forecast of {group} for {period} is {format_figure(value)}, "
            f"but its markets add up to {format_figure(total)}.",
            dataset,
            group,
            magnitude=abs(value - total) / (1 + abs(total)),
        )
        for dataset, group, period, value, total in rows.sort(key)
        .unique(["dataset", "group"], keep="first", maintain_order=True)
        .select(*key, "forecast", "total")
        .rows()
    ]
