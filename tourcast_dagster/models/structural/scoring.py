"""One step of average-information scoring (Gilmour, Thompson and Cullis, 1995) toward the posterior mode."""

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.structural.parameters import ScoringParameters


def update_variances(
    variances: Floats,
    prior_log_variances: Floats,
    estimates: Floats,
    traces: Floats,
    weights: Floats,
    precision: Floats,
    params: ScoringParameters,
) -> Floats:
    """`estimates` is component x period; `traces` holds the trace of each component's covariance times `precision`."""
    prior_precision, current = 1 / (2 * params.log_scale_sd) ** 2, np.log(variances)
    gradient = (estimates @ weights - traces) / 2 - prior_precision * (current - prior_log_variances)
    information = estimates @ precision @ estimates.T / 2 + (prior_precision + params.damping) * np.eye(len(estimates))
    step = np.clip(np.linalg.solve(information, gradient), -params.max_step, params.max_step)
    updated: Floats = np.exp(current + step)
    return updated


def sum_from_end(values: Floats) -> Floats:
    """Return the sum of each value and all later values."""
    return np.cumsum(values[::-1])[::-1]
