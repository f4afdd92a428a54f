"""A release's heading, and a view of each dataset's rows with its markets ordered by size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any

import polars as pl

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.notation import Notation
from tourcast_dagster.publish.report.wording import format_day, format_period
from tourcast_dagster.store.tables import Tables

Row = dict[str, Any]
BANDS = ("lower_80", "upper_80", "lower_95", "upper_95")
SIMULATED_NOTICE = "Simulated data: these figures describe no real place."


@dataclass(frozen=True)
class Heading:
    title: str
    as_of: date
    release: str | None = None
    is_simulated: bool = False
    built_at: datetime | None = None

    @property
    def dateline(self) -> str:
        return f"As of {format_day(self.as_of)}" + (f" \N{MIDDLE DOT} release {self.release}" if self.release else "")


def build_heading(tables: Tables) -> Heading:
    for row in tables["releases"].filter("is_this").iter_rows(named=True):
        # A single file's forecast is not a release, and its name is only its date.
        release = None if row["release"] == str(row["as_of"]) else row["release"]
        return Heading(row["title"], row["as_of"], release, bool(row["is_simulated"]), row["built_at"])
    return Heading(Settings.model_fields["title"].default, tables["forecasts"]["as_of"][0])


def build_views(tables: Tables) -> list["DatasetView"]:
    return [
        DatasetView(
            name, {key: rows.filter(dataset=name) if "dataset" in rows else rows for key, rows in tables.items()}
        )
        for name in tables["forecasts"]["dataset"].unique(maintain_order=True)
    ]


@dataclass(eq=False)
class DatasetView:
    """One dataset's rows of every table."""

    name: str
    tables: Mapping[str, pl.DataFrame]

    def __getitem__(self, table: str) -> pl.DataFrame:
        return self.tables[table]

    def select_markets(self, table: str, markets: Sequence[str]) -> pl.DataFrame:
        return self[table].filter(pl.col("market").is_in(list(markets)))

    def format_period(self, period: date) -> str:
        return format_period(period, self.frequency)

    @cached_property
    def frequency(self) -> Frequency:
        return Frequency(self["markets"]["frequency"][0])

    @cached_property
    def is_averaged(self) -> bool:
        return bool(self["markets"]["aggregate"][0] == "mean")

    @cached_property
    def label(self) -> str | None:
        label: str | None = self["markets"]["label"][0]
        return label

    @cached_property
    def notation(self) -> Notation:
        return Notation(self["markets"]["unit"][0], self["markets"]["scale"][0] or 1.0)

    @cached_property
    def total_series(self) -> str | None:
        """The name of the source's total, if it is forecast as a series and stands for `All markets`."""
        members = self["market_groups"].filter(group=ALL_MARKETS)["market"]
        return str(members[0]) if len(members) == 1 < len(self["markets"]) else None

    @cached_property
    def baseline_year(self) -> int | None:
        year: int | None = self["markets"]["baseline_year"][0]
        return year

    @cached_property
    def origin(self) -> date:
        """The newest period that any market has."""
        origin: date = self["forecasts"].select(pl.max("origin")).item()
        return origin

    @cached_property
    def horizon(self) -> int:
        return self.frequency.count_steps(self.origin, self["forecasts"].select(pl.max("period")).item())

    @cached_property
    def future_totals(self) -> pl.DataFrame:
        """Each market's aggregate forecast over the periods after `origin`, largest first."""
        future = self["timeline"].filter("is_forecast", pl.col("period") > self.origin)
        future = future.filter(pl.col("market").ne_missing(self.total_series)) if self.total_series else future
        sizes = future.group_by("market").agg(forecast=self.aggregate_values())
        return sizes.sort(pl.col("forecast").round_sig_figs(10), "market", descending=[True, False])

    @cached_property
    def markets(self) -> list[str]:
        return self.future_totals["market"].to_list()

    @cached_property
    def groups(self) -> list[str]:
        """The group names, `All markets` first. Empty if there is only one market, or if no markets are summed."""
        names = self["group_forecasts"]["group"].unique().to_list() if len(self["markets"]) > 1 else []
        return sorted(names, key=lambda name: (name != ALL_MARKETS, name))

    @cached_property
    def subject(self) -> tuple[str, bool]:
        """The name of the market or group that the brief describes, and whether it is a group."""
        return (self.groups[0], True) if self.groups else (self.markets[0], False)

    def select_subject(self, table: str) -> pl.DataFrame:
        return self[table].filter(market=self.subject[0], is_group=self.subject[1])

    @cached_property
    def spans(self) -> list[Row]:
        """The subject's previous, current and next year, or quarters if no whole year is forecast."""
        as_of = self["forecasts"]["as_of"][0]
        first_open = self.frequency.shift_period(self.origin, 1)
        for span in ("year", "quarter"):
            rows = self.select_subject("outlook").filter(span=span).sort("first_day").to_dicts()
            if open_indices := [
                index for index, row in enumerate(rows) if row["is_forecast"] and row["last_day"] >= first_open
            ]:
                current = next((index for index in open_indices if rows[index]["last_day"] >= as_of), open_indices[-1])
                return rows[: current + 2][-3:]
        return []

    @cached_property
    def open_spans(self) -> list[Row]:
        return [span for span in self.spans if span["is_forecast"]][-2:]

    @cached_property
    def focus_span(self) -> Row | None:
        """The first open span with more than a third left to forecast, for which growth and changes are reported."""
        return next(
            (
                span
                for span in self.open_spans
                if (span["last_day"] - self.origin).days > (span["last_day"] - span["first_day"]).days / 3
            ),
            self.open_spans[-1] if self.open_spans else None,
        )

    def aggregate_values(self) -> pl.Expr:
        """Aggregate rows of `timeline`: their sum, or their weighted mean."""
        value, weight = pl.col("value"), pl.col("weight").fill_null(1)
        return ((value * weight).sum() / weight.sum()).fill_nan(0) if self.is_averaged else value.sum()

    def compute_subject_total(self) -> float:
        """Return the subject's aggregate forecast over the periods after `origin`."""
        name, is_group = self.subject
        members = self["market_groups"].filter(group=name)["market"].to_list() if is_group else [name]
        future = self.select_markets("timeline", members).filter(pl.col("period") > self.origin)
        return float(future.select(self.aggregate_values()).item())

    def split_timelines(self, markets: Sequence[str], first: date) -> dict[str, pl.DataFrame]:
        """Return each market's rows of `timeline` from period `first`, in the order of `markets`."""
        rows = self.select_markets("timeline", markets).filter((pl.col("period") >= first) | pl.col("is_forecast"))
        partitions = rows.sort("period").partition_by("market", as_dict=True)
        return {market: partitions[market,] for market in markets}

    def build_group_timeline(self, group: str, first: date) -> pl.DataFrame:
        """A group's actuals and forecasts in the shape of `timeline`. A gap in any market is a gap in the group."""
        members = self["market_groups"].filter(group=group)["market"].to_list() or self.markets
        forecasts = self["group_forecasts"].filter(group=group)
        # `outlook` starts at the first period in which the members add up to a complete total.
        first_complete = self["outlook"].filter("is_group", market=group).select(pl.min("first_day")).item()
        if first_complete and first_complete <= forecasts["origin"][0]:
            first = max(first, first_complete)
        actuals = (
            self.select_markets("timeline", members)
            .filter(pl.col("period").is_between(first, forecasts["origin"][0]))
            .group_by("period")
            .agg(
                value=pl.when(pl.col("value").null_count() == 0).then(self.aggregate_values()),
                is_disrupted=pl.col("is_disrupted").mean() > 0.5,
            )
        )
        # The source's own total may be known for periods in which late markets are forecast.
        is_known = (pl.col("actual_to_date") > 0) & (pl.col("lower_95") == pl.col("upper_95"))
        is_forecast = ~(is_known & (pl.col("actual_to_date") == pl.col("forecast"))).fill_null(False)
        future = forecasts.select("period", *BANDS, value="forecast", is_forecast=is_forecast, is_disrupted=False)
        timeline = pl.concat([actuals.with_columns(is_forecast=False), future], how="diagonal")
        return timeline.with_columns(is_surprise=False).sort("period")

    def build_subject_timeline(self, first: date) -> pl.DataFrame:
        name, is_group = self.subject
        return self.build_group_timeline(name, first) if is_group else self.split_timelines([name], first)[name]

    @cached_property
    def chart_start(self) -> date:
        """The first charted period. It includes several seasons, and a recent baseline year or disruption."""
        year = round(self.frequency.periods_per_year)
        if self.frequency is Frequency.DAY:
            return self.frequency.shift_period(self.origin, -min(max(2 * self.horizon, 120), 2 * year))
        years = 3 if self.frequency is Frequency.WEEK else 5
        default_start = self.frequency.shift_period(self.origin, -max(years * year, self.horizon))
        recent = self["timeline"].filter("is_disrupted", pl.col("period").dt.year() > self.origin.year - 2 * years)
        disrupted = recent.group_by("period").len().filter(pl.col("len") * 2 > len(self.markets))
        years_of_interest = [self.baseline_year, disrupted.select(pl.min("period").dt.year() - 1).item()]
        return min(
            [
                default_start,
                *(
                    date(start_year, 1, 1)
                    for start_year in years_of_interest
                    if start_year and start_year >= self.origin.year - 2 * years
                ),
            ]
        )
