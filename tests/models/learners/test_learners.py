from dataclasses import replace
from datetime import date
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from tourcast_dagster import registry
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.ingest.model_settings import parse_model_options
from tourcast_dagster.models.interface import FitError, Future, Market, Task
from tourcast_dagster.models.learners.supervised import LearnerOptions, TrainedModel, build_model

NEURAL = pytest.mark.skipif(not find_spec("torch"), reason="the `neural` extra is not installed")
LEARNERS = ("random_forest", "xgboost", pytest.param("lstm", marks=NEURAL), pytest.param("gru", marks=NEURAL))
START = date(2010, 1, 1)


def build_market(values, horizon=12, name="m", frequency=Frequency.MONTH, **fields):
    return Market(
        name, Series(frequency, START, np.array(values, float)), horizon, np.zeros(len(values), bool), **fields
    )


def fit_markets(name, markets, **options):
    return registry.load_model(name).fit(Task(tuple(markets), parse_model_options(name, {name: options})))


def forecast_market(name, *markets, **options):
    return fit_markets(name, markets, **options)["m"].predict(Future())


def simulate_demand(count, frequency=Frequency.MONTH, growth=0.0, noise=0.01, seed=0):
    time = np.arange(count)
    logs = growth * time / frequency.periods_per_year + 0.3 * np.sin(2 * np.pi * time / frequency.season)
    return 1000 * np.exp(logs + noise * np.random.default_rng(seed).normal(size=count))


@pytest.mark.parametrize(("frequency", "count"), list(zip(Frequency, (500, 220, 96, 40), strict=True)))
@pytest.mark.parametrize("name", LEARNERS)
def test_seasonality_and_growth_are_extrapolated_beyond_the_training_range(name, frequency, count):
    horizon = frequency.season
    truth = simulate_demand(count + horizon, frequency, growth=0.2)
    values = forecast_market(name, build_market(truth[:count], horizon, frequency=frequency), origins=200)
    assert values == pytest.approx(truth[count:], rel=0.06)
    assert frequency is Frequency.DAY or values.max() > 1.1 * truth[:count].max()


@pytest.mark.parametrize("name", LEARNERS)
def test_a_pattern_that_is_neither_season_nor_trend_is_learned_from_other_markets(name):
    waves = [1000 * np.exp(0.2 * np.sin(2 * np.pi * (np.arange(156) / 31 + phase / 6))) for phase in range(6)]
    markets = [build_market(wave[:-12], name="m" * (number + 1)) for number, wave in enumerate(waves)]
    results = fit_markets(name, markets, origins=400)
    errors = [
        results[market.name].predict(Future()) / wave[-12:] - 1 for market, wave in zip(markets, waves, strict=True)
    ]
    # Repeating the last value is off by about 15%.
    assert np.abs(errors).mean() < 0.075


@pytest.mark.parametrize("name", LEARNERS)
def test_forecasts_repeat_and_ignore_units_market_order_and_the_horizon(name):
    one, other = (simulate_demand(70, growth=0.05, noise=0.05, seed=seed) for seed in (1, 2))
    values = forecast_market(name, build_market(one), build_market(other, name="o"))
    assert (forecast_market(name, build_market(other, name="o"), build_market(one)) == values).all()
    assert forecast_market(name, build_market(one * 731), build_market(other / 9, name="o")) == pytest.approx(
        values * 731, rel=1e-6
    )
    assert forecast_market(name, build_market(one, 300), build_market(other, name="o"))[:12] == pytest.approx(
        values, rel=1e-6
    )
    assert (forecast_market(name, build_market(one), build_market(other, name="o"), seed=1) != values).any()


def test_unpooled_markets_are_fitted_and_fail_alone():
    market, others = (
        build_market(simulate_demand(60)),
        [build_market(simulate_demand(80, seed=1), name="o"), build_market([5, 6], name="new")],
    )
    results = fit_markets("xgboost", [market, *others], pooled=False)
    assert (results["m"].predict(Future()) == forecast_market("xgboost", market)).all()
    assert isinstance(results["new"], FitError)
    assert "12 periods" in str(results["new"])


@pytest.mark.parametrize("name", LEARNERS)
def test_pooled_fit_handles_gaps_zeros_constants_and_short_series(name):
    with_gaps, closed = simulate_demand(84), simulate_demand(84) * (np.arange(84) % 12 > 2)
    with_gaps[30:50] = with_gaps[-14:-12] = np.nan
    truths = {
        "gappy": with_gaps,
        "closed": closed,
        "zero": np.zeros(84),
        "flat": np.full(84, 7.0),
        "new": np.full(13, 90.0),
    }
    results = fit_markets(name, [build_market(values[:-12], name=key) for key, values in truths.items()])
    for key, values in truths.items():
        assert results[key].predict(Future()) == pytest.approx(values[-12:], rel=0.1, abs=0.005 * np.nanmax(values)), (
            key
        )


def test_a_moving_holiday_is_forecast_where_it_will_fall():
    holiday = np.zeros(730 + 28)
    holiday[[20, 130, 240, 375, 480, 610, 740]] = 1
    truth = simulate_demand(len(holiday), Frequency.DAY) * 2**holiday
    market = build_market(truth[:730], 28, frequency=Frequency.DAY, calendar={"feast": holiday})
    assert forecast_market("xgboost", market) == pytest.approx(truth[730:], rel=0.08)


def capture_examples(markets, **options):
    captured = []

    def record_examples(examples, _):
        captured.append(examples)
        return TrainedModel(lambda inputs: np.zeros(inputs.features.shape[:2]), "nothing", {})

    build_model(record_examples, LearnerOptions).fit(Task(tuple(markets), LearnerOptions(**options)))
    return captured[0]


def test_features_do_not_depend_on_values_after_the_origin():
    values = simulate_demand(80, noise=0.1)
    changed = np.concatenate([values[:60], 3 * values[60:]])
    before, after = (capture_examples([build_market(each)]).inputs for each in (values, changed))
    # The first origin is the twelfth month.
    same = [(one == other).all() for one, other in zip(before.features, after.features, strict=True)]
    assert same == [origin < 60 for origin in range(11, 79)]


def test_the_sample_does_not_grow_with_the_markets():
    markets = [build_market(simulate_demand(60, seed=seed), name=str(seed)) for seed in range(300)]
    assert len(capture_examples(markets, origins=500).targets) == 500


def test_validation_set_is_the_latest_fifth():
    examples = capture_examples([build_market(np.arange(100))], configuration="paper")
    assert examples.targets[examples.validation].tolist() == list(range(80, 100))


@given(
    st.sampled_from(Frequency), st.lists(st.just(np.nan) | st.just(0.0) | st.floats(1e-3, 1e9), min_size=1, max_size=90)
)
def test_any_demand_gets_a_finite_forecast_or_a_reason(frequency, values):
    market = build_market(values, 30, frequency=frequency)
    fitted = fit_markets("xgboost", [market, replace(market, name="o", horizon=3)])["m"]
    if not isinstance(fitted, FitError):
        assert fitted.predict(Future()).shape == (30,)
        assert np.isfinite(fitted.predict(Future())).all()


def test_the_papers_forest_is_scikit_learns_on_the_dates_parts():
    values = simulate_demand(60, growth=0.1, noise=0.05)
    days = pd.date_range(START, periods=72, freq="MS")
    x = np.column_stack([days.day_of_year, days.day_of_week, days.quarter, days.month, days.year, np.ones(72)])
    expected = RandomForestRegressor(100, random_state=42).fit(x[:60], values).predict(x[60:])
    assert forecast_market("random_forest", build_market(values), configuration="paper") == pytest.approx(expected)


@NEURAL
def test_the_papers_lstm_has_its_33051_parameters_and_pytorchs_second_biases():
    regions = [build_market(simulate_demand(24), name="m" * count) for count in range(1, 9)]
    summary = fit_markets("lstm", regions, configuration="paper", epochs=1)["m"].summary
    assert summary.diagnostics["parameters"] == 33_051 + 2 * 4 * 50


def test_explicit_options_override_the_paper_preset():
    options = parse_model_options("xgboost", {"xgboost": {"configuration": "paper", "depth": 5}})
    assert (options.trees, options.learning_rate, options.patience, options.depth) == (1000, 0.1, 50, 5)
    assert not options.disruptions


@NEURAL
def test_training_restores_pytorch_global_state():
    import torch

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    forecast_market("gru", build_market(simulate_demand(40)))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads
