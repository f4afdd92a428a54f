"""Bound-constrained Levenberg-Marquardt least squares, for the ETS and ARIMA likelihoods.

One iteration of SciPy's `least_squares` takes longer than a whole fit of these likelihoods.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numba import njit

from tourcast_dagster.domain.series import Floats

# On a series scaled to about 1, a mean squared error below this is rounding error: such fits are all exact.
MIN_MSE = 1e-16
_IDENTIFICATION_TOLERANCE = 1e-13
_MAX_STEPS = 100


def minimize_rss(
    linearize: Callable[[Floats], Floats], start: Floats, lower: Floats, upper: Floats, tolerance: float
) -> tuple[Floats, float]:
    """Return a local minimum of the residual sum of squares (RSS) and that RSS, infinite if `start` is infeasible.

    `linearize` returns a row per residual: its derivatives, then its value (NaN if the parameters are infeasible).
    Iteration stops when a step's predicted gain in log likelihood is below `tolerance`.
    """
    point, rows = start, linearize(start)
    gram = rows.T @ rows
    if not gram[-1, -1] < np.inf:
        return start, np.inf
    damping = 1e-3
    for _ in range(_MAX_STEPS):
        rss = gram[-1, -1]
        trial = point.copy()
        predicted_reduction = _apply_step(gram, trial, lower, upper, damping)
        if rss < MIN_MSE * len(rows) or not predicted_reduction * len(rows) > 2 * tolerance * rss:
            break
        rows = linearize(trial)
        trial_gram = rows.T @ rows
        gain_ratio = (rss - trial_gram[-1, -1]) / predicted_reduction
        if gain_ratio > 0:
            point, gram = trial, trial_gram
            damping *= max(0.2, 1 - (2 * min(gain_ratio, 1) - 1) ** 3)
        else:
            damping = max(5 * damping, 0.05)
    return point, float(gram[-1, -1])


def select_best_optimum(optima: Iterable[tuple[Floats, float]]) -> tuple[Floats, float]:
    """Return the result of `minimize_rss` with the lowest RSS; the first one if several tie up to rounding error."""
    candidates = list(optima)
    min_rss = min(rss for _, rss in candidates)
    return next(optimum for optimum in candidates if optimum[1] <= min_rss * (1 + 1e-9))


@njit(cache=True, error_model="numpy")
def _apply_step(gram: Floats, point: Floats, lower: Floats, upper: Floats, damping: float) -> float:
    """Update `point` by a damped Gauss-Newton step, and return the predicted reduction in RSS.

    A parameter that reaches a bound joins the active set, and the step is solved again for the others.
    """
    size = len(point)
    step, active, system = np.zeros(size), np.zeros(size), np.zeros((size, size + 1))
    for i in range(size):
        gradient = gram[i, size]
        # The derivative of an unidentified parameter is only rounding error, so the parameter is held fixed.
        unidentified = gram[i, i] <= _IDENTIFICATION_TOLERANCE * gram[size, size]
        if unidentified or (point[i] <= lower[i] and gradient >= 0) or (point[i] >= upper[i] and gradient <= 0):
            active[i] = 1
    for _ in range(size):
        for i in range(size):
            for j in range(size + 1):
                system[i, j] = 0.0 if active[i] else gram[i, j]
            system[i, i] = 1.0 if active[i] else gram[i, i] * (1 + 1e-10 + damping)
            system[i, size] = step[i] if active[i] else -gram[i, size]
        for i in range(size):
            for row in range(i + 1, size):
                ratio = system[row, i] / system[i, i]
                for j in range(i, size + 1):
                    system[row, j] -= ratio * system[i, j]
        blocking, step_length = -1, 1.0
        for i in range(size - 1, -1, -1):
            total = system[i, size]
            for j in range(i + 1, size):
                total -= system[i, j] * system[j, size]
            target = system[i, size] = total / system[i, i]
            slack = (upper[i] if target > step[i] else lower[i]) - point[i] - step[i]
            if not active[i] and abs(slack) < step_length * abs(target - step[i]):
                blocking, step_length = i, abs(slack / (target - step[i]))
        for i in range(size):
            step[i] += step_length * (system[i, size] - step[i])
        if blocking < 0:
            break
        active[blocking] = 1
    predicted_reduction = 0.0
    for i in range(size):
        predicted_reduction -= 2 * step[i] * gram[i, size]
        for j in range(size):
            predicted_reduction -= step[i] * gram[i, j] * step[j]
        point[i] += step[i]
        if point[i] < lower[i] + 1e-12:
            point[i] = lower[i]
        if point[i] > upper[i] - 1e-12:
            point[i] = upper[i]
    return predicted_reduction
