"""Numba kernels for the Metropolis chain over subsets of regressors.

Every column and the target have mean 0 and norm 1, so a model's residual sum of squares (`rss`) is 1 - R2. The chain
stores the inverse of the model's Gram matrix and updates one row and column per move, so a proposal costs at most
O(size^2), independent of the number of rows.
"""

from math import exp, lgamma, log, log1p
from typing import Any

import numpy as np
from numba import njit

from tourcast_dagster.domain.series import Floats

FIXED, EMPIRICAL_BAYES, HYPER = range(3)
# A column whose residual variance, given the model's columns, is below this would make the Gram matrix singular.
_COLLINEARITY_TOLERANCE = 1e-7
# An exact fit would have an infinite likelihood, or a negative sum of squares after rounding.
_MIN_RSS = 1e-10
_MOVES_BETWEEN_REBUILDS = 500


@njit(cache=True)
def compute_log_bayes_factor(rss: float, size: int, rows: int, prior: int, g: float) -> float:
    """Return the log Bayes factor against the intercept-only model. For the hyper-g prior, `g` is its parameter a."""
    if size == 0:
        return 0.0
    rss = min(max(rss, _MIN_RSS), 1 - _MIN_RSS)
    if prior == HYPER:
        return log(g / 2 - 1) + _compute_log_integral(rss, (size + g) / 2 - 1, (rows - 1) / 2)
    if prior == EMPIRICAL_BAYES:
        g = _estimate_local_g(rss, size, rows)
    return ((rows - 1 - size) * log1p(g) - (rows - 1) * log1p(g * rss)) / 2


@njit(cache=True)
def compute_shrinkage(rss: float, size: int, rows: int, prior: int, g: float) -> float:
    """Return the posterior mean of g / (1 + g), which multiplies the least-squares coefficients."""
    rss = min(max(rss, _MIN_RSS), 1 - _MIN_RSS)
    if prior == HYPER:
        p, exponent = (size + g) / 2 - 1, (rows - 1) / 2
        return 1 - exp(_compute_log_integral(rss, p + 1, exponent) - _compute_log_integral(rss, p, exponent))
    if prior == EMPIRICAL_BAYES:
        g = _estimate_local_g(rss, size, rows)
    return g / (1 + g)


@njit(cache=True)
def _estimate_local_g(rss: float, size: int, rows: int) -> float:
    return max((1 - rss) / rss * (rows - 1 - size) / size - 1, 0.0)


@njit(cache=True)
def _compute_log_integral(rss: float, p: float, exponent: float) -> float:
    """Return the log integral of t^(p-1) (rss + R2 t)^-exponent over t = 1 / (1 + g), an incomplete beta function.

    The series is expanded at the endpoint where its terms decrease; the other expansion overflows with many rows.
    """
    r2, q = 1 - rss, exponent - p
    if r2 < (p + 1) / (exponent + 2):
        return log(_sum_hypergeometric(exponent, p + 1, r2) / p)
    log_beta = lgamma(p) + lgamma(q) - lgamma(exponent) - p * log(r2) - q * log(rss)
    if log_beta < 40:
        return log_beta + log1p(-_sum_hypergeometric(exponent, q + 1, rss) / q * exp(-log_beta))
    return log_beta


@njit(cache=True)
def _sum_hypergeometric(a: float, c: float, x: float) -> float:
    """Return Gauss's hypergeometric function 2F1(a, 1; c; x)."""
    total = term = 1.0
    while term > 1e-14 * total:
        term *= a / c * x
        total += term
        a += 1
        c += 1
    return total


@njit(cache=True)
def _regress_column(gram: Floats, members: Any, size: int, inverse: Floats, beta: Floats, index: int, u: Floats) -> Any:
    """Regress column `index` on the model, with the coefficients in `u`. Return its partial variance and covariance."""
    variance, covariance = 1.0, gram[index, -1]
    for i in range(size):
        u[i] = 0.0
    for i in range(size):
        cross = gram[index, members[i]]
        covariance -= cross * beta[i]
        for j in range(size):
            u[j] += inverse[i, j] * cross
    for i in range(size):
        variance -= gram[index, members[i]] * u[i]
    return variance, covariance


@njit(cache=True)
def _add_column(gram: Floats, members: Any, size: int, inverse: Floats, beta: Floats, u: Floats) -> float:
    """Add `members[size]` to the model, and return the change in the residual sum of squares."""
    variance, covariance = _regress_column(gram, members, size, inverse, beta, members[size], u)
    for i in range(size):
        ratio = u[i] / variance
        for j in range(size):
            inverse[i, j] += ratio * u[j]
        inverse[i, size] = inverse[size, i] = -ratio
        beta[i] -= ratio * covariance
    inverse[size, size] = 1 / variance
    beta[size] = covariance / variance
    return -covariance * covariance / variance


@njit(cache=True)
def _drop_column(size: int, inverse: Floats, beta: Floats, slot: int, u: Floats) -> None:
    """Remove the member at `slot` from the model, and move the last member to that slot."""
    pivot, dropped, last = inverse[slot, slot], beta[slot], size - 1
    for i in range(size):
        u[i] = inverse[slot, i]
    for i in range(size):
        ratio = u[i] / pivot
        for j in range(size):
            inverse[i, j] -= ratio * u[j]
        beta[i] -= ratio * dropped
    for i in range(size):
        inverse[slot, i] = inverse[last, i]
    for i in range(size):
        inverse[i, slot] = inverse[i, last]
    beta[slot] = beta[last]


@njit(cache=True)
def _swap_slots(members: Any, slots: Any, first: int, second: int) -> None:
    members[first], members[second] = members[second], members[first]
    slots[members[first]], slots[members[second]] = first, second


@njit(cache=True)
def _propose_move(slots: Any, size: int, swaps: bool) -> tuple[int, int]:
    """Return the slots of the leaving and the entering column, each -1 if there is none."""
    columns = len(slots)
    if swaps and np.random.random() < 0.5:
        if size == 0 or size == columns:
            return -1, -1
        return int(np.random.random() * size), size + int(np.random.random() * (columns - size))
    slot = slots[int(np.random.random() * columns)]
    return (slot, -1) if slot < size else (-1, slot)


@njit(cache=True)
def _record_visits(top_models: Any, members: Any, size: int, key: int, score: float, visits: int) -> float:
    """Add `visits` to a model's count in `top_models`, and return a lower bound on the score required to enter.

    That score never decreases, so a model that ends in `top_models` has been there since its first visit.
    """
    keys, scores, counts, models = top_models
    worst = 0
    for i in range(len(keys)):
        if keys[i] == key and counts[i]:
            counts[i] += visits
            return -np.inf
        if scores[i] < scores[worst]:
            worst = i
    threshold = scores[worst]
    if score > threshold:
        keys[worst], scores[worst], counts[worst] = key, score, visits
        for i in range(len(members)):
            models[worst, members[i]] = i < size
    return threshold


@njit(cache=True)
def run_chain(
    gram: Floats,
    rows: int,
    log_prior: Floats,
    g_prior: tuple[int, float],
    swaps: bool,
    burn_in: int,
    draws: int,
    seed: int,
    hash_keys: Any,
    state: Any,
    top_models: Any,
    counters: Any,
) -> int:
    """Fill `top_models` and `counters` (draws per column, draws per size); return the number of accepted moves.

    The target is last in `gram`, and `log_prior` has a value per allowed size. A model's key is the XOR of its columns'
    `hash_keys`. In `state`, `members` lists the included columns first, and `slots` is its inverse.
    """
    np.random.seed(seed)
    members, slots, inverse, beta, u = state
    included, sizes = counters
    size, key, moves, dwell, rss, score, threshold = np.int64(0), np.int64(0), 0, 0, 1.0, log_prior[0], -np.inf
    for step in range(burn_in + draws + 1):
        leaving, entering = _propose_move(slots, size, swaps)
        new_size, new_rss = size + (entering >= 0) - (leaving >= 0), rss
        feasible = max(leaving, entering) >= 0 and new_size < len(log_prior)
        if leaving >= 0:
            new_rss += beta[leaving] * beta[leaving] / inverse[leaving, leaving]
        if feasible and entering >= 0:
            variance, covariance = _regress_column(gram, members, size, inverse, beta, members[entering], u)
            if leaving >= 0:
                variance += u[leaving] * u[leaving] / inverse[leaving, leaving]
                covariance += u[leaving] * beta[leaving] / inverse[leaving, leaving]
            feasible = variance > _COLLINEARITY_TOLERANCE
            new_rss -= covariance * covariance / max(variance, _COLLINEARITY_TOLERANCE)
        new_score = -np.inf
        if feasible:
            new_score = log_prior[new_size] + compute_log_bayes_factor(new_rss, new_size, rows, g_prior[0], g_prior[1])
        accepted = np.random.random() < exp(min(new_score - score, 0.0))
        if dwell and (accepted or step == burn_in + draws):
            sizes[size] += dwell
            for i in range(size):
                included[members[i]] += dwell
            # The tolerance admits a model at the threshold whose recomputed score is lower by rounding error.
            if score > threshold - 1e-6:
                threshold = max(threshold, _record_visits(top_models, members, size, key, score, dwell))
            dwell = 0
        dwell += step >= burn_in
        if not accepted:
            continue
        if leaving >= 0:
            key ^= hash_keys[members[leaving]]
            _drop_column(size, inverse, beta, leaving, u)
            size -= 1
            _swap_slots(members, slots, leaving, size)
        if entering >= 0:
            key ^= hash_keys[members[entering]]
            _swap_slots(members, slots, entering, size)
            _add_column(gram, members, size, inverse, beta, u)
            size += 1
        rss, score, moves = new_rss, new_score, moves + 1
        if moves % _MOVES_BETWEEN_REBUILDS == 0:
            rss = 1.0
            for i in range(size):
                rss += _add_column(gram, members, i, inverse, beta, u)
    return moves
