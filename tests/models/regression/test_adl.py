from dataclasses import replace

import numpy as np
import pytest

from tests.models.simulated_demand import OWN, PRICE, build_simulation, get_effect, simulate_market
from tourcast_dagster.models.interface import Role
from tourcast_dagster.models.regression.design import Column, ColumnKind
from tourcast_dagster.models.regression.estimator import Sample
from tourcast_dagster.models.regression.minnesota import Prior, build_prior, estimate_bayesian


def build_sample(x, y):
    free = (Column(ColumnKind.DRIVER, "x", 0, number) for number in range(x.shape[1]))
    return Sample(np.column_stack([x, np.ones(len(y))]), y, (*free, Column(ColumnKind.FIXED, "constant")))


@pytest.mark.parametrize("rows", [8, 60])
def test_the_posterior_agrees_with_brute_force_integration(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = 3 + 0.8 * x + rng.normal(0, 0.5, rows)
    slope, sigma = np.meshgrid(np.linspace(-2, 3, 601), np.linspace(0.01, 5, 601))
    rss = np.var(y - slope[0, :, None] * x, axis=1) * rows
    density = sigma ** (1.0 - rows) * np.exp(-(rss / sigma**2 + ((slope - 0.2) / 0.3) ** 2 + (sigma / 0.9) ** 2) / 2)
    mean = np.average(slope, weights=density)
    estimate = estimate_bayesian(build_sample(x[:, None], y), Prior(np.array([0.2]), np.array([[0.3]]), 0.9))
    assert estimate.coefficients[0] == pytest.approx(mean, rel=1e-3)
    assert estimate.covariance[0, 0] == pytest.approx(np.average((slope - mean) ** 2, weights=density), rel=1e-3)
    assert estimate.diagnostics["sigma"] == pytest.approx(np.average(sigma, weights=density), rel=1e-3)


def test_posterior_intervals_cover_as_stated():
    rng = np.random.default_rng(0)
    prior, covered = Prior(np.zeros(6), np.full((1, 6), 0.3), 1.0), []
    for _ in range(400):
        truth, x = rng.normal(0, 0.3, 6), rng.normal(size=(30, 6)) + rng.normal(size=(30, 1))
        estimate = estimate_bayesian(build_sample(x, x @ truth + rng.normal(0, abs(rng.normal()), 30)), prior)
        covered.append(np.abs(estimate.coefficients[:6] - truth) < 1.96 * np.sqrt(estimate.covariance.diagonal()))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_prior_sd_decays_with_the_lag_and_scales_with_the_driver_unit():
    rng = np.random.default_rng(0)
    columns = (
        *(Column(ColumnKind.OWN, "demand", lag) for lag in (1, 4)),
        *(Column(ColumnKind.DRIVER, "x", lag, 0) for lag in (0, 8)),
        Column(ColumnKind.FIXED, "constant"),
    )
    x = np.column_stack([rng.normal(size=(20_000, 4)) * [1, 1, 100, 100], np.ones(20_000)])
    prior = build_prior(Sample(x, rng.normal(size=20_000), columns), np.array([2.0]), np.array([0.5]), 0.2, 0.1, True)
    assert prior.sd[0] == pytest.approx([0.4, 0.2, 0.002, 0.002 / 3], rel=0.02)
    assert list(prior.mean) == [1, 0, 0, 0]


@pytest.mark.parametrize("name", ["adl", "bayesian_adl"])
def test_the_price_elasticity_is_recovered_from_yearly_differences(name):
    fitted = simulate_market(months=480).fit(name)
    assert "changes over 12 periods" in fitted.summary.specification
    assert get_effect(fitted, "own_price").elasticity == pytest.approx(PRICE / (1 - OWN), abs=0.05)


def test_crisis_fit_uses_levels_dummies_sentiment_and_the_prior_grid():
    rng = np.random.default_rng(0)
    crisis = np.arange(180) >= 120
    sentiment = np.where(crisis, rng.lognormal(0, 0.3, 180), 1.0)
    demand = 1000 * np.where(crisis, 0.4, 1) * sentiment**0.8 * rng.lognormal(0, 0.01, 180)
    drivers = {"sentiment": (Role.SENTIMENT, sentiment), "price": (Role.RELATIVE_PRICE, rng.lognormal(0, 0.1, 180))}
    simulation = build_simulation(demand, drivers)
    late = [
        replace(simulation.market.drivers[0], series=simulation.market.drivers[0].series.slice_periods(119)),
        simulation.market.drivers[1],
    ]
    simulation = simulation.replace_market(disrupted=crisis[:162], drivers=tuple(late))
    summary = simulation.fit("bayesian_adl", crisis="dummies").summary
    assert ": log demand on" in summary.specification
    assert summary.specification.endswith("sentiment[0-4] + constant + trend + season + event")
    assert summary.diagnostics["rows"] == 150
    assert (summary.diagnostics["tightness"], summary.diagnostics["decay"]) == (6, 0.25)
    assert simulation.compute_mape("bayesian_adl", crisis="dummies") < 0.02


def test_bagging_is_seeded_and_more_accurate_than_one_selection():
    simulation = simulate_market(months=110, noise=0.04)
    assert list(simulation.forecast("bayesbag")) == list(simulation.forecast("bayesbag"))
    assert list(simulation.forecast("bayesbag")) != list(simulation.forecast("bayesbag", seed=1))
    simulations = [simulate_market(seed, months=110, noise=0.04) for seed in range(25)]
    errors = {name: np.mean([item.compute_mape(name) for item in simulations]) for name in ("adl", "adl_bagging")}
    assert errors["adl_bagging"] < errors["adl"]


def test_nuts_samples_the_posterior_that_is_computed_directly():
    pytest.importorskip("pymc")
    simulation, short = simulate_market(months=90), {"demand_lags": 2, "driver_lags": 1}
    direct, sampled = (
        simulation.fit("bayesian_adl", **short),
        simulation.fit("bayesian_adl", sampler="nuts", draws=400, **short),
    )
    assert sampled.predict(simulation.future) == pytest.approx(direct.predict(simulation.future), rel=0.005)
    direct_effect, sampled_effect = get_effect(direct, "own_price"), get_effect(sampled, "own_price")
    assert (sampled_effect.lower, sampled_effect.upper) == pytest.approx(
        (direct_effect.lower, direct_effect.upper), abs=0.03
    )
    diagnostics = sampled.summary.diagnostics
    assert diagnostics["sigma"] == pytest.approx(direct.summary.diagnostics["sigma"], rel=0.02)
    assert diagnostics["r_hat"] < 1.03 and diagnostics["effective_draws"] > 100 and diagnostics["divergences"] == 0
