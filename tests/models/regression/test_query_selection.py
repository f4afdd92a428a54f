from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold, cross_val_predict

from tourcast_dagster import registry
from tourcast_dagster.demo.simulation import IRRELEVANT_QUERIES, RELEVANT_QUERIES
from tourcast_dagster.demo.world import build_demo_dataset, build_demo_panel
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.fitting import Job, run_job
from tourcast_dagster.forecasting.horizons import compute_horizons
from tourcast_dagster.ingest.model_settings import parse_model_options
from tourcast_dagster.models.interface import Driver, FitError, Future, Market, Role, Task
from tourcast_dagster.models.numerics.penalized_regression import CrossValidationOptions, fit_penalized
from tourcast_dagster.models.regression.query_selection import select_queries

MODELS = ("bma", "lasso", "ridge")
START, HORIZON = date(2012, 1, 1), 6


def simulate_queries(rows, count, seed=0):
    return 50 * np.exp(0.2 * np.random.default_rng(seed).normal(size=(rows + HORIZON, count)))


def simulate_demand(queries, lag=1):
    """Demand with an elasticity of 0.8 to the first query."""
    noise = 0.01 * np.random.default_rng(1).normal(size=len(queries))
    return 1000 * np.roll(queries[:, 0], lag) ** 0.8 * np.exp(noise)


def build_drivers(queries, frequency=Frequency.MONTH):
    return tuple(Driver(f"q{i}", Role.QUERY, Series(frequency, START, values)) for i, values in enumerate(queries.T))


def build_market(demand, queries, ahead=0, frequency=Frequency.MONTH):
    rows = len(demand) - HORIZON
    drivers = build_drivers(queries[: rows + ahead], frequency)
    return Market("m", Series(frequency, START, demand[:rows]), HORIZON, np.zeros(rows, bool), drivers=drivers)


def fit_model(name, market, **options):
    return registry.load_model(name).fit(Task((market,), parse_model_options(name, {name: options})))["m"]


@pytest.mark.parametrize("frequency", Frequency)
@pytest.mark.parametrize("name", MODELS)
def test_a_leading_query_is_found_and_used_at_every_frequency(name, frequency):
    queries = simulate_queries(150, 8)
    demand = simulate_demand(queries)
    fitted = fit_model(name, build_market(demand, queries, frequency=frequency))
    assert [effect.elasticity for effect in fitted.summary.effects] == pytest.approx([0.8] + [0] * 7, abs=0.05)
    assert fitted.predict(Future(build_drivers(queries, frequency))) == pytest.approx(demand[-HORIZON:], rel=0.05)


@pytest.mark.parametrize("name", ["bma", "lasso"])
def test_more_queries_than_rows_with_copies_and_constants(name):
    queries = simulate_queries(70, 200)
    queries[:, 1], queries[:, 2], queries[:, 3] = 2 * queries[:, 0], 0, 7
    effects = fit_model(name, build_market(simulate_demand(queries), queries)).summary.effects
    assert [effect.inclusion for effect in effects[:4]] == pytest.approx([1, 1, 0, 0], abs=0.01)
    assert [effect.coefficient for effect in effects[:4]] == pytest.approx([0.4, 0.4, 0, 0], abs=0.04)


@pytest.mark.parametrize(("ahead", "lags"), [(1, "q0[0-2]"), (0, "q0[1-3]"), (-2, "q0[3-5]")])
def test_ex_ante_lags_start_with_the_newest_that_is_known(ahead, lags):
    queries = simulate_queries(100, 1)
    assert lags in fit_model("ridge", build_market(simulate_demand(queries), queries, ahead)).summary.specification


@pytest.mark.parametrize("name", MODELS)
def test_ex_post_is_the_same_period_regression_in_levels(name):
    queries = simulate_queries(200, 5)
    demand = 300 + 20 * queries[:, 0] + np.random.default_rng(1).normal(size=len(queries))
    fitted, real = fit_model(name, build_market(demand, queries)), build_drivers(queries)
    assert fitted.predict(Future(real, ex_post=True)) == pytest.approx(demand[-HORIZON:], rel=0.01)
    assert fitted.predict(Future(real)) != pytest.approx(demand[-HORIZON:], rel=0.05)
    paper = fit_model(name, build_market(demand, queries), configuration="paper")
    assert paper.summary.effects[0].coefficient == pytest.approx(20, rel=0.02)


def test_ex_post_follows_growth_that_no_query_shows():
    queries = simulate_queries(120, 5)
    demand = simulate_demand(queries, lag=0) + 200 * np.arange(len(queries))
    ex_post = Future(build_drivers(queries), ex_post=True)
    assert fit_model("bma", build_market(demand, queries)).predict(ex_post).mean() > 0.9 * demand[-HORIZON:].mean()


def test_late_or_discontinued_query_does_not_shorten_the_sample():
    queries = simulate_queries(100, 5)
    market = build_market(simulate_demand(queries), queries)
    *whole, late, ended = market.drivers
    ragged = (
        *whole,
        replace(late, series=late.series.slice_periods(85)),
        replace(ended, series=ended.series.slice_periods(0, 30)),
    )
    rows = [fit_model("lasso", each).summary.diagnostics["rows"] for each in (market, replace(market, drivers=ragged))]
    assert rows == [88, 88]


@pytest.mark.parametrize("name", MODELS)
def test_missing_queries_or_history_are_named(name):
    queries = simulate_queries(14, 3)
    market = build_market(simulate_demand(queries), queries)
    with pytest.raises(FitError, match="search queries"):
        fit_model(name, replace(market, drivers=()))
    with pytest.raises(FitError, match="too little history"):
        fit_model(name, market)


@pytest.mark.parametrize("name", MODELS)
def test_constant_demand_is_forecast_as_that_constant(name):
    queries = simulate_queries(60, 3)
    fitted = fit_model(name, build_market(np.full(len(queries), 40.0), queries))
    assert fitted.predict(Future(build_drivers(queries))) == pytest.approx(40)


@pytest.mark.parametrize(("criterion", "power"), [("mse", 2), ("deviance", 2), ("mae", 1)])
@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_the_penalty_minimises_scikit_learns_error_over_unshuffled_folds(penalty, criterion, power):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 30))
    y = x[:, :4].sum(axis=1) + 2 * rng.normal(size=100)
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()
    result = fit_penalized(penalty, y, x, np.ones((100, 1)), CrossValidationOptions(criterion=criterion, margin=0))

    def build_reference(strength, rows):
        return Lasso(strength) if penalty == "lasso" else Ridge(strength * rows)

    def compute_cv_error(strength):
        return np.mean(np.abs(cross_val_predict(build_reference(strength, 90), x, y, cv=KFold(10)) - y) ** power)

    assert result.coefficients == pytest.approx(build_reference(result.strength, 100).fit(x, y).coef_, abs=1e-3)
    assert result.held_out_error == pytest.approx(compute_cv_error(result.strength), rel=1e-3)
    assert result.held_out_error < min(compute_cv_error(result.strength / 2), compute_cv_error(result.strength * 2))


def test_the_margin_keeps_noise_out_of_the_lasso():
    false_positives = {0: 0, 1: 0}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(80, 20))
        y = x[:, 0] + rng.normal(size=80)
        for margin in false_positives:
            fit = fit_penalized(
                "lasso", y - y.mean(), x - x.mean(axis=0), np.ones((80, 1)), CrossValidationOptions(margin=margin)
            )
            assert fit.coefficients[0] > 0
            false_positives[margin] += np.count_nonzero(fit.coefficients[1:])
    assert false_positives[1] < false_positives[0] / 2


@settings(max_examples=10)
@given(st.sampled_from(["bma", "lasso"]), st.integers(0, 99), st.floats(1e-6, 1e6))
def test_screening_ranks_the_true_queries_first_in_any_unit(method, seed, unit):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(50, 80))
    y = 2 * x[:, 11] - x[:, 40] + 0.2 * rng.normal(size=50)
    x[:, 60], x[:, 0], x[5, 3] = x[:, 11], 1, np.nan
    chosen = select_queries(y * unit, x / unit, method, 4)
    assert chosen[:2] == [11, 40]
    assert len(chosen) <= 4
    assert not {0, 60} & set(chosen)


@pytest.mark.parametrize("method", ["bma", "lasso"])
def test_screening_returns_no_query_for_degenerate_input(method):
    x = simulate_queries(40, 3)
    assert select_queries(np.ones(len(x)), x, method, 5) == []
    assert select_queries(x[:, 0], x[:, :0], method, 5) == []
    assert select_queries(x[:3, 0], x[:3], method, 5) == []


def test_bma_finds_the_true_queries_of_the_simulated_world():
    knowledge = build_demo_panel()
    job = Job(knowledge, build_demo_dataset(), compute_horizons(knowledge, 6), {"bma": parse_model_options("bma", {})})
    fits = run_job(job).fits["bma"].values()
    inclusion = [{effect.driver: effect.inclusion for effect in fit.summary.effects} for fit in fits]
    mean = {query: np.mean([market[query] for market in inclusion]) for query in inclusion[0]}
    assert all(max(market, key=market.get) in RELEVANT_QUERIES for market in inclusion)
    assert (
        min(mean[query] for query in RELEVANT_QUERIES) > 0.5 > 0.25 > max(mean[query] for query in IRRELEVANT_QUERIES)
    )
