from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.demo.simulation import RELEVANT_QUERIES
from tourcast_dagster.demo.world import build_demo_panel
from tourcast_dagster.domain.panel import Panel, SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers.market_drivers import build_market_drivers
from tourcast_dagster.features.drivers.search import compute_query_weights
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.models.interface import Role

DAY, WEEK, MONTH, QUARTER = Frequency


def build_known_drivers(panel, market, **settings):
    drivers = build_market_drivers(panel, Dataset(**settings), dict.fromkeys(panel.demand, 6))[market].known
    return {driver.name: driver for driver in drivers}


def get_queries(panel, market):
    return {
        name: driver.series for name, driver in build_known_drivers(panel, market).items() if driver.role is Role.QUERY
    }


@pytest.mark.parametrize("screening", ["correlation", "bma", "lasso"])
@pytest.mark.parametrize("as_of", [date(2020, 9, 1), date(2026, 12, 10)])
def test_screening_finds_the_relevant_queries(screening, as_of):
    panel = build_demo_panel(as_of)
    weights = compute_query_weights(panel.demand["Simland"], get_queries(panel, "Simland"), screening)
    assert sum(weights.get(query, 0) for query in RELEVANT_QUERIES) > 0.9


def test_common_seasonality_and_trend_do_not_select_a_query():
    rng, time = np.random.default_rng(3), np.arange(120)
    common, signal = 0.5 * np.sin(time * np.pi / 6) + 0.01 * time, rng.normal(0, 0.05, 120)

    def build_monthly_series(logs):
        return Series(MONTH, date(2010, 1, 1), np.exp(logs + rng.normal(0, 0.02, 120)))

    queries = {f"alike {n}": build_monthly_series(common) for n in range(20)} | {
        "leads by two": build_monthly_series(np.roll(signal, -2))
    }
    assert compute_query_weights(build_monthly_series(common + signal), queries, "correlation") == {"leads by two": 1}


def test_weights_ignore_duplicate_queries_and_the_unit_of_demand():
    panel = build_demo_panel()
    demand, queries = panel.demand["Simland"], get_queries(panel, "Simland")
    thousands = replace(demand, values=demand.values / 1000)
    with_copy = compute_query_weights(thousands, queries | {"copy": queries[RELEVANT_QUERIES[0]]}, "correlation")
    assert with_copy == pytest.approx(compute_query_weights(demand, queries, "correlation"))


def test_each_week_of_the_month_is_known_as_soon_as_it_is_over():
    days = MONTH.list_periods(date(2020, 1, 1), 1)[0] + np.arange((date(2024, 1, 17) - date(2020, 1, 1)).days)
    months = days.astype("datetime64[M]")
    level = np.random.default_rng(0).uniform(40, 60, 49)
    week = np.minimum((days - months).astype(int) // 7, 3)
    searches = Series(DAY, date(2020, 1, 1), level[(months - months[0]).astype(int)] * (1 + week))
    demand = {"Japan": Series(MONTH, date(2020, 1, 1), level[:47])}
    drivers = build_known_drivers(
        Panel(date.max, MONTH, demand, {SeriesKey("trends", "JPN", "hawaii", DAY): (searches,)}), "Japan"
    )
    weeks = [drivers[f"search_week_{number}"].series for number in (1, 2, 3, 4)]
    assert [series.last.month for series in weeks] == [1, 1, 12, 12]
    assert [series.values[5] / weeks[0].values[5] for series in weeks] == pytest.approx([1, 2, 3, 4], rel=0.05)
    assert drivers["search_index"].series.last == date(2023, 12, 1)


def test_a_users_daily_series_become_queries_by_one_setting():
    rng = np.random.default_rng(5)
    visitors = np.exp(rng.normal(5, 0.3, 200))
    columns = {"park": np.roll(visitors, -1), "weather": rng.uniform(1, 9, 200), "unused": np.zeros(200)}
    drivers = {SeriesKey("drivers", "", n, DAY): (Series(DAY, date(2024, 1, 1), v),) for n, v in columns.items()}
    panel = Panel(date.max, DAY, {"Park": Series(DAY, date(2024, 1, 1), visitors)}, drivers)
    assert [(n, d.role) for n, d in build_known_drivers(panel, "Park").items()] == [
        ("park", "user"),
        ("weather", "user"),
    ]
    as_queries = build_known_drivers(panel, "Park", queries=True)
    assert list(as_queries) == ["search_index", "park", "weather"]
    assert np.corrcoef(as_queries["search_index"].series.values, columns["park"])[0, 1] > 0.999


def test_stitching_and_screening_use_nothing_that_was_published_later():
    world, as_of = build_demo_panel(), date(2019, 6, 15)

    def build_futures(changed_from):
        def build_history(series, *spans):
            values, first = series.values.copy(), series.get_index(changed_from)
            values[first:] *= np.random.default_rng(0).uniform(0.1, 9, len(values))[first:]
            return (Vintage(world.as_of, tuple(replace(series, values=values).slice_periods(*span) for span in spans)),)

        windows = {
            SeriesKey("trends", "", key.variable, WEEK): build_history(series, (0, 260), (200, 460), (350, None))
            for key, (series,) in world.drivers.items()
            if key.market == "Simland" and key.frequency is WEEK
        }
        dataset = Dataset(drivers=("trends",))
        archive = Archive.from_markets(
            dataset, {"Simland": build_history(world.demand["Simland"], (0, None))}, drivers=windows
        )
        result = build_market_drivers(build_panel(archive, as_of), dataset, {"Simland": 12})["Simland"]
        return {driver.name: driver.series.values.tolist() for driver in result.future.drivers}

    assert build_futures(changed_from=as_of) == build_futures(changed_from=date.max)
    assert (
        build_futures(changed_from=date(2019, 5, 1))["search_index"]
        != build_futures(changed_from=date.max)["search_index"]
    )
