import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters, RolePrior
from tourcast_dagster.default_model.driver_effects.posterior import compute_posterior

PRIORS = DriverParameters().priors
ESTIMATES, ERRORS = np.array([0.7, 0.45, -0.02, 0.2, 1.5]), np.array([0.1, 0.15, 0.08, 0.2, 1.0])


def test_the_posterior_matches_the_same_model_in_pymc():
    """PyMC's prior draws, weighted by the likelihood, are exact in the limit and need no compiled sampler."""
    pm = pytest.importorskip("pymc")
    prior, count = RolePrior(0.6, 0.15, 0.25, inclusion=0.8, sign=1), 100_000
    mu, tau = pm.Normal.dist(0.6, 0.15, shape=count), pm.HalfNormal.dist(0.25, shape=count)
    pi = pm.Beta.dist(0.8, 0.2, shape=count)
    slabs = pm.TruncatedNormal.dist(mu, tau, lower=0, shape=(5, count))
    effects = slabs * pm.Bernoulli.dist(pi, shape=(5, count))
    log_likelihood = pm.logp(pm.Normal.dist(effects, ERRORS[:, None]), ESTIMATES[:, None]).sum(axis=0)
    draws, log_weights = pm.draw([effects, log_likelihood], random_seed=0, mode="FAST_COMPILE")
    weights = np.exp(log_weights - log_weights.max())
    mean, square, inclusion = (np.average(each, axis=1, weights=weights) for each in (draws, draws**2, draws > 0))
    posterior = compute_posterior(ESTIMATES, ERRORS**2, prior, 1.0)
    assert posterior.mean == pytest.approx(mean, abs=0.02)
    assert posterior.sd == pytest.approx(np.sqrt(square - mean**2), abs=0.02)
    assert posterior.inclusion == pytest.approx(inclusion, abs=0.04)


def test_a_market_without_evidence_takes_the_prior_and_then_its_peers_effect():
    alone = compute_posterior(np.zeros(1), np.full(1, 1e12), PRIORS["price"], 1.0)
    assert (alone.mean[0], alone.prior_share[0]) == pytest.approx((PRIORS["price"].mean, 1), abs=0.01)
    pooled = compute_posterior(np.array([0, *[-0.4] * 20]), np.array([1e12, *[0.01] * 20]), PRIORS["price"], 1.0)
    assert pooled.mean[0] == pytest.approx(-0.4, abs=0.03)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(["income", "price", "capacity"]), st.floats(-9, 9), st.floats(0.01, 100))
def test_an_effect_has_its_roles_sign_whatever_the_estimate(role, estimate, error):
    posterior = compute_posterior(np.array([estimate]), np.array([error**2]), PRIORS[role], 1.0)
    assert posterior.mean[0] * PRIORS[role].sign >= 0
    assert np.isfinite(posterior.sd[0])
