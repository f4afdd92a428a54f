"""Moving calendar effects, such as Easter's, each weighted by its posterior inclusion probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Floats


@dataclass(frozen=True, eq=False)
class RegressorGroup:
    """Regressors that are included or excluded together. `columns` is period x column, over history and horizon."""

    name: str
    columns: Floats
    prior_probability: float
    # The prior of each coefficient, given inclusion.
    prior_sd: float
    prior_mean: float = 0.0


class CalendarRegression:
    def __init__(self, groups: Sequence[RegressorGroup], count: int, horizon: int) -> None:
        widths = [group.columns.shape[1] for group in groups]
        self._count = count
        self._columns = np.hstack([np.empty((count + horizon, 0)), *(g.columns[-count - horizon :] for g in groups)])
        self._group_index = np.repeat(np.arange(len(groups)), widths)
        self._same_group = self._group_index[:, None] == self._group_index
        self._prior_sd = np.repeat([g.prior_sd for g in groups], widths)
        self._prior_effect = self._columns @ np.repeat([g.prior_mean for g in groups], widths)
        self._prior_log_odds = np.array([np.log(g.prior_probability / (1 - g.prior_probability)) for g in groups])

    def estimate_effects(self, logs: Floats, precision: Floats, iterations: int) -> tuple[Floats, Floats]:
        """Return the total effect in every period, and each group's inclusion probability.

        `precision` is the inverse covariance of all other components of `logs`. Each group is scored by its Bayes
        factor, given the other groups' estimates.
        """
        if not len(self._group_index):
            return self._prior_effect, self._prior_log_odds
        scaled = self._columns[: self._count] * self._prior_sd
        weighted = scaled.T @ precision
        gram = weighted @ scaled + np.eye(len(self._prior_sd))
        scores = weighted @ (logs - self._prior_effect[: self._count])
        blocks = gram * self._same_group
        inverse, penalty = np.linalg.inv(blocks), np.log(np.linalg.cholesky(blocks).diagonal())
        coefficients = np.linalg.solve(gram, scores)
        for _ in range(iterations):
            partial = scores - (gram - blocks) @ coefficients
            conditional = inverse @ partial
            log_odds = self._prior_log_odds + np.bincount(self._group_index, partial * conditional / 2 - penalty)
            probabilities = (1 + np.tanh(log_odds / 2)) / 2
            root = np.sqrt(probabilities[self._group_index])
            joint = blocks + (gram - blocks) * np.outer(root, root)
            coefficients = root * np.linalg.solve(joint, root * scores)
        return self._prior_effect + self._columns @ (self._prior_sd * coefficients), probabilities
