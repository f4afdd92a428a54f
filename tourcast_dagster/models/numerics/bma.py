"""Bayesian model averaging over subsets of regressors, under Zellner's g-prior.

    p(M | y)  ~  p(M) (1 + g)^((n - 1 - k) / 2) (1 + g (1 - R2))^(-(n - 1) / 2)

The priors are those of Liang, Paulo, Molina, Clyde and Berger (2008) and Ley and Steel (2009), with the defaults of R's
`BMS`, and the samplers those of Madigan and York (1995).
"""

from dataclasses import dataclass
from math import lgamma, log
from typing import Literal

import numpy as np
from pydantic import Field

from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.series import Bools, Floats


class SamplerOptions(Section):
    model_prior: Literal["uniform", "binomial", "beta_binomial"] = Field(
        "beta_binomial", description="The prior over models."
    )
    expected_size: float = Field(
        5, gt=0, description="The prior's mean number of terms, up to half of them. The uniform prior ignores it."
    )
    sampler: Literal["birth_death", "reversible_jump"] = Field(
        "reversible_jump", description="Add or drop one term a draw, or also swap two."
    )
    g_prior: Literal["fixed", "empirical_bayes", "hyper"] = Field("fixed", description="How Zellner's g is set.")
    g: float | None = Field(None, gt=0, description="The fixed g. Without it, the number of rows.")
    draws: int = Field(400_000, ge=100, le=10**9, description="Draws kept, after a tenth as many are discarded.")
    top_models: int = Field(200, ge=1, le=10_000, description="How many of the best models are averaged.")
    seed: int = Field(0, ge=0, lt=2**32, description="The seed of the chain.")


@dataclass(frozen=True, eq=False)
class Posterior:
    # The posterior mean over the top models, with 0 where a model excludes the column.
    coefficients: Floats
    # The fraction of draws that include each column, and that have each model size.
    inclusion: Floats
    sizes: Floats
    # The top models, best first: their columns, renormalized exact probabilities, and visit frequencies.
    models: Bools
    weights: Floats
    visits: Floats
    acceptance: float

    @property
    def mean_size(self) -> float:
        return float(self.sizes @ np.arange(len(self.sizes)))

    @property
    def convergence(self) -> float:
        """The correlation of the top models' visit frequencies and exact probabilities; near 1 if the chain mixed."""
        if not np.ptp(self.visits) or not np.ptp(self.weights):
            return float(len(self.weights) == 1)
        return float(np.corrcoef(self.visits, self.weights)[0, 1])


def sample_posterior(target: Floats, columns: Floats, row_count: int, options: SamplerOptions) -> Posterior:
    """Sample the posterior over models for a centered `target` and centered, non-constant `columns`.

    `row_count` is their length minus the number of non-constant controls that were partialled out of them.
    """
    from tourcast_dagster.models.numerics import bma_kernel as kernel

    augmented = np.column_stack([columns, target])
    norms = np.linalg.norm(augmented, axis=0)
    augmented /= norms
    gram, count, top_count = augmented.T @ augmented, columns.shape[1], options.top_models
    # With nearly as many terms as rows every model fits perfectly, and the chain would be absorbed there.
    max_size = max(min(count, row_count // 2, row_count - 4), 0)
    g_prior = {
        "fixed": (kernel.FIXED, float(options.g or row_count)),
        "empirical_bayes": (kernel.EMPIRICAL_BAYES, 0.0),
        "hyper": (kernel.HYPER, 2 + 2 / row_count),
    }[options.g_prior]
    scores, visits, models = np.full(top_count, -np.inf), np.zeros(top_count), np.zeros((top_count, count), dtype=bool)
    included, sizes, burn_in = np.zeros(count), np.zeros(max_size + 1), options.draws // 10
    accepted_count = kernel.run_chain(
        gram,
        row_count,
        _compute_log_prior(count, max_size, options),
        g_prior,
        options.sampler == "reversible_jump",
        burn_in,
        options.draws,
        options.seed,
        np.random.default_rng(0).integers(2**63, size=count),
        (np.arange(count), np.arange(count), np.zeros((max_size, max_size)), np.zeros(max_size), np.zeros(max_size)),
        (np.zeros(top_count, dtype=np.int64), scores, visits, models),
        (included, sizes),
    )
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(visits)]
    weights = np.exp(scores[order] - scores.max())
    weights /= weights.sum()
    coefficients = np.zeros(count)
    for model, weight in zip(models[order], weights, strict=True):
        if len(indices := np.flatnonzero(model)):
            beta = np.linalg.solve(gram[indices[:, None], indices], gram[indices, -1])
            shrinkage = kernel.compute_shrinkage(1 - beta @ gram[indices, -1], len(indices), row_count, *g_prior)
            coefficients[indices] += weight * beta * shrinkage
    return Posterior(
        coefficients * norms[-1] / norms[:-1],
        included / options.draws,
        sizes / options.draws,
        models[order],
        weights,
        visits[order] / options.draws,
        accepted_count / (burn_in + options.draws),
    )


def _compute_log_prior(count: int, max_size: int, options: SamplerOptions) -> Floats:
    """Return the unnormalized log prior of one model of each size."""
    sizes, expected = np.arange(max_size + 1, dtype=np.float64), min(options.expected_size, count / 2)
    if options.model_prior == "beta_binomial":
        return np.array([lgamma(1 + size) + lgamma((count - expected) / expected + count - size) for size in sizes])
    return sizes * (log(expected / (count - expected)) if options.model_prior == "binomial" else 0.0)
