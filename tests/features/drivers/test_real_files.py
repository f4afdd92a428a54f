from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.publishers import read_rows
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.countries import WORLD_BASKET
from tourcast_dagster.features.drivers.market_drivers import build_market_drivers
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.panel import build_panel

TODAY = date(2026, 8, 1)
SOURCES = ("worldbank", "emv")
US_MARKETS = ("Mexico", "Canada", "United Kingdom", "Japan", "South Korea", "Brazil")
EUROPE = ["Austria", "Croatia", "Czechia", "France", "Germany", "Greece", "Italy", "Netherlands", "Portugal", "Spain"]


@pytest.fixture(scope="module")
def drivers(data):
    histories = build_snapshot_histories(
        "emv", read_rows("emv", data / "us/fred_INFECTDISEMVTRACKD_2026-06.csv"), TODAY
    )
    for path in sorted((data / "macro/gem/2025-09").glob("*.xlsx")):
        histories |= build_snapshot_histories("worldbank", read_rows("worldbank", path), TODAY)
    return histories


def build_features(path, drivers, **settings):
    dataset = Dataset(drivers=SOURCES, **settings)
    demand = build_snapshot_histories(dataset.source, read_rows(dataset.source, path), TODAY)
    panel = build_panel(build_archive("real", dataset, demand, drivers), TODAY)
    result = build_market_drivers(panel, dataset, dict.fromkeys(panel.demand, 18))
    return {
        market: {driver.name: driver.series for driver in result.future.drivers} for market, result in result.items()
    }


def test_us_inbound_has_the_papers_drivers(data, drivers):
    settings = {"source": "ntto_inbound", "markets": US_MARKETS, "country": "United States", "competitors": ("Canada",)}
    result = build_features(data / "us/ntto_i94_cor_monthly_2026-06.xlsx", drivers, **settings)
    for market in US_MARKETS:
        assert {"gdp", "gdp_monthly", "own_price", "emv"} <= result[market].keys()
        assert ("substitute_price" in result[market]) == (market != "Canada")
    # The workbooks' US prices, Mexican prices and peso rate for that month.
    assert result["Mexico"]["own_price"].get_window(date(2020, 1, 1), 1) == pytest.approx(
        119.0524 / (146.7182 / 18.81759)
    )


def test_europe_has_world_income_and_relative_prices(data, drivers):
    settings = {"source": "eurostat", "variable": "arrivals", "markets": EUROPE, "markets_are": "destinations"}
    result = build_features(data / "macro/eurostat/estat_tour_occ_arm_2026-05.tsv", drivers, **settings)
    for market in EUROPE:
        # The world produced 1.47 trillion dollars' worth that month.
        assert 0.9 < result[market]["world_income"].get_window(date(2020, 4, 1), 1)[0] / 1.47e12 < 1
        assert np.isfinite(result[market]["relative_price"].get_window(date(2010, 1, 1), 17 * 12)).all()
    # The euro fell from 1.39 to 1.08 dollars in the year to March 2015.
    before, *_, after = result["Spain"]["relative_price"].get_window(date(2014, 3, 1), 13)
    assert 0.8 < after / before < 0.9


def test_the_world_basket_is_weighted_by_the_world_banks_gdp_of_2010(data):
    rows = read_rows("worldbank", next((data / "macro/gem/2025-09").glob("GDP*US$*")))
    rows = rows.filter(pl.col("period").dt.year() == 2010, pl.col("market").is_in(list(WORLD_BASKET)))
    trillions = dict(rows.group_by("market").agg(pl.col("value").sum() / 1e6).rows())
    assert trillions == pytest.approx(WORLD_BASKET, abs=0.05)
