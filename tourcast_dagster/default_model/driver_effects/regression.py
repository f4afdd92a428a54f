"""One market's evidence: a robust regression of demand's past forecast errors on a driver's."""

from dataclasses import dataclass

import numpy as np

from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters
from tourcast_dagster.domain.series import Bools, Floats

_ITERATIONS = 6
# The median absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745


@dataclass(frozen=True)
class SlopeEstimate:
    """A normal approximation of the likelihood. The default has no information."""

    slope: float = 0.0
    variance: float = 1e12
    # The ratio of the standard deviations of demand's errors and of the driver's.
    sd_ratio: float = 0.0


def estimate_slope(
    demand_errors: Floats,
    driver_errors: Floats,
    disrupted: Bools,
    weights: Floats,
    overlap: int,
    params: DriverParameters,
) -> SlopeEstimate:
    """Fit Student-t errors by reweighted least squares. Arrays are horizon x target period; `weights` is by period.

    The variance is that of Newey and West (1987), over `overlap` periods, and at least that of independent periods.
    """
    is_valid = ~np.isnan(demand_errors + driver_errors)
    y, x = np.where(is_valid, demand_errors, 0), np.where(is_valid, driver_errors, 0)
    is_normal, freedom = is_valid & ~disrupted, params.degrees_of_freedom
    if not is_normal.any(axis=1).all() or np.abs(x[is_normal]).max() < 1e-9:
        return SlopeEstimate()
    # A disruption moves every series at once, so each of its errors counts as one standard deviation at most.
    disruption_variance = disrupted * y**2
    slope, robustness = 0.0, np.ones(y.shape)
    variances = _estimate_variances(y, is_normal, params) + disruption_variance
    for _ in range(_ITERATIONS):
        precisions = weights * robustness / variances
        slope = float((precisions * x * y).sum() / (precisions * x * x).sum())
        residuals = y - slope * x
        variances = _estimate_variances(residuals, is_normal, params) + disruption_variance
        robustness = (freedom + 1) / (freedom + residuals**2 / variances)
    information = (precisions * x * x).sum()
    scores = np.convolve((precisions * x * residuals).sum(axis=0), np.ones(overlap + 1))
    variance = max(scores @ scores / (overlap + 1) / information**2, 1 / information)
    sd_ratio = np.sqrt((y[is_normal] ** 2).sum() / (x[is_normal] ** 2).sum())
    # The reweighting understates the variance by the inverse of the Student-t efficiency.
    return SlopeEstimate(slope, params.variance_factor * variance * (freedom + 3) / (freedom + 1), float(sd_ratio))


def _estimate_variances(errors: Floats, is_normal: Bools, params: DriverParameters) -> Floats:
    """Return one robust variance per horizon, as a column."""
    ordered = np.sort(np.where(is_normal, np.abs(errors), np.inf), axis=1)
    medians = np.take_along_axis(ordered, is_normal.sum(axis=1, keepdims=True) // 2, axis=1)
    variances: Floats = (medians / _NORMAL_MEDIAN) ** 2 + params.min_error_sd**2
    return variances
