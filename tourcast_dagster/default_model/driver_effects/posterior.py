"""The hierarchical model of one driver's effects, integrated on a grid of its three hyperparameters.

estimate[i] ~ Normal(included[i] * slab[i], variance[i])
slab[i] ~ Normal(mu, tau), truncated at 0 if the role has a sign;  included[i] ~ Bernoulli(pi)
mu ~ Normal(mean, sd);  tau ~ HalfNormal(between_sd);  pi ~ Beta, with the mean `inclusion`
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, log_ndtr, ndtri

from tourcast_dagster.default_model.driver_effects.parameters import RolePrior
from tourcast_dagster.domain.series import Floats

# In prior standard deviations.
_MEAN_GRID = np.linspace(-4, 4, 41)
_BETWEEN_SD_GRID = ndtri(0.5 + (np.arange(5) + 0.5) / 10)
_INCLUSION_EDGES = np.array([0, 0.02, 0.2, 0.5, 0.8, 0.98, 1])


@dataclass(frozen=True, eq=False)
class EffectPosterior:
    """One value per market."""

    mean: Floats
    sd: Floats
    inclusion: Floats
    # The posterior variance of a nonzero effect over its prior variance: 1 without data, and 0 if the data decide.
    prior_share: Floats


def compute_posterior(estimates: Floats, variances: Floats, prior: RolePrior, concentration: float) -> EffectPosterior:
    # The axes are market, mu, tau and pi. Negative effects are mirrored.
    direction = prior.sign or 1
    estimate, variance = direction * estimates[:, None, None, None], variances[:, None, None, None]
    mu = (direction * prior.mean + prior.sd * _MEAN_GRID)[:, None, None]
    tau = prior.between_sd * _BETWEEN_SD_GRID[:, None]
    pi, pi_weights = _build_inclusion_grid(prior.inclusion, concentration)
    shrinkage = tau**2 / (tau**2 + variance)
    center, sd = mu + shrinkage * (estimate - mu), np.sqrt(shrinkage * variance)
    # The log Bayes factor of the slab against no effect.
    evidence = (estimate**2 / variance - (estimate - mu) ** 2 / (tau**2 + variance) + np.log1p(-shrinkage)) / 2
    if prior.sign:
        evidence += log_ndtr(center / sd) - log_ndtr(mu / tau)
    first, second = _compute_moments(center, sd, bool(prior.sign))
    with np.errstate(divide="ignore"):
        likelihood = np.logaddexp(np.log(pi) + evidence, np.log1p(-pi))
    mu_log_prior = -(_MEAN_GRID[:, None, None] ** 2) / 2
    weights = _normalize_logs(likelihood.sum(axis=0) + mu_log_prior + np.log(pi_weights))
    included = weights * np.exp(np.log(pi) + evidence - likelihood)
    inclusion, mean, square = ((included * moment).sum(axis=(1, 2, 3)) for moment in (1, first, second))
    posterior_variance = np.maximum(square - mean**2, 0)
    prior_weights = _normalize_logs(mu_log_prior + np.zeros(tau.shape) + np.log(pi_weights)) * pi
    prior_mean, prior_square = ((prior_weights * each).sum() for each in _compute_moments(mu, tau, bool(prior.sign)))
    prior_share = np.minimum(posterior_variance / (prior_square - prior_mean**2), 1)
    return EffectPosterior(direction * mean, np.sqrt(posterior_variance), inclusion, prior_share)


def _build_inclusion_grid(mean: float, concentration: float) -> tuple[Floats, Floats]:
    """Return the beta prior's conditional mean and probability in each interval of `_INCLUSION_EDGES`."""
    if mean == 1:
        return np.ones(1), np.ones(1)
    alpha, beta = mean * concentration, (1 - mean) * concentration
    weights = np.diff(betainc(alpha, beta, _INCLUSION_EDGES))
    return mean * np.diff(betainc(alpha + 1, beta, _INCLUSION_EDGES)) / weights, weights


def _compute_moments(center: Floats, sd: Floats, is_truncated: bool) -> tuple[Floats, Floats]:
    """Return the first two moments of a normal variable, which may be truncated to positive values."""
    score = center / sd
    mills_ratio = np.exp(-(score**2) / 2 - log_ndtr(score)) / np.sqrt(2 * np.pi) if is_truncated else 0.0
    mean = center + sd * mills_ratio
    return mean, sd**2 + center * mean


def _normalize_logs(logs: Floats) -> Floats:
    weights: Floats = np.exp(logs - logs.max())
    return weights / float(weights.sum())
