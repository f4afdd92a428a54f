"""The variance-weighted projection of sample paths onto the hierarchy, which passes groups' forecasts to markets.

With the markets' paths b, the groups' own paths g, the 0/1 matrix A of group x market, and diagonal variances W:

    reconciled b = b + W_b A' m,    (A W_b A' + W_g) m = g - A b

This is MinT with a diagonal covariance (Wickramasuriya, Athanasopoulos and Hyndman, 2019), in the form whose system
is sparse and has one row per group, however many markets there are. It is solved for each period and draw.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.domain.series import Floats

# A group's variance is at least this fraction of its markets' sum's, so that a degenerate fit cannot overrule them.
_MIN_VARIANCE_RATIO = 0.25


@dataclass(frozen=True, eq=False)
class Projection:
    # By market: the indices of its groups, and its variance by period.
    group_indices: Mapping[str, Sequence[int]]
    variances: Mapping[str, Floats]
    # The Lagrange multipliers m, as group x period x draw.
    multipliers: NDArray[np.float32]

    def compute_shift(self, market: str) -> Floats | float:
        """Return draw x period: the change of the market's paths. It is 0 for a market in no group."""
        if market not in self.group_indices:
            return 0.0
        return np.asarray(self.multipliers[self.group_indices[market]].sum(axis=0).T * self.variances[market])


def project_paths(
    members: Sequence[Sequence[str]],
    sample_market: Callable[[str], Floats],
    compute_group_quantiles: Callable[[int], Floats],
    compute_variance: Callable[[str, Floats], Floats],
    group_variance_factor: float = 1.0,
) -> Projection:
    """`members` has each group's markets, which all have the same horizon. Paths are draw x period.

    A group's own paths are its ascending quantiles, in the order of the sums of its markets' paths. Independent draws
    would average out, and so narrow the intervals, although both forecasts are of the same future.
    """
    group_indices = defaultdict(list)
    for index, markets in enumerate(members):
        for market in markets:
            group_indices[market].append(index)
    if not members:
        return Projection({}, {}, np.empty(0, np.float32))
    variances, residuals = {}, np.zeros((len(members), *sample_market(members[0][0]).T.shape), np.float32)
    for market, indices in group_indices.items():
        paths = sample_market(market)
        variances[market] = compute_variance(market, paths)
        for index in indices:
            residuals[index] += paths.T
    group_variances = np.empty(residuals.shape[:2])
    for index, sums in enumerate(residuals):
        quantiles, own = compute_group_quantiles(index).T, np.empty(sums.shape)
        np.put_along_axis(own, sums.argsort(axis=1), quantiles, axis=1)
        group_variances[index] = np.maximum(own.var(axis=1), _MIN_VARIANCE_RATIO * sums.var(axis=1, dtype=float))
        residuals[index] = own - sums
    group_variances *= group_variance_factor
    _solve_in_place(residuals, list(group_indices.values()), np.array(list(variances.values())), group_variances)
    return Projection(dict(group_indices), variances, residuals)


def _solve_in_place(
    residuals: NDArray[np.float32], group_indices: Sequence[Sequence[int]], variances: Floats, group_variances: Floats
) -> None:
    """Replace `residuals` by the multipliers. `variances` is market x period."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    rows = np.concatenate(group_indices)
    columns = np.repeat(np.arange(len(group_indices)), [len(indices) for indices in group_indices])
    summing = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    # A group without any variance has only fixed markets, which its multiplier does not move.
    diagonals = np.where(group_variances > 0, group_variances, 1.0)
    for period in range(residuals.shape[1]):
        matrix = (summing * variances[:, period]) @ summing.T + sparse.diags_array(diagonals[:, period])
        # The matrix is positive definite, so pivoting on the diagonal is stable and keeps the factors sparse.
        factors = splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
        residuals[:, period] = factors.solve(residuals[:, period].astype(float))
