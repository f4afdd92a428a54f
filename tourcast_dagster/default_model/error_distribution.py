"""A monthly or quarterly market's error distribution: the calibrated variance, plus disruptions and events."""

import numpy as np

from tourcast_dagster.default_model.calibration import ErrorCalibration
from tourcast_dagster.default_model.decomposition import Decomposition
from tourcast_dagster.default_model.parameters import ErrorParameters
from tourcast_dagster.default_model.recovery import RecoveryPath
from tourcast_dagster.domain.forecasts import ErrorDistribution
from tourcast_dagster.domain.series import Floats


def build_error_distribution(
    parts: Decomposition,
    recovery: RecoveryPath,
    calibration: ErrorCalibration,
    factor: Floats,
    event_variance: Floats,
    params: ErrorParameters,
) -> ErrorDistribution:
    """`factor` converts the forecast of cleaned demand into a forecast of demand."""
    months = np.arange(1, len(factor) + 1) * 12 / parts.series.frequency.season
    base = _compute_base_variance(parts, calibration, months, params)
    lower, upper, headroom = compute_shock_uncertainty(parts, recovery, params)
    lower, upper = lower + event_variance, upper + event_variance
    extra = (lower + upper + np.log1p(headroom) ** 2) / 2
    extra_fraction, correlation = float(extra.sum() / (extra + base).sum()), calibration.correlation
    return ErrorDistribution(
        center=parts.forecast * factor,
        offset=parts.offset * recovery.expected * ~parts.closed,
        sd_lower=np.sqrt(base + lower),
        sd_upper=np.sqrt(base + upper),
        recovery_headroom=headroom,
        persistence=(base * parts.fit.persistence + params.disruption_persistence * extra) / (base + extra),
        correlation=correlation + extra_fraction * np.maximum(params.disruption_correlation - correlation, 0),
        closure_probability=float(recovery.closure_probability),
    )


def compute_shock_uncertainty(
    parts: Decomposition, recovery: RecoveryPath, params: ErrorParameters
) -> tuple[Floats, Floats, Floats]:
    """Return the lower and upper variance that disruptions and open shifts add, and the recovery headroom."""
    months = np.arange(1, len(recovery.expected) + 1) * 12 / parts.series.frequency.season
    volatility = parts.volatility**2 * integrate_decay(months, params.volatility_months)
    setback = params.setback_fraction * np.log(recovery.expected)
    lower = params.volatility_lower**2 * volatility + setback**2 + parts.further_drop_sd**2 + parts.shift.sd_lower**2
    upper = params.volatility_upper**2 * volatility + parts.shift.sd_upper**2
    headroom = (recovery.best_case / recovery.expected - 1) * -np.expm1(-months / params.headroom_months)
    # A closed market's few visitors may multiply or vanish without a reopening.
    closure_weight = recovery.closure_probability * (1 - recovery.expected / recovery.best_case)
    closure = (params.closure_sd * closure_weight) ** 2 * months / 12
    return lower + closure, upper + closure, headroom


def integrate_decay(months: Floats, decay_months: float) -> Floats:
    """Return the integral of exp(-t / `decay_months`) from 0 to each of `months`."""
    return -decay_months * np.expm1(-months / decay_months)


def _compute_base_variance(
    parts: Decomposition, calibration: ErrorCalibration, months: Floats, params: ErrorParameters
) -> Floats:
    """Return the variance of log demand by horizon, without disruptions and events."""
    fit, values, season = parts.fit, parts.series.values, parts.series.frequency.season
    sd_factor = np.interp(np.arange(len(months)), [0, calibration.long_index], calibration.sd_factors)
    seasons, short = np.count_nonzero(~np.isnan(values)) / season, params.short_history_seasons
    variance: Floats = fit.variance * sd_factor**2 * (1 + (short / (seasons + short - 1)) ** 2)
    variance = np.maximum(variance, params.min_sd**2 + params.min_annual_sd**2 * months / 12)
    # A quarter of errors with one sign may be a break that is still too small to detect.
    quarter = season // 4
    run_statistic = np.nansum(fit.errors[-quarter:, 0]) ** 2 / quarter
    excess = max(float(run_statistic) - params.run_threshold**2, 0)
    return variance + params.run_variance_fraction * excess * float(fit.variance[0])
