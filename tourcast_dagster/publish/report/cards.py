"""Each charted market's section of the report: its fan chart, earlier forecasts, drivers and scenarios."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.charts import Chart, build_accuracy_chart, build_fan_chart, build_sparkline
from tourcast_dagster.publish.report.exhibits import Column, Exhibit, build_exhibit
from tourcast_dagster.publish.report.numbers import format_percent
from tourcast_dagster.publish.report.outlooks import build_scenario_exhibit, build_span_exhibit, select_future_quarters
from tourcast_dagster.publish.report.scores import describe_accuracy, select_overall_accuracy
from tourcast_dagster.publish.report.views import BANDS, DatasetView, Row
from tourcast_dagster.publish.report.wording import format_period, join_names

_MAX_DRIVERS = 5
_MAX_EARLIER_FORECASTS = 4
_MAX_PERIODS = 92
_MAX_SPARKLINE_POINTS = 150
_SEARCH_COMPONENT_ROLES = ("query", "search_week")
# One driver at two frequencies has one name, and is shown once.
_ROLE_NAMES = {
    "gdp": "GDP",
    "gdp_monthly": "GDP",
    "own_price": "Price",
    "substitute_price": "Rivals' price",
    "relative_price": "Relative price",
    "world_income": "World income",
    "emv": "Epidemic index",
    "sentiment": "Sentiment",
    "search_index": "Search index",
}


@dataclass(frozen=True)
class DriverSummary:
    name: str
    path: Chart
    known_to: str
    # The row of `driver_effects` that the published forecast uses.
    effect: Row | None


@dataclass(frozen=True)
class Card:
    market: str
    notes: list[str]
    fan: Chart
    years: list[Exhibit]
    quarters: list[Exhibit]
    scenarios: list[Exhibit]
    accuracy_chart: Chart | None
    accuracy_notes: list[str]
    drivers: list[DriverSummary]
    omitted_driver_count: int
    periods: list[Exhibit]


def build_cards(view: DatasetView, markets: Sequence[str]) -> list[Card]:
    weights = view.select_markets("model_fits", markets).select("market", "model", "weight")
    effects = view.select_markets("driver_effects", markets).filter(model=view["forecasts"]["model"][0])
    labels = [span["span_label"] for span in view.spans]
    spans = pl.col("span_label").is_in(labels) & ~pl.col("is_group")
    frames = {
        "market": view.select_markets("markets", markets),
        "outlook": view.select_markets("outlook", markets).filter(spans).sort("first_day"),
        "quarters": select_future_quarters(
            view, view.select_markets("outlook", markets).filter(~pl.col("span_label").is_in(labels), is_group=False)
        ),
        "scenarios": view.select_markets("scenario_outlook", markets).filter(spans),
        "backtest": view.select_markets("backtests", markets).filter(model=DEFAULT_MODEL, mode="ex_ante"),
        "published": view.select_markets("forecast_history", markets).filter("is_final"),
        "accuracy": select_overall_accuracy(view.select_markets("accuracy", markets)),
        "paths": view.select_markets("driver_paths", markets).drop_nulls("value"),
        "weights": weights.filter(pl.col("weight") > 0).sort("weight", "model", descending=[True, False]),
        "effects": effects.drop_nulls("description").sort(-pl.col("effect_percent").abs(), "driver"),
    }
    partitions: defaultdict[str, dict[str, pl.DataFrame]] = defaultdict(
        lambda: {n: f.clear() for n, f in frames.items()}
    )
    for name, frame in frames.items():
        for (market,), rows in frame.partition_by("market", as_dict=True).items():
            partitions[market][name] = rows
    timelines = view.split_timelines(markets, view.chart_start)
    return [_build_card(view, market, timeline, partitions[market]) for market, timeline in timelines.items()]


def _build_card(view: DatasetView, market: str, timeline: pl.DataFrame, rows: dict[str, pl.DataFrame]) -> Card:
    drivers = _rank_drivers(rows["paths"], rows["effects"])
    return Card(
        market=market,
        notes=_list_notes(view, rows["market"].row(0, named=True), rows["weights"]),
        fan=build_fan_chart(timeline, view.notation, from_zero=not view.is_averaged),
        years=build_span_exhibit(view, "", rows["outlook"].to_dicts()),
        quarters=build_span_exhibit(view, "", rows["quarters"].head(4).to_dicts()),
        scenarios=build_scenario_exhibit(view, rows["scenarios"].to_dicts()),
        accuracy_chart=_build_earlier_chart(
            view, timeline, {style: rows[style] for style in ("backtest", "published")}
        ),
        accuracy_notes=describe_accuracy(rows["accuracy"], view.frequency),
        drivers=[_summarize_driver(*driver, view.chart_start) for driver in drivers[:_MAX_DRIVERS]],
        omitted_driver_count=len(drivers[_MAX_DRIVERS:]),
        periods=build_period_exhibit(view, timeline),
    )


def build_period_exhibit(view: DatasetView, timeline: pl.DataFrame) -> list[Exhibit]:
    future = timeline.filter("is_forecast")
    cells = [
        [view.format_period(period), value, bands[:2], bands[2:]]
        for period, value, *rest in future.select("period", "value", *BANDS).head(_MAX_PERIODS).iter_rows()
        for bands in [tuple(rest)]
    ]
    columns = [
        Column("", "text"),
        Column("Forecast", "number"),
        Column("80% range", "range"),
        Column("95% range", "range", True),
    ]
    note = f"The first {_MAX_PERIODS} of {len(future):,}." if len(future) > _MAX_PERIODS else ""
    return build_exhibit("", columns, cells, note)


def _list_notes(view: DatasetView, market_row: Row, weights: pl.DataFrame) -> list[str]:
    notes = [f"Actuals to {view.format_period(market_row['origin'])}."]
    notes += ["Still disrupted."] if market_row["is_disrupted"] else []
    notes += [f"Break: {market_row['note']}."] if market_row["note"] else []
    shares = [f"{model} {format_percent(weight)}" for _, model, weight in weights.iter_rows()]
    return [*notes, f"Models: {join_names(shares)}."] if shares else notes


def _build_earlier_chart(view: DatasetView, timeline: pl.DataFrame, earlier: dict[str, pl.DataFrame]) -> Chart | None:
    """Chart a few earlier forecasts, evenly spaced over their as-of dates, for the periods that have actuals."""
    actuals = timeline.filter(~pl.col("is_forecast"))
    if not len(actuals):
        return None
    first, last = actuals["period"][0], actuals["period"][-1]
    selected = {}
    for style, rows in earlier.items():
        known = rows.filter(pl.col("period").is_between(first, last)).sort("as_of", "period")
        dates = known["as_of"].unique().sort()
        step = max(-(-len(dates) // _MAX_EARLIER_FORECASTS), 1)
        selected[style] = [known.filter(as_of=as_of) for as_of in dates[::step]]
    if not (starts := [forecast["period"][0] for forecasts in selected.values() for forecast in forecasts]):
        return None
    chart_start = view.frequency.shift_period(min(starts), -max(view.frequency.season // 2, 4))
    return build_accuracy_chart(actuals.filter(pl.col("period") >= chart_start), selected, view.notation)


def _rank_drivers(paths: pl.DataFrame, effects: pl.DataFrame) -> list[tuple[str, pl.DataFrame, Row | None]]:
    """Return each driver's name, path and effect, the largest effect first, with the search index's components last."""
    best = {row["driver"]: row for row in effects.unique("driver", keep="first", maintain_order=True).to_dicts()}
    indices = {driver: index for index, driver in enumerate(best)}
    partitions = paths.partition_by("driver", "role", as_dict=True)
    by_name: dict[str, tuple[str, pl.DataFrame, Row | None]] = {}
    for driver, role in sorted(
        partitions, key=lambda key: (key[1] in _SEARCH_COMPONENT_ROLES, indices.get(key[0], len(indices)), key[0])
    ):
        name = _ROLE_NAMES.get(role, driver)
        by_name.setdefault(name, (name, partitions[driver, role], best.get(driver)))
    return list(by_name.values())


def _summarize_driver(name: str, path: pl.DataFrame, effect: Row | None, first: date) -> DriverSummary:
    path = path.sort("period")
    recent = path.tail(max(int((path["period"] >= first).sum()), 2))
    known = path.filter(~pl.col("is_assumed"))["period"]
    known_to = (
        format_period(known[-1], Frequency(path["frequency"][0])).removeprefix("the week of ") if len(known) else ""
    )
    return DriverSummary(
        name, build_sparkline(recent.gather_every(len(recent) // _MAX_SPARKLINE_POINTS + 1)), known_to, effect
    )
