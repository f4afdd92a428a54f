"""The error distribution of a daily or weekly market: the calibrated variance, plus disruptions and events."""

import numpy as np

from tourcast_dagster.default_model.calibration import ErrorCalibration
from tourcast_dagster.default_model.daily.decomposition import DailyDecomposition
from tourcast_dagster.default_model.error_distribution import compute_shock_uncertainty, integrate_decay
from tourcast_dagster.default_model.parameters import Parameters
from tourcast_dagster.domain.forecasts import ErrorDistribution
from tourcast_dagster.domain.series import Floats


def build_daily_error_distribution(
    parts: DailyDecomposition,
    center: Floats,
    effect: Floats,
    event_variance: Floats,
    calibration: ErrorCalibration,
    params: Parameters,
) -> ErrorDistribution:
    """`effect` is the factor of events and recovery over the horizon."""
    fit, view = parts.fit, parts.monthly
    sd_factor = np.interp(np.arange(len(center)), [0, calibration.long_index], calibration.sd_factors)
    variance = fit.variance * (params.daily.in_sample_factor * sd_factor) ** 2
    by_block = compute_shock_uncertainty(view.parts, view.recovery, params.errors)
    lower, upper, headroom = map(view.interpolate_horizon, by_block)
    symmetric = variance + _extrapolate_jump_variance(parts, params)
    lower, upper = lower + symmetric, upper + symmetric
    return ErrorDistribution(
        center=center,
        offset=parts.offset * effect * (parts.history.series.values > 0).any(),
        sd_lower=np.sqrt(lower + event_variance),
        sd_upper=np.sqrt(upper + event_variance),
        recovery_headroom=headroom,
        persistence=1 - (1 - fit.persistence) * 2 * variance / (lower + upper),
        correlation=calibration.correlation,
        closure_probability=view.recovery.closure_probability,
    )


def _extrapolate_jump_variance(parts: DailyDecomposition, params: Parameters) -> Floats:
    """Over the horizon: the level's recent jumps continue, and decay as the monthly volatility does."""
    length, volatility = parts.monthly.block_length, params.decomposition
    per_month = np.minimum(parts.jump_variances * length, volatility.max_volatility_step**2)
    weights = volatility.volatility_decay ** (np.arange(len(per_month))[::-1] / length)
    rate = volatility.level_volatility**2 * float(np.average(per_month, weights=weights))
    return rate * integrate_decay(np.arange(1, parts.monthly.horizon + 1) / length, params.errors.volatility_months)
