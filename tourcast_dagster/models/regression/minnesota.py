"""Bayesian regression with a Minnesota prior, flat priors on the dummies and a half-normal sigma, without sampling.

Given sigma the posterior is normal. One eigendecomposition gives it for every sigma, and a grid integrates sigma out.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.regression.estimator import Estimate, Sample
from tourcast_dagster.models.regression.least_squares import sweep_columns

# In standard deviations of log sigma around its mode. The upper tail is heavier.
_GRID = np.linspace(-6, 9, 26)


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal priors for the free columns. `sd` may be a stack of candidates."""

    mean: Floats
    sd: Floats
    sigma_scale: float


def build_prior(sample: Sample, tightness: Floats, decay: Floats, own: float, cross: float, unit_root: bool) -> Prior:
    """Return one candidate prior per pair of `tightness` and `decay`.

    Demand's lag m has sd = tightness * own * m^-decay, and mean 0, or 1 for the first lag if `unit_root`. A driver's
    lag n has sd = tightness * cross * (1 + n)^-decay, times the ratio of demand's innovation sd to the driver's.
    """
    columns = sample.columns[: sample.free_count]
    demand_sd = _estimate_innovation_sd(sample, sample.free_count, list(range(sample.own_count)))
    base, distance = np.full(sample.free_count, own), np.array([column.lag for column in columns], dtype=float)
    for _, group in groupby(range(sample.own_count, sample.free_count), lambda index: columns[index].driver):
        first, *rest = group
        base[[first, *rest]] = cross * demand_sd / _estimate_innovation_sd(sample, first, rest)
    distance[sample.own_count :] += 1
    mean = np.array([unit_root and column.driver is None and column.lag == 1 for column in columns], dtype=float)
    sd = tightness[:, None] * base * distance ** -decay[:, None]
    return Prior(mean, sd, max(float(sample.y.std()), 1e-9))


def _estimate_innovation_sd(sample: Sample, column: int, lags: list[int]) -> float:
    """Return the residual sd of a variable's autoregression, with as many of `lags` as the rows support."""
    index = [*lags[: (len(sample.y) - sample.fixed_count) // 3], column]
    moments = sample.moments[0][np.ix_(index, index)]
    rss = sweep_columns(moments[None], np.ones(len(index) - 1, dtype=bool))[0][0, -1, -1]
    return float(np.sqrt(max(rss, 1e-4 * moments[-1, -1], 1e-18) / len(sample.y)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """Posterior means for a stack of problems, and the covariance and sigma of the first."""

    means: Floats
    covariance: Floats
    sigma: float


def _decompose_posterior(moments: Floats, prior: Prior, rows: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the eigenvectors, the grid of variances, its probabilities, and the rotated means and shrinkage on it."""
    centering = np.append(-prior.mean, 1)
    centered = moments @ centering
    sd = prior.sd
    eigenvalues, eigenvectors = np.linalg.eigh(moments[:, :-1, :-1] * sd[:, :, None] * sd[:, None, :])
    eigenvalues = np.maximum(eigenvalues, 0)
    projections = ((centered[:, :-1] * sd)[:, None, :] @ eigenvectors)[:, 0]
    total = np.broadcast_to(centered @ centering, len(projections))
    variances, weights = _build_variance_grid(eigenvalues, projections, total, rows, prior.sigma_scale)
    shrinkage = 1 / (eigenvalues[:, None, :] + variances[:, :, None])
    return eigenvectors, variances, weights, projections[:, None, :] * shrinkage, shrinkage


def draw_posterior(sample: Sample, prior: Prior, count: int, seed: int) -> Floats:
    """Return at least `count` independent draws, divided equally among the bags, as `Estimate.draw_posterior` does."""
    moments = sample.moments if sample.bootstraps is None else sample.moments[1:]
    rng, size, draws = np.random.default_rng(seed), -(-count // len(moments)), []
    parts = _decompose_posterior(moments, prior, len(sample.y) - sample.fixed_count)
    for eigenvectors, variances, weights, means, shrinkage in zip(*parts, strict=True):
        indices = rng.choice(len(weights), size, p=weights)
        rotated = rng.normal(means[indices], np.sqrt(variances[indices, None] * shrinkage[indices]))
        draws.append(np.column_stack([prior.mean + prior.sd * (rotated @ eigenvectors.T), np.sqrt(variances[indices])]))
    return np.array(draws)


def compute_posterior(moments: Floats, prior: Prior, rows: int) -> Posterior:
    """Either `moments` or `prior` may be a stack. `rows` is the row count minus the number of fixed columns."""
    eigenvectors, variances, weights, conditional_means, shrinkage = _decompose_posterior(moments, prior, rows)
    sd = prior.sd
    rotated = (weights[:, None, :] @ conditional_means)[:, 0]
    deviations = conditional_means[0] - rotated[0]
    covariance = np.diag((weights[0] * variances[0]) @ shrinkage[0]) + deviations.T * weights[0] @ deviations
    rotation = sd[0][:, None] * eigenvectors[0]
    means = prior.mean + sd * (eigenvectors @ rotated[:, :, None])[:, :, 0]
    return Posterior(means, rotation @ covariance @ rotation.T, float(weights[0] @ np.sqrt(variances[0])))


def _build_variance_grid(
    eigenvalues: Floats, projections: Floats, total: Floats, rows: int, scale: float
) -> tuple[Floats, Floats]:
    """Return log-spaced values of sigma squared, and their posterior probabilities."""
    floor = 1e-12 * total + 1e-24
    variance = np.maximum(total / rows, floor)
    for _ in range(12):
        shrinkage = 1 / (eigenvalues + variance[:, None])
        rss = total - (projections**2 * shrinkage * (2 - eigenvalues * shrinkage)).sum(axis=1)
        dof = np.maximum(rows - (eigenvalues * shrinkage).sum(axis=1), 2)
        variance = np.maximum(rss / dof, floor)
    variances = variance[:, None] * np.exp(_GRID * np.sqrt(2 / dof)[:, None])
    shifted = eigenvalues[:, None, :] + variances[:, :, None]
    quadratic_form = np.maximum(total[:, None] - (projections[:, None, :] ** 2 / shifted).sum(axis=2), floor[:, None])
    deviance = (rows - projections.shape[1] - 1) * np.log(variances) + np.log(shifted).sum(axis=2)
    deviance += quadratic_form / variances + variances / scale**2
    weights = np.exp((deviance.min(axis=1, keepdims=True) - deviance) / 2)
    return variances, weights / weights.sum(axis=1, keepdims=True)


def select_prior(sample: Sample, candidates: Prior) -> int:
    """Return the index of the candidate whose posterior mean has the lowest in-sample squared error."""
    means = compute_posterior(sample.moments[:1], candidates, len(sample.y) - sample.fixed_count).means
    x, y = sample.partialled
    return int(((y - means @ x.T) ** 2).sum(axis=1).argmin())


def estimate_bayesian(sample: Sample, prior: Prior) -> Estimate:
    posterior = compute_posterior(sample.moments, prior, len(sample.y) - sample.fixed_count)
    return build_estimate(sample, posterior.means, posterior.covariance, {"sigma": posterior.sigma})


def build_estimate(sample: Sample, means: Floats, covariance: Floats, diagnostics: dict[str, float | str]) -> Estimate:
    """Build the estimate from the free columns' posterior `means`: the original series' first, then each bag's."""
    bags = sample.expand_bag_coefficients(means)
    coefficients, variance = sample.expand_coefficients(means[0]), float(diagnostics["sigma"]) ** 2
    return Estimate(coefficients, covariance=covariance, bags=bags, diagnostics=diagnostics, variance=variance)
