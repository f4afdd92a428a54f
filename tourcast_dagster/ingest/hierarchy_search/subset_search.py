"""Searches for the members of a sum: among adjacent series in linear time, or in any order by least squares."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import lgamma, log

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.ingest.hierarchy_search.sums import MIN_AGREEMENT, MIN_PERIODS, SeriesMatrix

# Least squares uses at most this many periods, and the largest candidates up to this many for each period.
_MAX_FIT_PERIODS = 120
_CANDIDATES_PER_PERIOD = 2
# The error of an interpolated gap, relative to its value.
_GAP_ERROR = 0.15
_MAX_REFINEMENTS = 30


def find_adjacent_sums(matrix: SeriesMatrix, order: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each series that is the sum of those just before it in `order`. It then replaces them."""
    period_count = matrix.values.shape[1]
    stack: list[int] = []
    prefix_sums, prefix_gaps = np.zeros((len(order) + 1, period_count)), np.zeros((len(order) + 1, period_count), int)
    for target in order:
        depth, total = len(stack), matrix.filled[target]
        periods = np.flatnonzero(total > 0)
        for start in _propose_starts(prefix_sums[: depth + 1], total, periods):
            residual = total - prefix_sums[depth] + prefix_sums[start]
            is_rounded, residual = matrix.is_rounding_error(target, depth - start, residual)[periods], residual[periods]
            tolerance = matrix.compute_tolerance(target, depth - start)[periods]
            is_close = np.abs(residual) <= tolerance
            if np.count_nonzero(is_close) < min(MIN_PERIODS, len(periods)):
                continue
            is_incomplete = (prefix_gaps[depth] > prefix_gaps[start])[periods] & (residual > 0)
            if (is_close | is_incomplete | is_rounded).mean() >= MIN_AGREEMENT and matrix.is_sum(
                target, stack[start:], log(len(order))
            ):
                yield target, stack[start:]
                del stack[start:]
                break
        depth = len(stack)
        prefix_sums[depth + 1] = prefix_sums[depth] + total
        prefix_gaps[depth + 1] = prefix_gaps[depth] + matrix.is_missing[target]
        stack.append(target)


def _propose_starts(prefix_sums: Floats, total: Floats, periods: np.ndarray) -> list[int]:
    """Return the starts of the suffixes whose sum is nearest to `total` in its first, largest or last period."""
    depth, starts = len(prefix_sums) - 1, set()
    for period in periods[[0, total[periods].argmax(), -1]].tolist() if len(periods) and depth > 1 else ():
        column, value = prefix_sums[:, period], total[period]
        expected = column[depth] - value
        index = bisect_left(column, expected)
        starts |= {i for i in (index - 1, index) if 0 <= i < depth - 1 and abs(column[i] - expected) <= 0.05 * value}
    if len(starts) < 2:
        return list(starts)
    return sorted(starts, key=lambda start: np.abs(total - prefix_sums[depth] + prefix_sums[start])[periods].sum())


def find_members(
    matrix: SeriesMatrix, target: int, candidates: Sequence[int], is_named: bool, is_thorough: bool
) -> list[int]:
    """Return the `candidates` that sum to `target`, or an empty list. `is_thorough` adds the slower searches."""
    candidates = sorted(matrix.select_smaller(target, candidates), key=lambda index: -matrix.sizes[index])
    if matrix.is_sum(target, candidates, None if is_named else 0):
        return candidates
    if len(candidates) < 3 or np.count_nonzero(matrix.filled[target]) < MIN_PERIODS:
        return []
    if is_thorough:
        # One level of subtotals is usually the largest series after their total.
        members = candidates[: np.abs(np.cumsum(matrix.sizes[candidates]) - matrix.sizes[target]).argmin() + 1]
        if matrix.is_sum(target, members, log(len(candidates))):
            return members
    for members in _propose_subsets(matrix, target, candidates, is_thorough):
        count, size = len(candidates), len(members)
        search_cost = lgamma(count + 1) - lgamma(size + 1) - lgamma(count - size + 1) + log(count)
        if matrix.is_sum(target, members, search_cost):
            return members
    return []


def _propose_subsets(
    matrix: SeriesMatrix, target: int, candidates: list[int], is_thorough: bool
) -> Iterator[list[int]]:
    periods = np.flatnonzero(matrix.filled[target] > 0)
    periods = periods[np.linspace(0, len(periods) - 1, min(len(periods), _MAX_FIT_PERIODS)).astype(int)]
    indices = np.array(candidates)
    values, total = matrix.filled[np.ix_(indices, periods)], matrix.filled[target, periods]
    scale = matrix.compute_tolerance(target, 4)[periods]
    count = _CANDIDATES_PER_PERIOD * len(periods)

    def fit_subset(values: Floats, scale: Floats, is_bounded: bool) -> tuple[Floats, list[int]]:
        weights = np.zeros(len(indices))
        weights[:count] = _fit_weights(values[:count] / scale, total / scale, is_bounded)
        return weights, indices[_refine_subset(values / scale, total / scale, weights > 0.5)].tolist()

    yield fit_subset(values, scale, False)[1]
    if is_thorough:
        yield fit_subset(values, scale, True)[1]
    if matrix.is_missing[np.ix_(indices[:count], periods)].any():
        # The target may include values that its members lack, so those periods get less weight.
        imputed, errors = _impute_gaps(matrix.values[np.ix_(indices, periods)], total, count)
        weights = np.full(len(indices), 0.5)
        for _ in range(3):
            weights, members = fit_subset(imputed, scale + np.minimum(weights, 1) @ errors, False)
            yield members


def _fit_weights(values: Floats, total: Floats, is_bounded: bool) -> Floats:
    """Return the non-negative least-squares weights of the rows of `values`, at most 1 if `is_bounded`."""
    from scipy.optimize import nnls

    count, design = len(values), values.T
    if is_bounded:
        # Each weight and a non-negative slack variable sum to 1.
        penalty = np.diag(10 * np.linalg.norm(values, axis=1))
        design = np.block([[design, np.zeros_like(design)], [penalty, penalty]])
        total = np.concatenate([total, penalty.diagonal()])
    norms = np.maximum(np.linalg.norm(design, axis=0), 1e-12)
    try:
        weights: Floats = nnls(design / norms, total, maxiter=20 * design.shape[1])[0] / norms
    except RuntimeError:
        return np.zeros(count)
    return weights[:count]


def _refine_subset(values: Floats, total: Floats, is_member: np.ndarray) -> np.ndarray:
    """Add or remove one row at a time while that reduces the residual. Rounding hides small members from the fit."""
    residual, squares = total - is_member @ values, np.einsum("ij,ij->i", values, values)
    for _ in range(_MAX_REFINEMENTS):
        signs = np.where(is_member, -1, 1)
        gains = 2 * signs * (values @ residual) - squares
        best = gains.argmax()
        if gains[best] <= 1e-9:
            break
        residual -= signs[best] * values[best]
        is_member[best] ^= True
    return is_member


def _impute_gaps(values: Floats, total: Floats, count: int) -> tuple[Floats, Floats]:
    """Return `values` with the gaps of the first `count` rows interpolated as shares of `total`, and their errors.

    Outside a series' span the value is 0, and the error is its nearest share.
    """
    imputed, errors, periods = np.nan_to_num(values), np.zeros_like(values), np.arange(len(total))
    is_missing = np.isnan(values[:count])
    for row in np.flatnonzero(is_missing.any(axis=1) & ~is_missing.all(axis=1)):
        known = np.flatnonzero(~is_missing[row])
        estimate = np.interp(periods, known, values[row, known] / total[known]) * total * is_missing[row]
        is_interior = (periods > known[0]) & (periods < known[-1])
        imputed[row] += estimate * is_interior
        errors[row] = estimate * np.where(is_interior, _GAP_ERROR, 1)
    return imputed, errors
