"""Numba kernels for seasonal ARIMA residuals: exact (Kalman filter) and conditional (for the order search).

`shape` is (p, q, P, Q, season). The parameters, `partials`, are the partial autocorrelations of those four polynomials
in that order, so box bounds cover exactly the stationary and invertible models. A lag polynomial is an array that
starts with 1.
"""

import math

import numpy as np
from numba import njit

from tourcast_dagster.domain.series import Floats

Shape = tuple[int, int, int, int, int]

_kernel = njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
DIFFERENCE_STEP = 1e-6
# Up to rounding error, a period's diffuse variance is either 0 or of order 1.
_DIFFUSE_TOLERANCE = 1e-6


@_kernel
def expand_polynomial(
    partials: Floats, start: int, count: int, seasonal_start: int, seasonal_count: int, season: int
) -> Floats:
    """Multiply a regular and a seasonal polynomial, whose `partials` begin at `start` and `seasonal_start`."""
    factors = np.zeros((2, count + seasonal_count + 1))
    for row in range(2):
        factors[row, 0] = 1.0
        for k in range(1, (seasonal_count if row else count) + 1):
            partial = partials[(seasonal_start if row else start) + k - 1]
            for j in range(k // 2 + 1):
                low, high = factors[row, j], factors[row, k - j]
                factors[row, j], factors[row, k - j] = low - partial * high, high - partial * low
    product = np.zeros(count + season * seasonal_count + 1)
    for i in range(count + 1):
        for j in range(seasonal_count + 1):
            product[i + season * j] += factors[0, i] * factors[1, j]
    return product


@_kernel
def linearize_css(differences: Floats, observed: Floats, partials: Floats, shape: Shape) -> Floats:
    """Return a row per period: the residual's derivatives, then the residual. Presample values are zero.

    `observed` is 1 for an observed period; in a missing period both it and `differences` are 0.
    """
    p, q, seasonal_p, seasonal_q, season = shape
    size, length, max_lag = len(partials), len(differences), q + season * seasonal_q
    rows, perturbed = np.zeros((length, size + 1)), np.zeros(size)
    errors, lags = np.zeros(max_lag + length), np.zeros(max_lag)
    for k in range(size, -1, -1):
        for j in range(size):
            perturbed[j] = partials[j] + (DIFFERENCE_STEP if j == k else 0.0)
        ar = expand_polynomial(perturbed, 0, p, p + q, seasonal_p, season)
        ma = expand_polynomial(perturbed, p, q, p + q + seasonal_p, seasonal_q, season)
        for t in range(length):
            errors[max_lag + t] = differences[t]
        for lag in range(1, len(ar)):
            if ar[lag]:
                shifted = errors[max_lag + lag :]
                for t in range(len(shifted)):
                    shifted[t] += ar[lag] * differences[t]
        lag_count = 0
        for lag in range(max_lag, 0, -1):
            if ma[lag]:
                lags[lag_count] = lag
                lag_count += 1
        for t in range(length):
            error = errors[max_lag + t]
            for j in range(lag_count):
                lag = int(lags[j])
                error -= ma[lag] * errors[max_lag + t - lag]
            errors[max_lag + t] = error = error * observed[t]
            rows[t, k] = error if k == size else (error - rows[t, size]) * (1 / DIFFERENCE_STEP)
    return rows


@_kernel
def whiten_columns(
    columns: Floats, ar: Floats, ma: Floats, difference: Floats, state_output: Floats
) -> tuple[Floats, float, int]:
    """Return each column's standardized one-step errors, the sum of their log variances, and their count.

    The first column is the series (NaN if missing); the others are regressors. The state is in Harvey's form, includes
    the differencing, and has an exact diffuse initialization (Durbin and Koopman, 2012, section 5.2). Diffuse periods
    yield no error. If `state_output` has rows, row t receives the series' state before period t, once the diffuse phase
    has ended.
    """
    length, width = columns.shape
    diffuse_rank = len(difference) - 1
    size = max(len(ar) - 1 + diffuse_rank, len(ma))
    transition, loading, zero_loading = np.zeros(size + 1), np.zeros(size + 1), np.zeros(size + 1)
    for i in range(len(ar)):
        for j in range(i == 0, len(difference)):
            transition[i + j - 1] -= ar[i] * difference[j]
    for i in range(len(ma)):
        loading[i] = ma[i]
    variance, diffuse = _compute_stationary_covariance(ar, ma, size), np.zeros((size + 1, size + 1))
    for k in range(diffuse_rank):
        for i in range(len(ar)):
            for j in range(i, len(ar)):
                diffuse[k + i, j - i] += ar[i] * ar[j]

    states, gain, errors = np.zeros((width, size + 1)), np.zeros(size + 1), np.zeros((length, width))
    log_det, count, active = 0.0, 0, size
    for t in range(length):
        missing = math.isnan(columns[t, 0])
        # Skip leading missing values: there is no state yet, and the diffuse variance would become ill-conditioned.
        if missing and diffuse_rank and diffuse_rank == len(difference) - 1:
            continue
        is_diffuse = not missing and diffuse_rank > 0 and diffuse[0, 0] > _DIFFUSE_TOLERANCE
        source, inverse_sd = diffuse if is_diffuse else variance, 0.0
        for i in range(size):
            gain[i] = transition[i] if missing else -source[0, i + 1] / source[0, 0]
        if not missing and not is_diffuse:
            inverse_sd = 1 / math.sqrt(variance[0, 0])
            log_det += math.log(variance[0, 0])
            count += 1
        for k in range(width):
            value = states[k, 0] if missing else columns[t, k]
            error = value - states[k, 0]
            errors[t, k] = error * inverse_sd
            for i in range(size):
                states[k, i] = states[k, i + 1] + transition[i] * value - gain[i] * error
        if diffuse_rank:
            _update_covariance(diffuse, gain, zero_loading, size)
        # Each observation zeroes one more row of the covariance, down to the rows of the MA terms.
        active = size if missing or diffuse_rank else active
        _update_covariance(variance, gain, loading, active)
        active = active if missing or diffuse_rank else max(active - 1, len(ma))
        diffuse_rank -= is_diffuse
        if len(state_output) and not diffuse_rank:
            for i in range(size):
                state_output[t + 1, i] = states[0, i]
    return errors, log_det, count


@_kernel
def _update_covariance(variance: Floats, gain: Floats, loading: Floats, active: int) -> None:
    """Set P to L P L' + loading loading', where L shifts the state up and adds `gain` times its first element.

    P[i, i + j] is stored at `variance[i, j]`. The last row is scratch space.
    """
    scratch = len(variance) - 1
    for i in range(active):
        variance[scratch, i] = variance[0, i + 1] + gain[i] * variance[0, 0] / 2
    for i in range(active):
        first, row_gain, row_loading = variance[scratch, i], gain[i], loading[i]
        for j in range(np.uint64(active - i)):
            k = np.uint64(i) + j
            below = variance[i + 1, j] if i + 1 < scratch else 0.0
            variance[i, j] = below + row_gain * variance[scratch, k] + first * gain[k] + row_loading * loading[k]


@_kernel
def _compute_stationary_covariance(ar: Floats, ma: Floats, size: int) -> Floats:
    """Return the ARMA state covariance for unit innovation variance, in the layout of `_update_covariance`."""
    p, q = len(ar) - 1, len(ma) - 1
    # Autocovariances of the AR part alone, by the backward and then the forward Levinson recursion.
    orders, ar_covariances = np.zeros((p + 1, p + 1)), np.zeros(p + q + 1)
    ar_covariances[0] = 1.0
    for j in range(p + 1):
        orders[p, j] = ar[j]
    for k in range(p, 0, -1):
        inflation = 1 / (1 - orders[k, k] * orders[k, k])
        ar_covariances[0] *= inflation
        for j in range(1, k):
            orders[k - 1, j] = (orders[k, j] - orders[k, k] * orders[k, k - j]) * inflation
    for k in range(1, p + q + 1):
        for j in range(1, min(k, p) + 1):
            ar_covariances[k] -= orders[min(k, p), j] * ar_covariances[k - j]

    covariances, responses, transition = np.zeros(p + 1), np.zeros(q + 1), np.zeros(size + 1)
    for i in range(q + 1):
        responses[i] = ma[i]
        for j in range(1, min(i, p) + 1):
            responses[i] -= ar[j] * responses[i - j]
        for j in range(q + 1):
            if ma[i] * ma[j]:
                for k in range(p + 1):
                    covariances[k] += ma[i] * ma[j] * ar_covariances[abs(k + i - j)]
    cross = np.zeros(size + 1)
    for i in range(size):
        transition[i] = -ar[i + 1] if i < p else 0.0
        for j in range(i, p):
            cross[i] -= ar[j + 1] * covariances[j - i + 1]
        for j in range(i, q + 1):
            cross[i] += ma[j] * responses[j - i]
    variance = np.zeros((size + 1, size + 1))
    for i in range(size - 1, -1, -1):
        for k in range(i, size):
            total = variance[i + 1, k - i] + (ma[i] * ma[k] if k <= q else 0.0)
            total += transition[i] * (cross[k + 1] + transition[k] * covariances[0]) + cross[i + 1] * transition[k]
            variance[i, k - i] = total
    return variance
