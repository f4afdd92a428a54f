from datetime import date

import numpy as np
import polars as pl
import pytest

from tourcast_dagster.demo.simulation import MARKETS
from tourcast_dagster.demo.world import build_demo_dataset, build_demo_files, build_demo_panel
from tourcast_dagster.domain.files import File
from tourcast_dagster.features.drivers.market_drivers import build_market_drivers
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.registry import load_source


@pytest.mark.parametrize("market", MARKETS)
def test_least_squares_on_the_drivers_recovers_the_elasticities(market):
    panel, truth = build_demo_panel(disrupted=False), MARKETS[market]
    drivers = build_market_drivers(panel, build_demo_dataset(), dict.fromkeys(MARKETS, 1))[market].known
    series, month_count = {driver.name: driver.series for driver in drivers}, 13 * 12
    names = ("gdp_monthly", "own_price", "substitute_price", "search_index")
    lagged = [np.log(series[name].get_window(date(2012, 12, 1), month_count)) for name in names]
    design = np.column_stack([*lagged, np.tile(np.eye(12), (13, 1))])
    estimates = np.linalg.lstsq(design, np.log(panel.demand[market].values[:month_count]))[0]
    expected = [truth.income_elasticity, truth.own_price_elasticity, truth.substitute_price_elasticity]
    assert estimates[:3] == pytest.approx(expected, abs=0.12)


def test_demand_collapses_and_recovers():
    for market, series in build_demo_panel().demand.items():
        ratio = series.values / build_demo_panel(disrupted=False).demand[market].values
        assert ratio[series.get_index(date(2020, 6, 1))] < 0.05
        assert ratio[-12:] == pytest.approx(1, abs=0.01)


def test_the_second_delivery_adds_a_month_and_revises_a_few():
    first, second = (pl.read_csv(file.content) for file in build_demo_files() if "arrivals" in file.name)
    joined = second.join(first, on=["market", "month"], how="left")
    assert joined.filter(pl.col.arrivals_right.is_null())["month"].sort().to_list() == ["2026-09"] + ["2026-10"] * 4
    assert joined.filter(pl.col.arrivals != pl.col.arrivals_right)["market"].to_list() == ["Fictoria", "Simland"]


def test_parsed_files_equal_simulated_panel():
    series_by_source = {"demand": {}, "drivers": {}}
    for file in build_demo_files():
        source = load_source(file.source)
        rows = source.parse(File(file.name, file.content), source.options(**file.options)).rows
        assert len(rows) == file.content.count(b"\n") - 1
        if file.source in series_by_source and not file.options:
            series_by_source[file.source] |= build_snapshot_histories(file.source, rows, file.known_on)
    truth = build_demo_panel()
    parsed_panel = build_panel(
        build_archive("demo", build_demo_dataset(), series_by_source["demand"], series_by_source["drivers"]),
        truth.as_of,
    )
    assert (parsed_panel.demand.keys(), parsed_panel.drivers.keys()) == (truth.demand.keys(), truth.drivers.keys())
    pairs = [(parsed_panel.demand[name], truth.demand[name]) for name in truth.demand]
    for actual, expected in pairs + [(parsed_panel.drivers[key][0], truth.drivers[key][0]) for key in truth.drivers]:
        assert actual.start == expected.start
        assert actual.values == pytest.approx(expected.values)
