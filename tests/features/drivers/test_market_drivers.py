from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.spans import Change
from tourcast_dagster.demo.world import build_demo_dataset, build_demo_panel
from tourcast_dagster.domain.panel import Panel, SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers.assembly import assemble_drivers
from tourcast_dagster.features.drivers.market_drivers import (
    build_ex_post_futures,
    build_market_drivers,
    describe_unused_drivers,
)
from tourcast_dagster.features.drivers.scenarios import apply_change
from tourcast_dagster.models.interface import Role

DAY, WEEK, MONTH, QUARTER = Frequency
START = date(2015, 1, 1)
PUBLISHERS = ("drivers", "oecd", "imf", "worldbank", "emv", "trends")
INBOUND = Dataset(country="United States", competitors=("Canada",), drivers=PUBLISHERS)


def simulate_random_walk(seed, count=62, frequency=MONTH, start=START):
    return Series(frequency, start, 100 * np.exp(np.random.default_rng(seed).normal(0, 0.004, count).cumsum()))


CPI = {code: simulate_random_walk(seed) for seed, code in enumerate(["USA", "MEX", "CAN", "JPN", "DEU"])}
RATE = {code: simulate_random_walk(10 + seed, 63) for seed, code in enumerate(["MEX", "CAN", "JPN", "DEU"])}
ECONOMY = {
    **{("imf", code, "cpi"): series for code, series in CPI.items()},
    **{("imf", code, "exchange_rate"): series for code, series in RATE.items()},
    **{
        ("oecd", code, "gdp"): simulate_random_walk(20 + seed, 19, QUARTER)
        for seed, code in enumerate(["USA", "MEX", "WLD"])
    },
}


def build_test_panel(drivers, markets=("Canada", "Mexico")):
    """Demand runs from 2015 to 2019."""
    keyed = {SeriesKey(*key, series.frequency): (series,) for key, series in drivers.items()}
    return Panel(date.max, MONTH, {name: simulate_random_walk(99, 60) for name in markets}, keyed)


def get_horizons(panel):
    return dict.fromkeys(panel.demand, 12)


def index_by_name(drivers):
    return {driver.name: driver.series for driver in drivers}


def build_drivers(drivers, dataset=INBOUND, market="Mexico"):
    panel = build_test_panel(drivers, [market])
    result = build_market_drivers(panel, dataset, get_horizons(panel))[market]
    return index_by_name(result.known), index_by_name(result.future.drivers)


def compute_dollar_prices(code):
    return CPI[code].values / (RATE[code].values[:62] if code != "USA" else 1)


def test_own_and_substitute_price_follow_the_papers_equations():
    known, _ = build_drivers(ECONOMY)
    assert known["own_price"].values == pytest.approx(compute_dollar_prices("USA") / compute_dollar_prices("MEX"))
    assert known["substitute_price"].values == pytest.approx(
        compute_dollar_prices("CAN") / compute_dollar_prices("MEX")
    )


def test_a_market_is_no_substitute_for_itself():
    assert {"own_price", "substitute_price"} & build_drivers(ECONOMY, market="Canada")[0].keys() == {"own_price"}


def test_a_market_takes_the_country_that_its_settings_give():
    dataset = Dataset(country="US", market={"By land": {"country": "Mexico"}}, drivers=PUBLISHERS)
    assert build_drivers(ECONOMY, dataset, "By land")[0]["own_price"].values == pytest.approx(
        compute_dollar_prices("USA") / compute_dollar_prices("MEX")
    )


def test_destinations_take_income_from_the_origin():
    known, _ = build_drivers(ECONOMY, INBOUND.model_copy(update={"markets_are": "destinations"}))
    assert known["gdp"].values == pytest.approx(ECONOMY["oecd", "USA", "gdp"].values)
    assert known["own_price"].values == pytest.approx(compute_dollar_prices("MEX") / compute_dollar_prices("USA"))
    assert known["substitute_price"].values == pytest.approx(
        compute_dollar_prices("CAN") / compute_dollar_prices("USA")
    )


def test_the_rest_of_the_world_leaves_out_the_destination():
    world, own = simulate_random_walk(1), replace(simulate_random_walk(2), values=simulate_random_walk(2).values / 10)
    production = {("worldbank", "WLD", "production"): world, ("worldbank", "DEU", "production"): own}
    known, _ = build_drivers(ECONOMY | production, Dataset(markets_are="destinations", drivers=PUBLISHERS), "Germany")
    weights = {"USA": 14.9, "JPN": 5.6, "CAN": 1.6, "MEX": 1.1}
    others = np.exp(
        np.average(np.log([compute_dollar_prices(code) for code in weights]), axis=0, weights=list(weights.values()))
    )
    assert known["world_income"].values == pytest.approx(world.values - own.values)
    assert known["relative_price"].values == pytest.approx(compute_dollar_prices("DEU") / others)
    assert "own_price" not in known


def test_a_countrys_index_is_not_subtracted_from_the_worlds():
    known, _ = build_drivers(
        {("imf", "WLD", "production"): simulate_random_walk(1), ("imf", "USA", "production"): simulate_random_walk(2)}
    )
    assert known["world_income"].values == pytest.approx(simulate_random_walk(1).values)


def test_sources_are_linked_in_the_datasets_order_then_by_suffix():
    cpi = CPI["MEX"]
    segments = {
        ("oecd", "MEX", "cpi"): cpi.slice_periods(20, 40),
        ("oecd", "MEX", "cpi:coicop1999"): replace(cpi, values=cpi.values * 3).slice_periods(0, 50),
        ("imf", "MEX", "cpi"): replace(cpi, values=np.append(simulate_random_walk(7).values[:49], cpi.values[49:] * 8)),
    }
    assert build_drivers(ECONOMY | segments)[0]["own_price"].values == pytest.approx(
        compute_dollar_prices("USA") / compute_dollar_prices("MEX")
    )


def test_a_rate_that_is_known_before_prices_is_used():
    jump = replace(RATE["MEX"], values=np.append(RATE["MEX"].values[:62], RATE["MEX"].values[61] * 1.3))
    known, future = build_drivers(ECONOMY | {("imf", "MEX", "exchange_rate"): jump})
    assert len(known["own_price"]) == 62
    assert future["own_price"].values[62] / known["own_price"].values[-1] == pytest.approx(1.3, rel=0.01)


def test_high_inflation_does_not_make_a_destination_cheap():
    high_inflation = Series(MONTH, START, 1.06 ** np.arange(62))
    rate = replace(high_inflation, values=high_inflation.values * simulate_random_walk(3).values)
    known, future = build_drivers(
        ECONOMY | {("imf", "MEX", "cpi"): high_inflation, ("imf", "MEX", "exchange_rate"): rate}
    )
    assert future["own_price"].values[-1] / known["own_price"].values[-1] == pytest.approx(1, abs=0.07)


def test_daily_emv_is_preferred_and_its_zeros_are_kept():
    days = Series(DAY, START, np.append(np.zeros(31), np.full(1800, 4.0)))
    panel = build_test_panel({("emv", "", "emv"): days})
    panel.drivers[SeriesKey("emv", "", "emv", MONTH)] = (simulate_random_walk(1),)
    (emv,) = build_market_drivers(panel, INBOUND, get_horizons(panel))["Mexico"].known
    assert emv.series.values == pytest.approx([0] + [4] * 59)


def test_a_users_future_values_are_used_and_the_rest_forecast():
    seats = simulate_random_walk(1, 66)
    known, future = build_drivers(
        {("drivers", "MEXICO", "seats"): seats, ("drivers", "", "seats"): simulate_random_walk(2)}
    )
    assert known["seats"].values.tolist() == future["seats"].values[:66].tolist() == seats.values.tolist()
    assert future["seats"].last == date(2020, 12, 1)


def test_a_users_gdp_path_replaces_the_forecast():
    official = simulate_random_walk(5, 24, QUARTER)
    assert build_drivers(ECONOMY | {("drivers", "Mexico", "GDP"): official})[1]["gdp"].values == pytest.approx(
        official.values
    )


@pytest.mark.parametrize(
    ("name", "series"),
    [("Exchange rate", simulate_random_walk(1)), ("gdp", Series(QUARTER, START, np.sin(np.arange(20.0))))],
    ids=["a rate without prices", "growth rates"],
)
def test_an_unused_user_input_becomes_a_driver(name, series):
    panel = build_test_panel({("drivers", "", name): series})
    drivers = build_market_drivers(panel, Dataset(), get_horizons(panel))["Mexico"].known
    assert [(driver.name, driver.role) for driver in drivers] == [(name, Role.USER)]


def test_a_users_own_price_replaces_the_computed_one():
    known, _ = build_drivers(ECONOMY | {("drivers", "Mexico", "Own price"): simulate_random_walk(8)})
    assert known["own_price"].values == pytest.approx(simulate_random_walk(8).values)


def test_names_stay_distinct():
    duplicates = {
        ("drivers", "", "query:gdp"): simulate_random_walk(1),
        ("drivers", "", "gdp_monthly"): simulate_random_walk(2),
    }
    assert {"gdp", "gdp (query)", "gdp_monthly", "gdp_monthly (user)"} <= build_drivers(ECONOMY | duplicates)[0].keys()


@pytest.mark.parametrize(
    "series",
    [
        simulate_random_walk(1, 40),
        simulate_random_walk(1, 8, start=date(2019, 5, 1)),
        simulate_random_walk(1, start=date(2020, 1, 1)),
        Series(MONTH, START, np.ones(70)),
    ],
    ids=["ended long ago", "too short", "only after demand", "constant"],
)
def test_an_uninformative_driver_is_excluded(series):
    assert build_drivers({("drivers", "", "seats"): series}) == ({}, {})


@given(
    st.sampled_from(list(Frequency)),
    st.sampled_from(list(Frequency)),
    st.sampled_from(["gdp", "emv", "sentiment", "production", "search:beach", "seats"]),
    st.integers(-200, 400),
    st.integers(1, 30),
)
def test_every_future_continues_what_is_known_to_the_end_of_the_horizon(frequency, own, name, days_past, horizon):
    demand = simulate_random_walk(0, round(3 * frequency.periods_per_year), frequency, date(2018, 1, 1))
    driver = simulate_random_walk(1, round((3 + days_past / 365) * own.periods_per_year), own, date(2018, 1, 1))
    driver.values[3] = np.nan
    panel = Panel(date.max, frequency, {"A": demand}, {SeriesKey("drivers", "", name, own): (driver,)})
    result = build_market_drivers(panel, Dataset(), {"A": horizon})["A"]
    later = replace(panel, drivers={key: (simulate_random_walk(1, 2000, own, driver.start),) for key in panel.drivers})
    assert result.known
    for future in (result.future, build_ex_post_futures(panel, later, Dataset(), {"A": horizon})["A"]):
        for known, extended in zip(result.known, future.drivers, strict=True):
            assert (known.name, known.series.start) == (extended.name, extended.series.start)
            assert known.series.frequency is (QUARTER if known.role is Role.GDP else frequency)
            assert extended.series.values[: len(known.series)].tolist() == known.series.values.tolist()
            assert extended.series.get_index(frequency.shift_period(demand.last, horizon)) < len(extended.series)
            assert np.isfinite(extended.series.values).all()


def test_a_market_does_not_depend_on_the_order_of_drivers_or_on_other_horizons():
    panel, dataset = build_demo_panel(), build_demo_dataset()
    reordered = replace(panel, drivers=dict(reversed(panel.drivers.items())))
    first = build_market_drivers(panel, dataset, get_horizons(panel))["Simland"].future
    second = build_market_drivers(reordered, dataset, get_horizons(panel) | {"Fictoria": 90})["Simland"].future
    assert [(d.name, d.series.values.tolist()) for d in first.drivers] == [
        (d.name, d.series.values.tolist()) for d in second.drivers
    ]


def test_ex_post_has_the_real_values_on_the_old_base_and_the_old_history():
    panel, later, dataset = (
        build_demo_panel(date(2020, 2, 10)),
        build_demo_panel(date(2023, 1, 1)),
        build_demo_dataset(),
    )
    rebased = {key: (replace(series, values=series.values * 3),) for key, (series,) in later.drivers.items()}
    horizons = get_horizons(panel)
    known = build_market_drivers(panel, dataset, horizons)["Simland"].known
    future = build_ex_post_futures(panel, replace(later, drivers=rebased), dataset, horizons)["Simland"]
    actual = index_by_name(build_market_drivers(later, dataset, horizons)["Simland"].known)
    assert future.ex_post
    for before, after in zip(known, future.drivers, strict=True):
        assert after.series.values[: len(before.series)].tolist() == before.series.values.tolist()
        if not after.name.startswith("search"):
            assert after.series.values[-4:] == pytest.approx(actual[after.name].values[: len(after.series)][-4:])
    assert (
        index_by_name(future.drivers)["search_index"].values[-6] < index_by_name(known)["search_index"].values[-6] / 2
    )


def compute_scenario_ratios(drivers=ECONOMY, dataset=INBOUND, markets=("Mexico", "Canada"), **change):
    """Return each changed driver's ratio to its ex-ante future."""
    panel = build_test_panel(drivers)
    features, demand_end = assemble_drivers(panel, dataset, get_horizons(panel)), MONTH.shift_period(panel.latest, 1)
    change = Change(**{"first": START} | change)
    return {
        (market, after.name): ratio
        for market in markets
        for before, after in zip(features[market], apply_change(features[market], change, demand_end), strict=True)
        if ((ratio := after.path.series.values / before.path.series.values) != 1).any()
    }


def test_a_weaker_currency_raises_the_markets_prices_once_the_rate_is_unknown():
    result = compute_scenario_ratios(change="exchange_rate", percent=10, markets=["Mexico"])
    assert list(result) == [("Mexico", "own_price"), ("Mexico", "substitute_price")]
    for ratio in result.values():
        assert ratio == pytest.approx([1] * 63 + [1.1] * 9)


def test_a_weaker_currency_makes_a_destination_cheaper():
    dataset = Dataset(markets_are="destinations", drivers=PUBLISHERS)
    result = compute_scenario_ratios(dataset=dataset, change="exchange_rate", percent=25, markets=["Mexico"])
    assert {key: ratio[-1] for key, ratio in result.items()} == {("Mexico", "relative_price"): pytest.approx(0.8)}


def test_gdp_changes_at_both_frequencies_and_only_within_the_span():
    result = compute_scenario_ratios(change="GDP", percent=-6, first=date(2020, 6, 1), last=date(2020, 9, 30))
    assert result.keys() == {("Mexico", "gdp"), ("Mexico", "gdp_monthly")}
    assert result["Mexico", "gdp"][-4:] == pytest.approx([1, 1 - 0.06 * 30 / 91, 0.94, 1])
    assert result["Mexico", "gdp_monthly"][-12:] == pytest.approx([1] * 5 + [0.94] * 4 + [1] * 3)


def test_planned_seats_can_be_cut_but_flown_ones_cannot():
    result = compute_scenario_ratios(
        {("drivers", "Mexico", "Seats"): simulate_random_walk(1, 72)}, change="seats", percent=-20
    )
    assert result["Mexico", "Seats"] == pytest.approx([1] * 60 + [0.8] * 12)


@pytest.mark.parametrize("span", [{"last": date(2019, 1, 1)}, {"first": date(2030, 1, 1)}])
def test_a_change_outside_the_forecast_moves_no_driver(span):
    assert compute_scenario_ratios(change="cpi", percent=5, **span) == {}


def test_an_unused_driver_is_reported_with_the_reason():
    panel = build_test_panel(
        {
            ("drivers", "", "seats"): simulate_random_walk(1),
            ("drivers", "", "fares"): simulate_random_walk(2, 30),
            ("drivers", "Mexico", "rooms"): simulate_random_walk(3, 18, start=date(2019, 7, 1)),
            ("drivers", "Canada", "visa"): Series(MONTH, START, np.repeat([0.0, 1.0], [60, 12])),
        }
    )
    assert sorted(describe_unused_drivers(build_market_drivers(panel, Dataset(), get_horizons(panel)))) == [
        "The driver 'fares' is not used for 2 markets: it is too short, or ended over a year before demand.",
        "The driver 'rooms' is not used for Mexico: it overlaps demand by fewer than 12 months.",
        "The driver 'visa' is not used for Canada: it is constant where it overlaps demand.",
    ]
