"""The Diebold-Mariano test of equal accuracy, with the correction of Harvey, Leybourne and Newbold (1997)."""

import numpy as np

from tourcast_dagster.domain.series import Floats


def compute_diebold_mariano(differences: Floats, horizon: int) -> tuple[float, float] | None:
    """The statistic and its two-sided p-value, from loss differences in time order. None if they do not vary.

    Differences up to `horizon` - 1 apart may be correlated. Where their plain long-run variance is not positive,
    Bartlett's weights are used.
    """
    from scipy.special import stdtr

    count = len(differences)
    if horizon >= count or np.ptp(differences) <= 1e-12 * np.abs(differences).max():
        return None
    centred = differences - differences.mean()
    covariances = np.array([centred[lag:] @ centred[: count - lag] for lag in range(horizon)]) / count
    variance = 2 * covariances.sum() - covariances[0]
    if variance <= 0:
        variance = 2 * covariances @ (1 - np.arange(horizon) / horizon) - covariances[0]
    correction = (count + 1 - 2 * horizon + horizon * (horizon - 1) / count) / count
    statistic = float(differences.mean() * np.sqrt(correction * count / variance))
    return statistic, float(2 * stdtr(count - 1, -abs(statistic)))
