"""The simulated world as dated input files, in which each series has its own publication lag."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.demo.simulation import (
    CLOSURE,
    COMPETITOR,
    DESTINATION,
    MARKETS,
    SEED,
    simulate_stays,
    simulate_world,
)
from tourcast_dagster.domain.panel import Event, Panel, SeriesKey
from tourcast_dagster.domain.series import Frequency, Series

FIRST_DELIVERY, LAST_DELIVERY = date(2026, 11, 10), date(2026, 12, 10)

# Days from the end of a period to its publication.
_DEMAND_LAG, _LATE_MARKET_LAG = 35, {"Pretendia": 65}
_DRIVER_LAGS = {"gdp": 75, "production": 70, "cpi": 35, "exchange_rate": 3, "emv": 3, "sentiment": 8, "search": 1}
# A market's two newest months are provisional, and too low by this fraction.
_UNDERCOUNT = {"Fictoria": 0.02, "Simland": 0.01}
_CLOSURE_EVENT = Event(*CLOSURE, kind="temporary", known_on=CLOSURE[1])


@dataclass(frozen=True)
class DemoFile:
    source: str
    name: str
    content: bytes
    known_on: date
    options: dict[str, Any] = field(default_factory=dict)


def build_demo_dataset() -> Dataset:
    """Return the dataset settings of the simulated world."""
    markets = {name: {"country": parameters.country} for name, parameters in MARKETS.items()}
    return Dataset.model_validate({"country": DESTINATION, "competitors": [COMPETITOR], "market": markets})


def build_demo_panel(as_of: date = LAST_DELIVERY, seed: int = SEED, disrupted: bool = True) -> Panel:
    """Return the data published by `as_of`, from 2014 to 2029. `disrupted=False` omits all disruptions."""
    world = simulate_world(seed, disrupted)
    demand = {}
    for market, series in world.demand.items():
        published = _select_published(series, as_of, _LATE_MARKET_LAG.get(market, _DEMAND_LAG))
        values = published.values.copy()
        values[-2:] = (values[-2:] * (1 - _UNDERCOUNT.get(market, 0.0))).round()
        demand[market] = replace(published, values=values)
    drivers: dict[SeriesKey, tuple[Series, ...]] = {
        SeriesKey("drivers", market, name, series.frequency): (published,)
        for (market, name), series in sorted(world.drivers.items())
        if len(published := _select_published(series, as_of, _DRIVER_LAGS[name.partition(":")[0]]))
    }
    events = (_CLOSURE_EVENT,) if disrupted and _CLOSURE_EVENT.known_on <= as_of else ()
    return Panel(as_of, Frequency.MONTH, demand, drivers, events)


def build_demo_files() -> list[DemoFile]:
    """Return every input file of the demo, oldest first."""
    latest = build_demo_panel()
    market, first, last = CLOSURE
    events = [("market", "from", "to", "kind", "known_on"), (market, first, last, "temporary", first)]
    adjustments = [
        ("market", "from", "to", "percent", "value", "reason"),
        ("Inventia", date(2027, 4, 1), date(2027, 10, 31), 8, "", "A new direct flight in summer (simulated)"),
    ]
    return [
        DemoFile("events", "simulated_events.csv", _encode_csv(events), FIRST_DELIVERY),
        DemoFile("targets", "simulated_targets.csv", _encode_csv(_build_target_rows(latest.demand)), FIRST_DELIVERY),
        _build_demand_file(build_demo_panel(FIRST_DELIVERY)),
        *_build_stay_files(FIRST_DELIVERY),
        _build_demand_file(latest),
        *_build_stay_files(LAST_DELIVERY),
        _build_driver_file("simulated_gdp.csv", latest, Frequency.QUARTER),
        _build_driver_file("simulated_indicators.csv", latest, Frequency.MONTH),
        _build_driver_file("simulated_searches.csv", latest, Frequency.WEEK),
        DemoFile("adjustments", "simulated_adjustments.csv", _encode_csv(adjustments), LAST_DELIVERY),
    ]


def _select_published(series: Series, as_of: date, lag_days: int) -> Series:
    return series.slice_periods(0, series.get_index(as_of - timedelta(days=lag_days)))


def _build_target_rows(demand: Mapping[str, Series]) -> list[tuple]:
    """Return targets that grow by 4% a year from 2025, rounded to thousands."""
    return [("market", "year", "target")] + [
        (market, year, int(round(series.get_window(date(2025, 1, 1), 12).sum() * 1.04 ** (year - 2025), -3)))
        for market, series in demand.items()
        for year in (2026, 2027)
    ]


def _build_demand_file(panel: Panel) -> DemoFile:
    rows = [(market, *point) for market, series in panel.demand.items() for point in _format_points(series)]
    name = f"simulated_arrivals_{Frequency.MONTH.format_period(panel.latest)}.csv"
    return DemoFile("demand", name, _encode_csv([("market", "month", "arrivals"), *rows]), panel.as_of)


def _build_stay_files(as_of: date) -> list[DemoFile]:
    """No market has a name that the arrivals have, so that an export of `timeline` without `dataset` is readable."""
    headers, files = {"nights": ("island", "lodging"), "spend": ("category",)}, []
    for (dataset, header), by_labels in zip(headers.items(), simulate_stays(), strict=True):
        published = {labels: _select_published(series, as_of, _DEMAND_LAG) for labels, series in by_labels.items()}
        rows = [(*labels, *point) for labels, series in published.items() for point in _format_points(series)]
        content = _encode_csv([(*header, "month", dataset), *rows])
        files.append(
            DemoFile("demand", f"simulated_{dataset}_{rows[-1][-2]}.csv", content, as_of, {"dataset": dataset})
        )
    return files


def _build_driver_file(name: str, panel: Panel, frequency: Frequency) -> DemoFile:
    rows = [
        (key.market, key.variable, *point)
        for key, (series,) in panel.drivers.items()
        if key.frequency is frequency
        for point in _format_points(series)
    ]
    return DemoFile("drivers", name, _encode_csv([("market", "driver", "period", "value"), *rows]), panel.as_of)


def _format_points(series: Series) -> list[tuple[str, str]]:
    pairs = zip(series.periods.tolist(), series.values.tolist(), strict=True)
    return [(series.frequency.format_period(period), f"{value:.10g}") for period, value in pairs]


def _encode_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
