"""Seeded sample paths of future demand, from which every published interval is derived.

A path's errors have a transient and a persistent component, each partly common to all markets. Each period's draws
are then ranked and mapped to the quantiles of that period's distribution, so `compute_intervals` needs no draws.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from zlib import crc32

import numpy as np

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.forecasts import ErrorDistribution
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.forecasting.origin_results import OriginResult

INTERVAL_COLUMNS = ("lower_80", "upper_80", "lower_95", "upper_95")
QUANTILES = (0.1, 0.9, 0.025, 0.975)
DRAW_COUNT = 1000
# Tukey's h: the tail weight in excess of the normal distribution's.
_TUKEY_H = 0.13
# The fraction of `recovery_headroom` that one standard deviation recovers.
_RECOVERY_PER_SD = 0.35
# At a `closure_probability` of 1, only paths above this standard score recover.
_REOPENING_SCORE = 1.4
# Another model's additional standard deviation, per unit of distance from the structural forecast.
_SD_PER_DISTANCE = 0.9
# Each draw has one log-normal volatility factor for all markets and periods.
_VOLATILITY_LOG_SD = 0.35


def sample_paths(result: OriginResult, market: str, forecast: Floats) -> Floats:
    """Return draw x period around `forecast`. Draw i is the same future in every market, so paths can be summed."""
    distribution = result.baseline[market].distribution
    quantiles = compute_draw_quantiles(forecast, distribution)
    # Column-major, because paths are sorted and reduced over their draws.
    paths = np.empty_like(quantiles, order="F")
    np.put_along_axis(paths, _draw_errors(market, distribution).argsort(axis=0), quantiles, axis=0)
    return paths


def compute_draw_quantiles(forecast: Floats, distribution: ErrorDistribution) -> Floats:
    """Return draw x period: the values that the paths take in each period, in ascending order."""
    return _compute_quantiles(_compute_scores(None), forecast, distribution)


def build_interval_quantiles(levels: Iterable[int]) -> dict[str, float]:
    """Return the quantile of each bound by column name, for central intervals of `levels` percent."""
    return {
        f"{side}_{level}": (100 + sign * level) / 200
        for level in levels
        for side, sign in (("lower", -1), ("upper", 1))
    }


def compute_intervals(
    result: OriginResult, model: str, market: str, forecast: Floats, quantiles: tuple[float, ...] = QUANTILES
) -> Floats:
    """Return quantile x period. A non-default model has the structural model's error, plus its distance from it."""
    distribution, scores = result.baseline[market].distribution, _compute_scores(quantiles)
    if model == DEFAULT_MODEL:
        return _compute_quantiles(scores, forecast, distribution)
    center = distribution.center
    deviations = _compute_quantiles(scores, center, distribution) - center
    widths = np.hypot(deviations, _SD_PER_DISTANCE * scores * (center - forecast))
    return np.clip(forecast + np.sign(scores) * widths, 0, np.maximum(distribution.upper_bound, forecast))


def _compute_quantiles(scores: Floats, forecast: Floats, distribution: ErrorDistribution) -> Floats:
    """Return score x period. Errors are logarithmic below the forecast and quadratic above it, so none explodes."""
    below, above = np.minimum(scores, 0), np.maximum(scores, 0)
    change = np.exp(below * distribution.sd_lower) * (1 + above * distribution.sd_upper / 2) ** 2 - 1
    recovery_scores = np.maximum(scores - _REOPENING_SCORE * distribution.closure_probability, 0)
    recovery = np.tanh(_RECOVERY_PER_SD * recovery_scores) * distribution.recovery_headroom
    demand: Floats = np.maximum(forecast + (forecast + distribution.offset) * change + forecast * recovery, 0)
    # An adjustment may raise the forecast above an upper bound that was inferred from the data.
    return np.minimum(demand, np.maximum(distribution.upper_bound, forecast))


@cache
def _compute_scores(levels: tuple[float, ...] | None) -> Floats:
    """Return a column of heavy-tailed standard scores: at `levels`, or if None one per draw, in ascending order."""
    from statistics import NormalDist

    normal = np.array([NormalDist().inv_cdf(level) for level in levels or (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT])
    return np.asarray(normal * np.exp(_TUKEY_H * (normal**2 - 1.64) / 2))[:, None]


def _draw_errors(market: str, distribution: ErrorDistribution) -> Floats:
    """Return draw x period. Only the ranks within each period are used."""
    horizon, persistence = len(distribution.sd_lower), distribution.persistence
    variance = np.square(distribution.sd_lower) + np.square(distribution.sd_upper)
    common, volatility = _draw_common_shocks(horizon)
    idiosyncratic = np.random.default_rng(crc32(market.encode())).standard_normal((2, horizon, DRAW_COUNT), np.float32)
    correlation = distribution.correlation[:, None, None]
    transient, steps = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * idiosyncratic
    walk_variance = np.maximum.accumulate(persistence * variance)
    walk = np.cumsum(steps * np.sqrt(np.diff(walk_variance, prepend=0))[:, None], axis=0)
    return np.asarray(volatility * (walk + transient * np.sqrt((1 - persistence) * variance)[:, None])).T


@lru_cache(maxsize=4)
def _draw_common_shocks(horizon: int) -> tuple[Floats, Floats]:
    """All markets end in the same period, so the shocks are drawn from the last period backward."""
    generator = np.random.default_rng(0)
    volatility = np.exp(_VOLATILITY_LOG_SD * generator.standard_normal(DRAW_COUNT))
    return generator.standard_normal((horizon, 2, DRAW_COUNT))[::-1].swapaxes(0, 1), volatility
