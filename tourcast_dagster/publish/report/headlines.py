"""The outlook in a few rows of text, for the terminal and the Dagster UI."""

import polars as pl

from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.publish.report.notation import Notation
from tourcast_dagster.publish.report.numbers import format_percent

HEADLINE_COLUMNS = ("dataset", "market", "span", "forecast", "80% range", "growth")
_MAX_MARKETS = 5
_MAX_SPANS = 2


def build_headline_rows(outlook: pl.DataFrame, markets: pl.DataFrame) -> list[tuple[str, ...]]:
    """This year and next for all markets and the largest ones; quarters where the horizon ends within this year."""
    length = pl.col("frequency").replace_strict({"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q"})
    last_day = pl.col("origin").dt.offset_by(length).dt.offset_by("-1d")
    latest = markets.group_by("dataset").agg(
        latest=last_day.max(), markets=pl.len(), unit=pl.first("unit"), scale=pl.first("scale").fill_null(1)
    )
    is_year = pl.col("span") == "year"
    # The source's own total is the only member of its group, so its rows repeat the group's.
    figures = pl.struct("dataset", "span", "first_day", pl.col("forecast", "lower_80", "upper_80").round_sig_figs(9))
    has_group = (pl.col("market") == ALL_MARKETS).any().over(figures)
    future = (
        outlook.join(latest, on="dataset", maintain_order="left")
        .filter("is_forecast", pl.col("last_day") > pl.col("latest"))
        .filter(is_year == is_year.any().over("dataset"), ~pl.col("is_group") | (pl.col("markets") > 1))
        .filter(pl.col("is_group") | ~has_group)
        .filter(pl.col("first_day").rank("dense").over("dataset") <= _MAX_SPANS)
        .with_columns(size=pl.col("forecast").max().over("dataset", "market", "is_group"))
        .sort("dataset", "is_group", "size", "market", "first_day", descending=[False, True, True, False, False])
    )
    size_rank = pl.struct("market", "is_group").rle_id().over("dataset", "is_group")
    return [
        (
            *(row["dataset"], row["market"], row["span_label"], notation.format_number(row["forecast"])),
            notation.compact.format_interval(row["lower_80"], row["upper_80"]),
            format_percent(row["growth"], sign=True),
        )
        for row in future.filter(size_rank < _MAX_MARKETS).iter_rows(named=True)
        for notation in [Notation(row["unit"], row["scale"])]
    ]
