"""Ordinary least squares by the sweep operator, with optional column selection by an information criterion."""

from itertools import groupby
from typing import Literal

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats
from tourcast_dagster.models.interface import FitError
from tourcast_dagster.models.regression.estimator import Estimate, Sample

Criterion = Literal["aic", "aicc", "bic"]

# A column is collinear if the preceding ones leave less than this fraction of its sum of squares.
_COLLINEARITY_TOLERANCE = 1e-9
# Keeps the log RSS of an exact fit finite, and stops rounding error from ranking exact fits.
_MIN_RELATIVE_RSS = 1e-12
_MIN_DOF = 3


def sweep_pivot(moments: Floats, pivot: int, enter: Bools) -> None:
    """Sweep column `pivot` in place, in each matrix of the stack `moments` where `enter` is true.

    The block of the swept columns is then minus the inverse of their cross products, their entries in the last column
    are the coefficients, and the last entry is the residual sum of squares (RSS).
    """
    column = moments[:, :, pivot].copy()
    inverse = enter / np.where(enter, column[:, pivot], 1)
    scaled = column * inverse[:, None]
    moments -= column[:, :, None] * scaled[:, None, :]
    scaled[:, pivot] = -inverse
    moments[:, :, pivot] = moments[:, pivot, :] = np.where(enter[:, None], scaled, column)


def sweep_columns(moments: Floats, selected: Bools) -> tuple[Floats, Bools]:
    """Sweep the `selected` columns. Return the swept stack and, per matrix, a mask of the non-collinear ones."""
    result = moments.copy()
    entered = np.zeros((len(moments), len(selected)), dtype=bool)
    for pivot in np.flatnonzero(selected).tolist():
        entered[:, pivot] = result[:, pivot, pivot] > _COLLINEARITY_TOLERANCE * moments[:, pivot, pivot]
        sweep_pivot(result, pivot, entered[:, pivot])
    return result, entered


def compute_criterion(sample: Sample, rss: Floats, free: np.ndarray, criterion: Criterion) -> Floats:
    """Return `criterion` for fits with residual sums of squares `rss` and `free` free coefficients."""
    rows, count = len(sample.y), free + sample.fixed_count
    floor = _MIN_RELATIVE_RSS * sample.moments[0, -1, -1] + np.finfo(float).tiny
    deviance = rows * (np.log(2 * np.pi * np.maximum(rss, floor) / rows) + 1)
    penalty = np.log(rows) * count if criterion == "bic" else 2 * count
    if criterion == "aicc":
        penalty = penalty * rows / np.maximum(rows - count - 1, 1)
    return np.where(count + _MIN_DOF <= rows, deviance + penalty, np.inf)


def estimate_ols(sample: Sample, selected: Bools | None = None) -> Estimate:
    """Fit ordinary least squares on the `selected` free columns. Of collinear columns, the first is kept."""
    selected = np.ones(sample.free_count, dtype=bool) if selected is None else selected
    return _build_estimate(sample, *sweep_columns(sample.moments, selected))


def estimate_general_to_specific(sample: Sample, criterion: Criterion = "aic") -> Estimate:
    """Run backward elimination from the full model while `criterion` decreases, vectorized over the bags."""
    state, kept = sweep_columns(sample.moments, np.ones(sample.free_count, dtype=bool))
    stack, free = np.arange(len(state)), np.arange(sample.free_count)
    while len(stack := stack[kept[stack].any(axis=1)]):
        pivots = np.where(kept[stack], -state[stack[:, None], free, free], 1)
        rss_increase = np.where(kept[stack], state[stack, :-1, -1] ** 2 / pivots, np.inf)
        rss, count = state[stack, -1, -1], kept[stack].sum(axis=1)
        reduced_criterion = compute_criterion(sample, rss + rss_increase.min(axis=1), count - 1, criterion)
        drop = reduced_criterion <= compute_criterion(sample, rss, count, criterion)
        stack, weakest = stack[drop], rss_increase.argmin(axis=1)[drop]
        column = state[stack, :, weakest]
        state[stack] -= column[:, :, None] * (column / state[stack, weakest, weakest][:, None])[:, None, :]
        kept[stack, weakest] = False
    return _build_estimate(sample, state, kept)


def select_lag_orders(sample: Sample, criterion: Criterion, forced: Bools | None = None) -> Bools:
    """Return a mask of the `forced` columns and each variable's lags up to its best order, which is at least 1.

    Orders are optimized by coordinate descent, one variable at a time, until none changes.
    """
    selected = np.zeros(sample.free_count, dtype=bool) if forced is None else forced.copy()
    candidates = np.flatnonzero(~selected)
    groups = [list(group) for _, group in groupby(candidates, key=lambda index: sample.columns[index].driver)]
    selected[[group[0] for group in groups]] = True
    stable_count, iteration = 0, 0
    while stable_count < len(groups) and iteration < 4 * len(groups):
        group = groups[iteration % len(groups)]
        previous_order = selected[group].sum()
        selected[group] = False
        order = np.append(np.flatnonzero(selected), group)
        residuals = compute_nested_rss(sample.moments[0], order)[-len(group) :]
        best = compute_criterion(sample, residuals, np.arange(1, len(order) + 1)[-len(group) :], criterion).argmin() + 1
        selected[group[:best]] = True
        stable_count, iteration = stable_count + 1 if best == previous_order else 1, iteration + 1
    return selected


def estimate_with_lag_selection(sample: Sample, criterion: Criterion = "aic") -> Estimate:
    return estimate_ols(sample, select_lag_orders(sample, criterion))


def compute_nested_rss(moments: Floats, order: np.ndarray) -> Floats:
    """Return the residual sum of squares after each successive column of `order`."""
    index = np.append(order, -1)
    block = moments[np.ix_(index, index)]
    # A small ridge keeps the Cholesky factorization defined; a collinear column then explains nothing.
    block[np.diag_indices_from(block)] *= 1 + _COLLINEARITY_TOLERANCE
    block[-1, -1] += 1
    return moments[-1, -1] - np.cumsum(np.linalg.cholesky(block)[-1, :-1] ** 2)


def _build_estimate(sample: Sample, state: Floats, kept: Bools) -> Estimate:
    count = kept[0].sum()
    if (dof := len(sample.y) - sample.fixed_count - count) < _MIN_DOF:
        total = sample.fixed_count + count
        raise FitError(f"too little history: {len(sample.y)} complete rows for {total} coefficients")
    free = np.where(kept, state[:, :-1, -1], 0)
    rss = np.maximum(state[0, -1, -1], 0)
    return Estimate(
        sample.expand_coefficients(free[0]),
        covariance=-state[0, :-1, :-1] * np.outer(kept[0], kept[0]) * rss / dof,
        bags=sample.expand_bag_coefficients(free),
        aic=float(compute_criterion(sample, rss, count, "aic")),
        bic=float(compute_criterion(sample, rss, count, "bic")),
        variance=float(rss / dof),
    )
