from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from tourcast_dagster.models.numerics import bma_kernel
from tourcast_dagster.models.numerics.bma import SamplerOptions, sample_posterior

SAMPLERS = ("birth_death", "reversible_jump")
# R's BMS 0.3.5 on `simulate_regression()`: mcmc = "enumerate", mprior.size = 4, g = "UIP", "EBL" or "hyper=UIP".
BMS_INCLUSION = {
    ("uniform", "fixed"): ".981 .862 .503 .996 .124 .504 .128 .159 .125 .178 .129 .242",
    ("uniform", "empirical_bayes"): ".980 .862 .511 .996 .136 .514 .142 .171 .138 .194 .142 .256",
    ("uniform", "hyper"): ".980 .854 .491 .996 .126 .498 .130 .160 .127 .176 .131 .241",
    ("binomial", "fixed"): ".976 .812 .382 .994 .070 .410 .070 .100 .065 .086 .073 .159",
    ("binomial", "empirical_bayes"): ".976 .812 .383 .994 .073 .412 .073 .103 .069 .091 .076 .162",
    ("binomial", "hyper"): ".975 .802 .362 .993 .067 .398 .066 .096 .062 .080 .069 .151",
    ("beta_binomial", "fixed"): ".976 .812 .395 .994 .084 .427 .086 .114 .082 .112 .088 .177",
    ("beta_binomial", "empirical_bayes"): ".976 .814 .402 .994 .094 .435 .098 .124 .092 .126 .098 .188",
    ("beta_binomial", "hyper"): ".974 .801 .374 .993 .082 .415 .085 .111 .080 .108 .086 .170",
}
# The first four posterior means under the uniform prior, from the same runs.
BMS_MEANS = {
    "fixed": [0.4867, 0.3221, 0.1182, 0.4493],
    "empirical_bayes": [0.4834, 0.3204, 0.1191, 0.4473],
    "hyper": [0.4860, 0.3197, 0.1151, 0.4491],
}


def simulate_regression():
    rng = np.random.default_rng(7)
    x = rng.normal(size=(60, 12)) + rng.normal(size=(60, 1))
    y = x[:, :4] @ [0.6, 0.4, 0.3, 0.2] + rng.normal(size=60)
    return y - y.mean(), x - x.mean(axis=0)


@pytest.fixture(scope="module")
def enumerated():
    """Every model's columns, coefficients and probability under the beta-binomial prior with mean 4 and g = 60."""
    y, x = simulate_regression()
    models = np.array(list(product([False, True], repeat=12)))
    betas = np.zeros(models.shape)
    for model, beta in zip(models, betas, strict=True):
        beta[model] = np.linalg.lstsq(x[:, model], y)[0]
    errors, sizes = ((y - betas @ x.T) ** 2).sum(axis=1) / (y @ y), models.sum(axis=1)
    prior = stats.betabinom(12, 1, 2).pmf(sizes) / special.comb(12, sizes)
    weights = prior * 61.0 ** ((59 - sizes) / 2) * (1 + 60 * errors) ** -29.5
    return models, betas * 60 / 61, weights / weights.sum()


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(("model_prior", "g_prior"), BMS_INCLUSION)
def test_inclusion_probabilities_agree_with_bms(model_prior, g_prior, sampler):
    options = SamplerOptions(model_prior=model_prior, g_prior=g_prior, sampler=sampler, expected_size=4)
    expected = [float(value) for value in BMS_INCLUSION[model_prior, g_prior].split()]
    assert sample_posterior(*simulate_regression(), 60, options).inclusion == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("g_prior", BMS_MEANS)
def test_posterior_means_agree_with_bms(g_prior):
    options = SamplerOptions(model_prior="uniform", g_prior=g_prior, top_models=4096, draws=200_000)
    assert sample_posterior(*simulate_regression(), 60, options).coefficients[:4] == pytest.approx(
        BMS_MEANS[g_prior], abs=1e-3
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_chain_agrees_with_full_enumeration(enumerated, sampler):
    models, betas, weights = enumerated
    posterior = sample_posterior(*simulate_regression(), 60, SamplerOptions(sampler=sampler, expected_size=4))
    top = np.argsort(-weights)[:200]
    assert posterior.inclusion == pytest.approx(weights @ models, abs=0.01)
    assert posterior.sizes == pytest.approx(np.bincount(models.sum(axis=1), weights), abs=0.01)
    assert posterior.mean_size == pytest.approx(weights @ models.sum(axis=1), abs=0.05)
    assert (posterior.models == models[top]).all()
    assert posterior.weights == pytest.approx(weights[top] / weights[top].sum(), rel=1e-6)
    assert posterior.visits == pytest.approx(weights[top], abs=0.005)
    assert posterior.coefficients == pytest.approx(weights[top] @ betas[top] / weights[top].sum(), abs=1e-8)


def test_convergence_statistic_distinguishes_short_and_long_chains():
    short, long = (
        sample_posterior(*simulate_regression(), 60, SamplerOptions(draws=draws)).convergence
        for draws in (100, 400_000)
    )
    assert short < 0.9
    assert long > 0.995


@given(st.floats(0.001, 0.9999), st.integers(1, 20), st.integers(45, 5000), st.floats(2.01, 3))
def test_the_hyper_g_bayes_factor_is_the_integral_over_g(error, size, rows, a):
    log_g = np.linspace(-30, 60, 60_001)
    g = np.exp(log_g)
    logs = (rows - 1 - size - a) / 2 * np.log1p(g) - (rows - 1) / 2 * np.log1p(g * error) + log_g
    density = np.exp(logs - logs.max())
    area = integrate.trapezoid(density, log_g)
    arguments = (error, size, rows, bma_kernel.HYPER, a)
    assert bma_kernel.compute_log_bayes_factor(*arguments) == pytest.approx(
        np.log((a / 2 - 1) * area) + logs.max(), abs=1e-5
    )
    assert bma_kernel.compute_shrinkage(*arguments) == pytest.approx(np.average(g / (1 + g), weights=density), abs=1e-5)


def test_no_model_includes_a_linearly_dependent_set_of_columns():
    y, x = simulate_regression()
    posterior = sample_posterior(
        y, np.column_stack([x[:, :5], x[:, 0] + x[:, 1]]), 60, SamplerOptions(model_prior="uniform")
    )
    assert not posterior.models[:, [0, 1, 5]].all(axis=1).any()
    # Any two of the three span the same plane, so the three models are equally likely.
    assert (
        posterior.weights[[m[2:5].tolist() == [False, True, False] and m.sum() == 3 for m in posterior.models]].std()
        < 1e-9
    )


@pytest.mark.parametrize("g_prior", BMS_MEANS)
def test_an_exact_fit_is_found(g_prior):
    _, x = simulate_regression()
    posterior = sample_posterior(2 * x[:, 3], x, 60, SamplerOptions(g_prior=g_prior, draws=20_000))
    assert posterior.coefficients == pytest.approx(2 * np.eye(12)[3], abs=0.04)
