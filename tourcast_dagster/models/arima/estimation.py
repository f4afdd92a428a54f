"""Exact maximum likelihood estimation of a regression with seasonal ARIMA errors (Box and Jenkins, 1970).

phi(B) Phi(B^m) (1 - B)^d (1 - B^m)^D (y[t] - x[t] beta) = theta(B) Theta(B^m) e[t]
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.arima.kernel import DIFFERENCE_STEP, linearize_css, whiten_columns
from tourcast_dagster.models.arima.order import Order, difference_series, fill_unobserved_seasons
from tourcast_dagster.models.arima.prediction import ArimaFit
from tourcast_dagster.models.interface import FitError
from tourcast_dagster.models.numerics.levenberg_marquardt import minimize_rss, select_best_optimum
from tourcast_dagster.models.numerics.likelihood import Likelihood, compute_scale

Indices = NDArray[np.intp]

_MAX_PARTIAL = 0.999
# The exact likelihood has zero gradient at an MA unit root, so an optimizer started there would not move.
_MAX_INITIAL_PARTIAL = 0.9
_TOLERANCE = 1e-3
_CSS_TOLERANCE = 1e-2
# A regressor is dropped when its residual on the preceding ones is below this fraction of its norm.
_COLLINEARITY_TOLERANCE = 1e-6
_NO_STATES = np.empty((0, 0))
_UNIT_POLYNOMIAL = np.ones(1)


def build_airline_order(season: int) -> Order:
    """Return the order of Box and Jenkins' airline model, ARIMA(0,1,1)(0,1,1)[season]."""
    return Order(0, 1, 1, 0, 1, 1, season)


def fit_arima(values: Floats, order: Order, regressors: Floats | None = None, start: Floats | None = None) -> ArimaFit:
    """Fit `order` to `values` (NaN if missing). `regressors` has a row per period; `start` is the initial partials."""
    regression = ScaledRegression(values, order, regressors)
    bound = np.full(order.term_count, _MAX_PARTIAL)
    starts = _generate_starts(regression.compute_errors(), order) if start is None else [start]
    points = (np.clip(point, -_MAX_INITIAL_PARTIAL, _MAX_INITIAL_PARTIAL) for point in starts)
    optima = (minimize_rss(regression.linearize, point, -bound, bound, _TOLERANCE) for point in points)
    partials, rss = select_best_optimum(optima)
    if not math.isfinite(rss):
        raise FitError(f"the likelihood of {order.name} is not finite for this series")
    return regression.build_fit(partials)


def _generate_starts(errors: Floats, order: Order) -> Iterator[Floats]:
    """Yield the CSS estimate and, if the AR and MA polynomials can nearly cancel, both ends of that likelihood ridge.

    The likelihood often has a second mode there, which the conditional sum of squares (CSS) does not show.
    """
    conditional = minimize_css(*difference_series(errors, order), order, np.zeros(order.term_count))[0]
    yield conditional
    for sign in (1, -1) if order.p and order.q else ():
        start = conditional.copy()
        start[: order.p + order.q] = 0
        start[0], start[order.p] = 0.6 * sign, _MAX_INITIAL_PARTIAL * sign
        yield start


def minimize_css(differences: Floats, observed: Floats, order: Order, start: Floats) -> tuple[Floats, float]:
    """Return the partials that minimize the conditional sum of squares, a fast likelihood proxy, and that sum."""
    bound, shape = np.full(order.term_count, _MAX_PARTIAL), order.shape
    return minimize_rss(lambda x: linearize_css(differences, observed, x, shape), start, -bound, bound, _CSS_TOLERANCE)


class ScaledRegression:
    """A scaled series and its identifiable regressors, whose coefficients are concentrated out of the likelihood."""

    def __init__(self, values: Floats, order: Order, regressors: Floats | None) -> None:
        self.values, self.order, self.difference, self.scale = values, order, order.difference, compute_scale(values)
        exogenous = np.empty((len(values), 0)) if regressors is None else regressors
        observed = ~np.isnan(values)
        if not np.isfinite(exogenous[observed]).all():
            raise FitError("a regressor is missing in a period with observed demand")
        # If `order.constant` is false its column is zero, and is dropped as collinear.
        self.design = np.column_stack([order.build_trend(len(values)) * order.constant, exogenous])
        column_scales = np.abs(self.design[observed]).max(axis=0)
        column_scales[column_scales == 0] = 1
        columns = np.column_stack([values / self.scale, self.design / column_scales])
        columns = fill_unobserved_seasons(np.ascontiguousarray(columns, dtype=np.float64), order)
        whitened, _, count = whiten_columns(columns, _UNIT_POLYNOMIAL, _UNIT_POLYNOMIAL, self.difference, _NO_STATES)
        self.kept_indices = _find_independent_columns(whitened[:, 1:])
        self.column_scales = column_scales[self.kept_indices]
        self.columns = np.ascontiguousarray(columns[:, [0, *(self.kept_indices + 1)]])
        self.parameter_count = order.term_count + len(self.kept_indices) + 1
        if (observed_count := int(observed.sum())) < (required := len(self.difference) + self.parameter_count):
            suffix = " with regressors" if self.design.shape[1] > 1 else ""
            raise FitError(f"{order.name}{suffix} requires {required} observations; got {observed_count}")
        if np.count_nonzero(~np.isnan(columns[:, 0])) - count < len(self.difference) - 1:
            raise FitError(f"the series has too many missing values for the differencing of {order.name}")

    def compute_errors(self) -> Floats:
        """Return the scaled series minus a regression that ignores the ARMA terms."""
        if not len(self.kept_indices):
            return self.columns[:, 0]
        whitened = whiten_columns(self.columns, _UNIT_POLYNOMIAL, _UNIT_POLYNOMIAL, self.difference, _NO_STATES)[0]
        return self.columns[:, 0] - self.columns[:, 1:] @ _solve_least_squares(whitened)[0]

    def linearize(self, partials: Floats) -> Floats:
        rows = np.empty((len(self.columns), len(partials) + 1))
        rows[:, -1] = residuals = self._compute_residuals(partials)
        for k in range(len(partials)):
            perturbed = partials.copy()
            perturbed[k] += DIFFERENCE_STEP
            rows[:, k] = (self._compute_residuals(perturbed) - residuals) / DIFFERENCE_STEP
        return rows

    def _compute_residuals(self, partials: Floats) -> Floats:
        """Return residuals scaled so that minimizing their sum of squares maximizes the likelihood (Ansley, 1979)."""
        ar, ma = self.order.expand_polynomials(partials)
        whitened, log_det, count = whiten_columns(self.columns, ar, ma, self.difference, _NO_STATES)
        if not math.isfinite(log_det):
            return np.full(len(whitened), np.nan)
        return _solve_least_squares(whitened)[1] * math.exp(log_det / count / 2)

    def build_fit(self, partials: Floats) -> ArimaFit:
        ar, ma = self.order.expand_polynomials(partials)
        whitened, log_det, count = whiten_columns(self.columns, ar, ma, self.difference, _NO_STATES)
        weights, residuals = _solve_least_squares(whitened)
        rss = float(residuals @ residuals)
        sigma = math.sqrt(rss / (count - self.parameter_count + 1)) * self.scale
        coefficients, std_errors = np.zeros(self.design.shape[1]), np.full(self.design.shape[1], np.nan)
        coefficients[self.kept_indices] = weights * self.scale / self.column_scales
        variances = np.diag(np.linalg.inv(whitened[:, 1:].T @ whitened[:, 1:]))
        std_errors[self.kept_indices] = sigma * np.sqrt(variances) / self.column_scales

        likelihood = Likelihood.from_rss(rss * math.exp(log_det / count), self.scale, count, self.parameter_count)
        constant, slopes, mean = coefficients[0], coefficients[1:], self.design @ coefficients
        return ArimaFit(self.order, likelihood, partials, slopes, std_errors[1:], constant, sigma, self.values, mean)


def _solve_least_squares(whitened: Floats) -> tuple[Floats, Floats]:
    """Regress the first column on the others; return the coefficients and the residuals."""
    if whitened.shape[1] == 1:
        return np.empty(0), whitened[:, 0]
    gram = whitened.T @ whitened
    # A single regressor (the drift) is the common case, and a division is faster than a LAPACK call.
    weights = np.empty(len(gram) - 1)
    weights[:] = gram[1, 0] / gram[1, 1] if len(gram) == 2 else np.linalg.solve(gram[1:, 1:], gram[1:, 0])
    return weights, whitened[:, 0] - whitened[:, 1:] @ weights


def _find_independent_columns(columns: Floats) -> Indices:
    """Return the indices of the columns linearly independent of the preceding ones. Inputs are scaled to at most 1."""
    kept, basis = [], np.empty((len(columns), 0))
    for k, column in enumerate(columns.T):
        residual = column - basis @ (basis.T @ column)
        residual -= basis @ (basis.T @ residual)
        if (norm := math.sqrt(residual @ residual)) > _COLLINEARITY_TOLERANCE * max(1, math.sqrt(column @ column)):
            kept.append(k)
            basis = np.column_stack([basis, residual / norm])
    return np.array(kept, dtype=np.intp)
