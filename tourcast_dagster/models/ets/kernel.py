"""The ETS recursion with forward-mode derivatives: `d_x` is the gradient of `x` with respect to the parameters."""

import math

import numpy as np
from numba import njit

from tourcast_dagster.domain.series import Floats

# Indices into the parameter vector. The coefficients of the initial seasonal basis start at SEASON.
ALPHA, BETA_SHARE, GAMMA_SHARE, PHI, LEVEL, SLOPE, SEASON = range(7)


@njit(cache=True, error_model="numpy", fastmath={"contract"})
def run_recursion(
    values: Floats, parameters: Floats, basis: Floats, relative_error: bool, is_multiplicative: bool, states: Floats
) -> Floats:
    """Return a row per observation: the residual's derivatives, then the residual (NaN if `parameters` is infeasible).

    beta = BETA_SHARE * alpha and gamma = GAMMA_SHARE * (1 - alpha). Relative errors are multiplied by the geometric
    mean of the predictions, so that least squares is maximum likelihood for both error types. `states[t]` receives the
    prediction of period t, and the level, slope and seasonal state after it.
    """
    size, season = len(parameters), len(basis)
    alpha, phi, level, slope = parameters[ALPHA], parameters[PHI], parameters[LEVEL], parameters[SLOPE]
    beta, gamma = alpha * parameters[BETA_SHARE], (1 - alpha) * parameters[GAMMA_SHARE]
    multiplicative = 1.0 if is_multiplicative else 0.0
    seasonals, d_seasonals = np.zeros(season), np.zeros((season, size))
    for i in range(season):
        seasonals[i] = multiplicative
        for k in range(SEASON, size):
            seasonals[i] += basis[i, k - SEASON] * parameters[k]
            d_seasonals[i, k] = basis[i, k - SEASON]
    d_level, d_damped, d_log_sum = np.zeros(size), np.zeros(size), np.zeros(size)
    d_level[LEVEL], d_damped[SLOPE], d_damped[PHI] = 1.0, phi, slope
    rows = np.zeros((len(values), size + 1))
    count, log_sum = 0, 0.0

    for t in range(len(values)):
        i = t % season
        base, seasonal = level + phi * slope, seasonals[i]
        by_base, by_seasonal = (seasonal, base) if is_multiplicative else (1.0, 1.0)
        prediction = base * seasonal if is_multiplicative else base + seasonal
        observed = 0.0 if math.isnan(values[t]) else 1.0
        if observed and (by_base <= 0 or by_seasonal <= 0 or (relative_error and prediction <= 0)):
            rows[0, size] = np.nan
            return rows
        error = values[t] - prediction if observed else 0.0
        to_level, to_seasonal = (1 / by_base, 1 / by_seasonal) if observed else (0.0, 0.0)
        level_error, seasonal_error = error * to_level, error * to_seasonal
        to_log = 1 / prediction if observed and relative_error else 0.0
        to_residual = values[t] * to_log * to_log if observed and relative_error else observed
        for k in range(size):
            d_base, d_seasonal = d_level[k] + d_damped[k], d_seasonals[i, k]
            d_prediction = d_base * by_base + d_seasonal * by_seasonal
            d_level_error = -(d_prediction + multiplicative * level_error * d_seasonal) * to_level
            d_level[k] = d_base + alpha * d_level_error
            d_damped[k] = phi * (d_damped[k] + beta * d_level_error)
            d_correction = d_prediction + multiplicative * seasonal_error * d_base
            d_seasonals[i, k] = d_seasonal - gamma * d_correction * to_seasonal
            d_log_sum[k] += d_prediction * to_log
            rows[count, k] = -d_prediction * to_residual
        level, slope = base + alpha * level_error, phi * slope + beta * level_error
        seasonals[i] = seasonal + gamma * seasonal_error
        d_level[ALPHA] += level_error
        d_damped[ALPHA] += phi * parameters[BETA_SHARE] * level_error
        d_damped[BETA_SHARE] += phi * alpha * level_error
        d_damped[PHI] += slope
        d_seasonals[i, ALPHA] -= parameters[GAMMA_SHARE] * seasonal_error
        d_seasonals[i, GAMMA_SHARE] += (1 - alpha) * seasonal_error
        states[t, 0], states[t, 1], states[t, 2], states[t, 3] = prediction, level, slope, seasonals[i]
        if observed:
            rows[count, size] = error * to_log if relative_error else error
            log_sum += math.log(prediction) if relative_error else 0.0
            count += 1

    if relative_error:
        geometric_mean = math.exp(log_sum / count)
        for t in range(count):
            share = rows[t, size] / count
            for k in range(size):
                rows[t, k] = geometric_mean * (rows[t, k] + share * d_log_sum[k])
            rows[t, size] *= geometric_mean
    return rows
