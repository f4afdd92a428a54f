"""Tests of whether one series is the sum of others, allowing for rounding, gaps and a few revised periods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats

# The fraction of periods in which a relation must hold. The others may have been revised separately.
MIN_AGREEMENT = 0.9
# With fewer matching periods than this, only an exact sum of large values counts.
MIN_PERIODS = 6
# The log likelihood ratio that an unnamed sum needs, beyond the log of the number of subsets that were searched.
_MIN_EVIDENCE = 8.0
# Below this fraction of its mean, a series has collapsed.
_COLLAPSE_FRACTION = 0.25
_ROUNDING_STEPS = (1000, 100, 10, 5, 1, 0.1, 0.01)


@dataclass(frozen=True, eq=False)
class SeriesMatrix:
    """Series by period. `filled` has 0 where `values` has NaN."""

    values: Floats
    filled: Floats
    is_missing: Bools
    # The unit to which each series is rounded.
    steps: Floats
    # Each series relative to the largest value of the same periods, which compares series of different spans.
    sizes: Floats

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        filled, is_missing = np.nan_to_num(values), np.isnan(values)
        steps = np.zeros(len(values))
        for step in _ROUNDING_STEPS:
            rows = np.flatnonzero(steps == 0)
            multiples = filled[rows] / step
            steps[rows[(np.abs(multiples - np.round(multiples)) < 1e-6).all(axis=1)]] = step
        sizes = filled.sum(axis=1) / np.maximum(~is_missing @ filled.max(axis=0), 1e-300)
        return cls(values, filled, is_missing, steps, sizes)

    def compute_tolerance(self, target: int, member_count: int) -> Floats:
        """Return the largest residual in each period that rounding explains."""
        rounding, total = self.compute_rounding_error(target, member_count), self.filled[target]
        tolerance: Floats = np.minimum(0.05 * total, np.maximum(rounding, 1e-4 * total))
        return tolerance

    def compute_rounding_error(self, target: int, member_count: int) -> float:
        return float(self.steps[target] * min((member_count + 1) / 2, 1 + 1.5 * np.sqrt(member_count)))

    def is_rounding_error(self, target: int, member_count: int, residual: Floats) -> Bools:
        """Return the periods of a collapse, in which `target` is so small that rounding explains `residual`."""
        total = self.filled[target]
        is_explained: Bools = np.abs(residual) <= self.compute_rounding_error(target, member_count)
        return is_explained & (total < _COLLAPSE_FRACTION * total.mean())

    def compute_error(self, target: int, members: Sequence[int]) -> float:
        """Return the absolute difference between `target` and the sum of `members`, over all periods."""
        return float(np.nansum(np.abs(self.values[target] - self.filled[members].sum(axis=0))))

    def compute_excess(self, target: int, members: Sequence[int]) -> Bools:
        """Return, for each period that both have, whether `members` sum to more than `target`."""
        total, addends = self.filled[target], self.filled[members].sum(axis=0)
        tolerance = np.maximum(self.compute_tolerance(target, len(members)), 0.01 * total)
        is_excess = (addends > total + tolerance) & ~self.is_rounding_error(target, len(members), total - addends)
        exceeds: Bools = is_excess[~self.is_missing[target] & (addends > 0)]
        return exceeds

    def can_contain(self, target: int, members: Sequence[int]) -> bool:
        exceeds = self.compute_excess(target, members)
        return len(exceeds) > 0 and bool(exceeds.mean() <= 1 - MIN_AGREEMENT)

    def select_smaller(self, target: int, candidates: Sequence[int]) -> list[int]:
        """Return the `candidates` that overlap `target` in time and do not exceed it."""
        values, total = self.filled[candidates], self.values[target]
        overlap = ((values > 0) & ~np.isnan(total)).sum(axis=1)
        excess = (values > 1.01 * total + self.compute_tolerance(target, 1)).sum(axis=1)
        is_smaller = (overlap > 0) & (excess <= (1 - MIN_AGREEMENT) * overlap)
        return [index for index in np.asarray(candidates, int)[is_smaller].tolist() if index != target]

    def is_sum(self, target: int, members: Sequence[int], search_cost: float | None) -> bool:
        """Whether `target` is the sum of `members`.

        `search_cost` is the log of the number of subsets from which `members` was chosen, or None if a name or the
        layout suggests the sum. A period in which a member is missing may exceed the sum.
        """
        if len(members) < (1 if search_cost is None else 2):
            return False
        total, addends, is_missing = self.filled[target], self.filled[members], self.is_missing[members]
        residual, tolerance = total - addends.sum(axis=0), self.compute_tolerance(target, len(members))
        is_compared = ~self.is_missing[target] & ((total > 0) | (residual < 0))
        is_compared &= ~(is_missing.any(axis=0) & (residual > tolerance))
        is_compared &= (np.abs(residual) <= tolerance) | ~self.is_rounding_error(target, len(members), residual)
        is_close = is_compared & (np.abs(residual) <= tolerance)
        if not is_close.any() or is_close.sum() < MIN_AGREEMENT * is_compared.sum():
            return False
        total, addends, residual = total[is_close], addends[:, is_close], residual[is_close]
        if not addends.any(axis=1).all() and search_cost is not None:
            return False
        if search_cost is None:
            return len(total) >= min(MIN_PERIODS, (self.filled[target] > 0).sum())
        if len(total) < MIN_PERIODS:
            is_exact = (np.abs(residual) <= 1e-9 * total).all() and len(total) == (self.filled[target] > 0).sum()
            return bool(is_exact and total.sum() >= 1000 and len(members) + len(total) > 4 and search_cost == 0)
        if (addends / total).mean(axis=1).max() > 0.9995:
            return False
        if search_cost == 0 and len(members) > 2 and np.abs(residual).sum() <= 0.002 * total.sum():
            return True
        return _compute_evidence(total, addends, residual, self.steps[target]) >= search_cost + _MIN_EVIDENCE


def _compute_evidence(total: Floats, addends: Floats, residual: Floats, step: float) -> float:
    """Return the log likelihood ratio of `residual` under a true sum and under a coincidence.

    Unrelated series with one seasonal pattern miss their sum by about the variation of their shares, so series
    that are proportional, or whose counts are small, give no evidence.
    """
    share_changes = np.diff(np.where(addends > 0, addends / total, np.nan), axis=1)
    counts = np.maximum((~np.isnan(share_changes)).sum(axis=1), 1)
    share_sd = np.sqrt((np.nansum(share_changes**2, axis=1) / counts).sum() / 2)
    residual_sd = max(np.sqrt(np.mean(residual**2)), 0.4 * step, 1e-9 * total.mean())
    return float(np.log(np.maximum(share_sd * total / residual_sd, 1)).sum())
