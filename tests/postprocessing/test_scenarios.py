from datetime import date
from functools import cache

import numpy as np
import pytest

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.section import validate_section
from tourcast_dagster.config.spans import Scenario
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.driver_features import build_driver_features
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.postprocessing.scenarios import ScenarioEngine

TODAY, MARCH = date(2020, 1, 15), date(2020, 3, 1)
# The size and the elasticity of each market.
MARKETS = {"East": (3000, 0.7), "North": (1000, 1.0), "West": (500, 0.7)}


def build_history(values):
    return (Vintage(TODAY, (Series(Frequency.MONTH, date(2020 - len(values) // 12, 1, 1), values),)),)


@cache
def build_engine(driver="seats", months=180, flat=(), markets_are="origins"):
    """Each market's demand follows one series, but the West lacks it as a driver. Those in `flat` never change."""
    rng = np.random.default_rng(0)
    values = np.exp(np.cumsum(rng.normal(0, 0.03, months)))
    markets = {
        name: build_history(size * values**elasticity * rng.lognormal(0, 0.003, months))
        for name, (size, elasticity) in MARKETS.items()
    }
    series = dict.fromkeys(flat, np.ones(months)) | {(name, driver): values for name in ("East", "North") if driver}
    drivers = {SeriesKey("drivers", *key, Frequency.MONTH): build_history(item) for key, item in series.items()}
    dataset = Dataset(horizon=12, markets_are=markets_are, country="Home", groups={"Coasts": ("East", "West")})
    engine = Engine(Archive.from_markets(dataset, markets, drivers=drivers), runner=Runner(workers=1))
    features = build_driver_features(build_panel(engine.archive, TODAY), dataset)
    [result] = engine.compute_forecasts([TODAY], ["tourcast"], live_drivers=features)
    return ScenarioEngine(result, dataset, result), reconcile_paths(result, "tourcast")


def run_scenario(world=(), values=None, **settings):
    """Return each market's ratio to the baseline, the scenario's result, and the baseline."""
    engine, base = build_engine(*world)
    defaults = {} if "changes" in settings else {"change": "seats", "percent": -20}
    scenario = Scenario.model_construct() if values else Scenario(**defaults | {"first": MARCH} | settings)
    result = engine.apply_scenario("Cuts", scenario, base, values)
    return {market: points / base.points[market] for market, points in result.paths.points.items()}, result, base


def get_elasticity(market):
    [effect] = build_engine()[0].result.driver_effects.markets[market]
    return effect.effect


def test_a_query_moves_the_forecast_through_the_search_index():
    ratios, *_ = run_scenario(("search:beach",), change="beach")
    assert all(0.7 < values[-1] < 0.95 for values in ratios.values())


def test_a_driver_moves_the_forecast_by_its_elasticity_from_the_first_day():
    ratios, *_ = run_scenario()
    for market in ("East", "North"):
        assert ratios[market] == pytest.approx([1, 1, *[0.8 ** MARKETS[market][1]] * 10], rel=0.01)


def test_a_market_without_the_driver_takes_the_weighted_response_of_the_others():
    ratios, result, base = run_scenario()
    weights = [base.points[market].mean() for market in ("East", "North")]
    log_ratios = [np.log(ratios[market][-1]) for market in ("East", "North")]
    assert ratios["West"][-1] == pytest.approx(np.exp(np.average(log_ratios, weights=weights)))
    assert result.panel_markets == {"West"}
    alone, *_ = run_scenario(markets=["West"])
    assert alone["West"] == pytest.approx(ratios["West"])
    assert (alone["East"] == 1).all()


def test_the_interval_includes_the_uncertainty_of_the_effect():
    """With two years of history the effect is uncertain. A change in demand of the same size is not."""
    world, options = ("seats", 24), {"markets": ["East"], "percent": -90}
    ratios, uncertain, _ = run_scenario(world, **options)
    _, certain, _ = run_scenario(world, **options | {"change": "demand", "percent": 100 * (ratios["East"][-1] - 1)})
    wide, narrow = (item.paths.compute_intervals("East")[:, -1] for item in (uncertain, certain))
    assert wide[2] < narrow[2] < narrow[3] < wide[3]
    spreads = [np.log(item.paths.sample_market("East")[:, -1]).std() for item in (uncertain, certain)]
    assert spreads[0] > spreads[1]
    assert uncertain.paths.compute_intervals("North") == pytest.approx(certain.paths.compute_intervals("North"))


def test_demand_moves_by_the_share_of_each_month_that_is_covered():
    ratios, *_ = run_scenario(change="Demand", last=date(2020, 4, 15), markets=["west"])
    assert ratios["West"] == pytest.approx([1, 1, 0.8, 0.9, *[1] * 8])
    assert (ratios["East"] == 1).all()


def test_several_changes_multiply_and_inherit_the_keys_of_the_scenario():
    changes = [
        {"change": "seats", "percent": -20},
        {"change": "seats", "percent": -50, "first": date(2020, 12, 1)},
        {"change": "demand", "percent": 10, "markets": ["Coasts"]},
    ]
    ratios, *_ = run_scenario(changes=changes)
    assert ratios["North"][[1, 2, -1]] == pytest.approx(np.array([1, 0.8, 0.4]) ** get_elasticity("North"), rel=0.01)
    assert ratios["East"][2] == pytest.approx(1.1 * 0.8**0.7, rel=0.01)


def test_values_replace_the_driver_only_in_their_future_periods():
    engine, _ = build_engine()
    [seats] = engine.result.drivers.markets["North"].future.drivers
    halved = Series(Frequency.MONTH, date(2019, 12, 1), seats.series.get_window(date(2019, 12, 1), 3) / 2)
    ratios, result, _ = run_scenario(values={SeriesKey("drivers", "North", "seats", Frequency.MONTH): (halved,)})
    assert ratios["North"] == pytest.approx([0.5 ** get_elasticity("North")] * 2 + [1] * 10, rel=0.01)
    assert (ratios["East"] == 1).all()
    assert not result.panel_markets


def test_depreciation_raises_demand_for_a_destination_and_lowers_it_from_an_origin():
    flat = (("East", "cpi"), ("North", "cpi"), ("Home", "cpi"), ("Home", "exchange_rate"))
    destinations, origins = (
        run_scenario(("exchange_rate", 180, flat, role), change="Exchange rate", percent=10)[0]
        for role in ("destinations", "origins")
    )
    assert destinations["East"][-1] > 1.03
    # The history has the opposite sign, which the prior of a price excludes.
    assert all(ratios[-1] < 1 for ratios in origins.values())


def test_an_exchange_rate_outside_any_price_may_have_either_sign():
    ratios, *_ = run_scenario(("exchange_rate",), change="exchange_rate", percent=10)
    assert ratios["East"][-1] == pytest.approx(1.1**0.7, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"world": (None, 24)}, "the dataset has no drivers"),
        ({"world": ("emv", 24), "change": "EMV"}, "`driver_roles`"),
        ({"change": "saets"}, "Did you mean 'seats'"),
        ({"percent": 0}, "`percent` is 0"),
        ({"first": date(2019, 1, 1), "last": date(2019, 6, 1)}, "known up to 2019-12-31"),
        ({"change": "demand", "first": date(2021, 1, 1)}, "the forecast runs from 2020-01 to 2020-12"),
        ({"change": "demand", "markets": ["Wets"]}, "Did you mean 'West'"),
    ],
)
def test_a_scenario_without_effect_reports_the_reason(settings, reason):
    with pytest.raises(TourcastError, match=reason):
        run_scenario(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"change": "gdp", "first": MARCH}, "`percent` is required"),
        ({"changes": [{"change": "gdp", "percent": 1}]}, "changes.0.first"),
        ({"change": "cpi", "percent": 1, "first": MARCH, "changes": [{"change": "gdp"}]}, "in none of `changes`"),
        ({"change": "gdp", "percent": 1, "first": MARCH, "last": TODAY}, "comes before"),
    ],
)
def test_an_incomplete_scenario_is_refused(settings, message):
    with pytest.raises(TourcastError, match=message):
        validate_section(Scenario, settings)
