"""Exponential Almon weights on weekly search: b * sum of w(k) * search[k weeks back], w(k) ~ exp(t1 k + t2 k^2)."""

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import FitError
from tourcast_dagster.models.regression import least_squares
from tourcast_dagster.models.regression.estimator import Estimate, Sample
from tourcast_dagster.models.regression.least_squares import Criterion, compute_criterion, select_lag_orders

# Shapes from flat to a single spike, densest near flat. Lags are rescaled to [-1, 1].
_GRID_AXIS = np.sinh(np.linspace(-5, 5, 41))
_GRID = np.stack(np.meshgrid(_GRID_AXIS, _GRID_AXIS), axis=-1).reshape(-1, 2)
_LOCAL_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 7)] * 2), axis=-1).reshape(-1, 2)


def estimate_almon(sample: Sample, weeks: np.ndarray, criterion: Criterion | None) -> Estimate:
    """Fit least squares with Almon weights on the columns `weeks` (newest first), after selecting the other lags.

    Given the weights the model is linear, so the residual sum of squares is a cheap function of two parameters. A
    global grid search followed by local refinement minimizes it, and needs no starting value.
    """
    is_week = np.isin(np.arange(sample.free_count), weeks)
    others = ~is_week if criterion is None else select_lag_orders(sample, criterion, forced=is_week) & ~is_week
    (state,), (entered,) = least_squares.sweep_columns(sample.moments[:1], others)
    if len(weeks) < 3 or not (partial_moments := state[np.ix_(weeks, weeks)]).trace() > 0:
        raise FitError("weekly search has too little variation to estimate Almon weights")
    shape = _optimize_shape(partial_moments, state[weeks, -1])
    basis = _build_basis(len(weeks))
    weights = _compute_weights(shape, basis)
    # Regress on the weighted sum, then distribute its coefficient over the weeks.
    loadings = np.column_stack([np.eye(sample.free_count)[:, entered], np.zeros(sample.free_count)])
    loadings[weeks, -1] = weights
    columns = (*(sample.columns[index] for index in np.flatnonzero(entered)), sample.columns[weeks[0]])
    x = np.hstack([sample.x[:, : sample.free_count] @ loadings, sample.x[:, sample.free_count :]])
    reduced = Sample(x, sample.y, columns + sample.columns[sample.free_count :])
    coefficients = least_squares.estimate_ols(reduced).coefficients
    assert coefficients is not None
    coefficients = sample.expand_coefficients(loadings @ coefficients[: len(columns)])
    rss = ((sample.y - sample.x @ coefficients) ** 2).sum()
    # The two shape parameters are estimated too, so the gradients of the weights count as columns.
    gradients = np.zeros((sample.free_count, 2))
    gradients[weeks] = (weights * (basis - (basis @ weights)[:, None])).T
    jacobian = np.hstack([loadings, gradients])
    inverse = np.linalg.pinv(jacobian.T @ sample.moments[0, :-1, :-1] @ jacobian, rcond=1e-12, hermitian=True)
    count = np.asarray(jacobian.shape[1])
    half_width = (len(weeks) - 1) / 2
    theta1, theta2 = float(shape[0] - 2 * shape[1]) / half_width, float(shape[1]) / half_width**2
    dof = max(len(sample.y) - sample.fixed_count - count, 1)
    covariance = jacobian @ inverse @ jacobian.T * rss / dof
    aic, bic = float(compute_criterion(sample, rss, count, "aic")), float(compute_criterion(sample, rss, count, "bic"))
    diagnostics = {"almon_theta1": theta1, "almon_theta2": theta2}
    return Estimate(
        coefficients,
        covariance=covariance,
        aic=aic,
        bic=bic,
        diagnostics=diagnostics,
        variance=float(rss / dof),
        week_columns=weeks,
    )


def _build_basis(count: int) -> Floats:
    lags = np.linspace(-1, 1, count)
    return np.array([lags, lags**2])


def _compute_weights(shapes: Floats, basis: Floats) -> Floats:
    exponents = shapes @ basis
    weights = np.exp(exponents - exponents.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _optimize_shape(moments: Floats, cross_moments: Floats) -> Floats:
    basis = _build_basis(len(moments))

    def select_shape(shapes: Floats) -> int:
        weights = _compute_weights(shapes, basis)
        variation = ((weights @ moments) * weights).sum(axis=1)
        return int(((weights @ cross_moments) ** 2 / np.maximum(variation, 1e-12 * moments.trace())).argmax())

    shape = _GRID[select_shape(_GRID)]
    step = 0.3 * max(np.abs(shape).max(), 1)
    for _ in range(60):
        candidates = np.clip(shape + step * _LOCAL_GRID, _GRID_AXIS[0], _GRID_AXIS[-1])
        best_index = select_shape(candidates)
        # If the optimum is on the edge of the local grid, move the grid before reducing `step`.
        step *= 1 if np.abs(candidates[best_index] - shape).max() > 0.99 * step else 0.5
        shape = candidates[best_index]
        if step < 1e-4:
            break
    return shape
