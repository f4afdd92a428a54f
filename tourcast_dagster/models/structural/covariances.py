"""The components of the structural model, each as a covariance between two periods of log demand."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.domain.series import Floats, Frequency
from tourcast_dagster.models.structural.parameters import KernelParameters

Indices = NDArray[np.intp]
COMPONENTS = ("noise", "swing", "level", "growth", "season", "season_shape")


@dataclass(frozen=True, eq=False)
class Covariances:
    # One matrix for each of COMPONENTS, at unit variance.
    components: Floats
    # The mean and the long-run growth.
    linear_trend: Floats
    # A constant seasonal pattern, at unit variance.
    pattern: Floats
    # The earlier of the two periods: a jump at or before it affects both.
    earlier: Indices


@lru_cache(maxsize=16)
def build_past_covariances(frequency: Frequency, count: int, params: KernelParameters) -> Covariances:
    past = np.arange(count)
    return _build_covariances(frequency, count, past[:, None], past, params)


@lru_cache(maxsize=16)
def build_future_covariances(
    frequency: Frequency, count: int, horizon: int, params: KernelParameters
) -> tuple[Covariances, Covariances]:
    """For each period of the horizon plus a quarter: with the past; and with itself and the period a quarter later."""
    quarter = frequency.season // 4
    future = count + np.arange(horizon + quarter)[:, None]
    with_past = _build_covariances(frequency, count, future, np.arange(count), params)
    return with_past, _build_covariances(frequency, count, future, future + quarter * np.arange(2), params)


def _build_covariances(
    frequency: Frequency, count: int, first: Indices, second: Indices, params: KernelParameters
) -> Covariances:
    season, decay = frequency.season, params.growth_decay_months
    lag, earlier = np.abs(first - second), np.minimum(first, second)
    steps = np.arange(max(first.max(), second.max()) + 2)
    months = steps * 12 / season
    # The variance of an integrated Ornstein-Uhlenbeck process: the level under damped stochastic growth.
    integrated = 2 * (decay / 12) ** 2 * (months / decay + np.expm1(-months / decay))
    widths = (0, season / params.smooth_widths_per_season)
    sharp, smooth = (_compute_periodic_kernel(steps, season, width)[lag] for width in widths)
    years = months[earlier + 1] / 12
    components = [
        lag == 0,
        (params.swing_autocorrelation**months)[lag],
        12 * years,
        (integrated[first + 1] + integrated[second + 1] - integrated[lag]) / 2,
        sharp * years,
        smooth * years,
    ]
    drift = (first - count) * (second - count) * (params.drift_sd / frequency.periods_per_year) ** 2
    return Covariances(np.array(components, dtype=float), params.level_variance + drift, (sharp + smooth) / 2, earlier)


def _compute_periodic_kernel(steps: Indices, season: int, width: float) -> Floats:
    """The correlation of a periodic pattern that sums to zero over `season` and is smooth within `width` periods."""
    harmonics = np.arange(1, season // 2 + 1)
    weights = np.exp(-2 * (np.pi * harmonics * width / season) ** 2)
    weights[-1] /= 2
    correlations: Floats = np.cos(2 * np.pi * np.outer(steps, harmonics) / season) @ weights / weights.sum()
    return correlations
