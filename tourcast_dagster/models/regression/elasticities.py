"""Long-run elasticities of a fitted regression, with delta-method intervals.

With one equation a driver's long-run effect is b / (1 - a), where b and a are the sums of the driver's and the
autoregressive coefficients. With one equation per month of the quarter, a is a 3 x 3 matrix, and the three effects are
averaged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.models.interface import Effect, Role
from tourcast_dagster.models.regression.design import DesignMatrix, Scale
from tourcast_dagster.models.regression.estimator import Estimate, Sample

_Z95 = 1.959964
# If the autoregressive coefficients sum to more than this, demand is nearly integrated and b / (1 - a) is noise.
_MAX_PERSISTENCE = 0.98


@dataclass(frozen=True, eq=False)
class _Equation:
    """An equation's estimates for the free columns."""

    coefficients: Floats
    covariance: Floats | None
    inclusion: Floats | None
    # Each column's driver index, or -1 for a lag of demand.
    drivers: np.ndarray
    # Column x equation: 1 where a lag of demand falls on that equation's month.
    lag_equations: Floats

    def compute_variance(self, gradient: Floats) -> float:
        return np.nan if self.covariance is None else float(gradient @ self.covariance @ gradient)


def compute_effects(
    layout: DesignMatrix, samples: Sequence[Sample], estimates: Sequence[Estimate]
) -> tuple[Effect, ...]:
    equations = []
    for number, (sample, estimate) in enumerate(zip(samples, estimates, strict=True)):
        if estimate.coefficients is None:
            return ()
        columns = sample.columns[: sample.free_count]
        drivers = np.array([-1 if column.driver is None else column.driver for column in columns], dtype=int)
        months = np.eye(len(samples))[[(number - column.lag) % len(samples) for column in columns]]
        free = estimate.mean_coefficients[: sample.free_count]
        lag_equations = months * (drivers < 0)[:, None]
        equations.append(_Equation(free, estimate.covariance, estimate.inclusion, drivers, lag_equations))
    multiplier = _compute_multiplier(equations)
    demand_derivative = _compute_log_derivative(layout.scale, layout.market.demand)
    result = []
    for name, indices in _group_driver_indices(layout).items():
        scale, series = layout.driver_scales[indices[0]], layout.market.drivers[indices[0]].series
        unit = _compute_log_derivative(scale, series) / demand_derivative
        values = _compute_effect(equations, indices, multiplier, unit)
        result.append(Effect(name, *(float(value) if np.isfinite(value) else None for value in values)))
    return tuple(result)


def _compute_multiplier(equations: Sequence[_Equation]) -> Floats:
    """Return 1 / (1 - a), or NaN if a is not significantly below 1, where the ratio has no bounded interval."""
    feedback = np.array([equation.coefficients @ equation.lag_equations for equation in equations])
    variance = abs(np.nansum([equation.compute_variance(equation.lag_equations.sum(axis=1)) for equation in equations]))
    if np.linalg.eigvals(feedback).real.max() >= min(_MAX_PERSISTENCE, 1 - _Z95 * np.sqrt(variance) / len(equations)):
        return np.full(feedback.shape, np.nan)
    return np.linalg.inv(np.eye(len(equations)) - feedback)


def _compute_effect(equations: Sequence[_Equation], indices: list[int], multiplier: Floats, unit: float) -> list[float]:
    """Return the numeric fields of an `Effect`, NaN where unknown."""
    parts = [(equation, (equation.drivers[:, None] == indices).any(axis=1)) for equation in equations]
    sums = np.array([equation.coefficients[mask].sum() for equation, mask in parts])
    response = multiplier @ sums
    variance = sum(
        equation.compute_variance(share * (equation.lag_equations @ response + mask))
        for share, (equation, mask) in zip(multiplier.mean(axis=0), parts, strict=True)
    )
    elasticity = response.mean() * unit
    # A dropped driver has variance 0, which must not be reported as a zero-width interval.
    margin = _Z95 * np.sqrt(variance) * unit if variance > 0 else np.nan
    inclusion = [equation.inclusion[mask].max(initial=0) for equation, mask in parts if equation.inclusion is not None]
    return [sums.mean(), elasticity, elasticity - margin, elasticity + margin, max(inclusion, default=np.nan)]


def _group_driver_indices(layout: DesignMatrix) -> dict[str, list[int]]:
    """Return driver indices by name. The four weekly search series count as one driver."""
    indices: dict[str, list[int]] = {}
    for term in layout.design.terms:
        driver = layout.market.drivers[term.driver]
        name = Role.SEARCH_WEEK.value if driver.role is Role.SEARCH_WEEK else driver.name
        indices.setdefault(name, []).append(term.driver)
    return indices


def _compute_log_derivative(scale: Scale, series: Series) -> float:
    """Return the derivative of the transformed variable with respect to log `series`, at its recent level."""
    if scale.log and not scale.offset:
        return 1.0
    recent: Floats = series.values[~np.isnan(series.values)][-int(series.frequency.periods_per_year) :]
    level = float(recent.mean())
    if level <= 0 or recent.min() < 0:
        return np.nan
    return level / (level + scale.offset) if scale.log else level
