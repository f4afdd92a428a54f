"""The structural model: log demand = level + growth + season + moving holidays + AR(1) swings + noise.

Level, growth and season are stochastic (Harvey's basic structural model, with damped growth). It is fitted as a
Gaussian process, so one factorization gives the fit, outliers and jumps, the forecast variance and every past error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats, Frequency
from tourcast_dagster.models.structural.calendar_effects import CalendarRegression, RegressorGroup
from tourcast_dagster.models.structural.covariances import (
    COMPONENTS,
    Covariances,
    build_future_covariances,
    build_past_covariances,
)
from tourcast_dagster.models.structural.parameters import InnovationParameters, StructuralParameters
from tourcast_dagster.models.structural.scoring import sum_from_end, update_variances
from tourcast_dagster.models.structural.shocks import Shock, ShockKind, select_shocks

# The noise variance of a period that is treated as missing.
MISSING_VARIANCE = 1e4
# The COMPONENTS that make up the trend: swing, level and growth.
_TREND = slice(1, 4)


@dataclass(frozen=True, eq=False)
class StructuralFit:
    """A fit, in logs. Arrays over the history cover the fit window, which holds the latest periods."""

    # Over the history: the level including jumps; the jump in each period; and the outlier component.
    level: Floats
    jumps: Floats
    outliers: Floats
    # Over history and horizon: the effect of the calendar and of recurring spans; and growth beyond the prior's,
    # which is zero at the origin and decays after it.
    calendar: Floats
    excess_growth: Floats
    # The log size of an outlier in the last period, otherwise 0.
    last_outlier: float
    # Over the history: whether the tests found a break, as opposed to one that `extra_variances` allowed.
    detected_breaks: Bools
    # Over the horizon: the forecast without those two, its error variance, and the fraction of that
    # variance which carries over into the next quarter.
    forecast: Floats
    variance: Floats
    persistence: Floats
    # Period x horizon: the standardized errors of forecasts made up to a year before each period.
    errors: Floats
    component_sds: dict[str, float]
    inclusion_probabilities: dict[str, float]


def fit_structural(
    logs: Floats,
    frequency: Frequency,
    horizon: int,
    params: StructuralParameters,
    regressors: Sequence[RegressorGroup] = (),
    extra_variances: Floats | None = None,
    dispersion: float = 0.0,
) -> StructuralFit:
    """`extra_variances` is 3 x period: of noise, of level jumps, and of breaks (jumps that also change the season).

    The noise of demand with a high `dispersion` is skewed, so its shocks need more evidence.
    """
    logs = logs[-params.fit_windows[frequency] :]
    count, observed = len(logs), ~np.isnan(logs)
    noise, jumps, breaks = np.zeros((3, count)) if extra_variances is None else extra_variances[:, -count:]
    noise = np.where(observed, noise, MISSING_VARIANCE)
    years = np.arange(-count, horizon) / frequency.periods_per_year
    mean_weights = 1 / (params.max_undisturbed_variance + noise)
    mean = np.average(np.nan_to_num(logs), weights=mean_weights) + params.prior_annual_growth * years
    undisturbed = np.where(noise + jumps + breaks < params.max_undisturbed_variance, logs, np.nan)
    centered = np.where(observed, logs - mean[:count], 0.0)
    process = _GaussianProcess(centered, frequency, undisturbed, np.array([noise, jumps, breaks]), params)
    regression = CalendarRegression(regressors, count, horizon)
    for iteration in range(params.iterations + 1):
        is_last = iteration == params.iterations
        process.factorize_covariance(process.shocks if is_last else [])
        calendar, probabilities = regression.estimate_effects(centered, process.precision, params.iterations)
        residuals = centered - calendar[:count]
        if not is_last:
            process.shocks, process.precision = select_shocks(
                residuals, process.precision, frequency.season, horizon, 1 + dispersion, params.shocks
            )
        process.weights = process.precision @ residuals
        if not is_last:
            process.update_variances()
    forecast, variance, persistence = process.predict_horizon(horizon, mean[count:])
    errors = np.where(np.isnan(undisturbed)[:, None], np.nan, process.compute_past_errors())
    effects, growth_years = process.estimate_shock_effects(horizon), params.shocks.growth_decay_years
    growth = effects[ShockKind.GROWTH]
    growth[count:] = (
        growth[count] * frequency.season * growth_years * -np.expm1(-(years[count:] - years[count - 1]) / growth_years)
    )
    jump_sizes = (jumps + breaks) * sum_from_end(process.weights) + np.diff(effects[ShockKind.BREAK, :count], prepend=0)
    transient = effects[ShockKind.OUTLIER, :count] + effects[ShockKind.TEMPORARY, :count]
    return StructuralFit(
        level=mean[:count] + process.estimate_trend(process.past) + np.cumsum(jump_sizes) + growth[:count],
        jumps=jump_sizes,
        outliers=np.where(observed, noise * process.weights + transient, 0.0),
        calendar=calendar + effects[ShockKind.ANNUAL] + effects[ShockKind.BIENNIAL],
        excess_growth=growth,
        detected_breaks=np.diff(effects[ShockKind.BREAK, :count], prepend=0) != 0,
        last_outlier=float(transient[-1]),
        forecast=forecast,
        variance=variance + growth[count:] ** 2,
        persistence=persistence,
        errors=errors[-params.error_history_years * frequency.season :].copy(),
        component_sds=dict(zip(COMPONENTS, np.sqrt(process.variances).tolist(), strict=True)),
        inclusion_probabilities={g.name: float(p) for g, p in zip(regressors, probabilities, strict=True)},
    )


def estimate_innovation_sd(logs: Floats, season: int, params: InnovationParameters) -> float:
    """Estimate the one-step standard deviation from changes in seasonal differences, shrunk toward a prior."""
    changes = np.abs(np.diff(logs[season:] - logs[:-season]))
    changes = changes[~np.isnan(changes)]
    estimate = changes.mean() if len(changes) else 0.0
    for _ in range(2 if len(changes) else 0):
        estimate = np.minimum(changes, params.winsor_multiple * estimate).mean()
    estimate *= params.mean_factor
    prior_weight = 1 / (1 + (len(changes) / params.prior_count) ** 2)
    return max(float(estimate + (params.prior_sd - estimate) * prior_weight), params.min_sd)


def _estimate_pattern_variance(logs: Floats, year: int) -> float:
    """The season is the part of the detrended series that repeats after a year. Until it has, all of it may be."""
    changes = logs[year:] - logs[:-year]
    changes = changes[~np.isnan(changes)]
    if not len(changes):
        return float(np.nanvar(logs)) if np.isfinite(logs).any() else 0.0
    detrended = logs - np.median(changes) * np.arange(len(logs)) / year
    return max(float(np.nanvar(detrended) - changes.var() / 2), 0.0)


class _GaussianProcess:
    def __init__(
        self, logs: Floats, frequency: Frequency, undisturbed: Floats, extra: Floats, params: StructuralParameters
    ) -> None:
        self.logs, self.frequency, self.params = logs, frequency, params
        self.past = build_past_covariances(frequency, len(logs), params.kernel)
        self.noise, self.jumps, self.breaks = extra
        innovation_sd = estimate_innovation_sd(undisturbed, frequency.season, params.innovation)
        self.prior_log_variances = 2 * (np.log(innovation_sd) + np.array([params.log_scales[c] for c in COMPONENTS]))
        self.variances = np.exp(self.prior_log_variances)
        self.pattern_variance = params.min_pattern_variance + 2 * _estimate_pattern_variance(
            undisturbed, frequency.season
        )
        self.shocks: list[Shock] = []
        # A component's estimate is its covariance with the history times `weights`.
        self.weights = np.zeros(len(logs))

    def sum_covariances(self, kernels: Covariances) -> Floats:
        earlier = np.minimum(kernels.earlier, len(self.logs) - 1)
        jumps = np.cumsum(self.jumps + self.breaks)[earlier]
        pattern = (self.pattern_variance + self.params.break_seasonal_fraction * np.cumsum(self.breaks))[earlier]
        stochastic = (self.variances @ kernels.components.reshape(len(self.variances), -1)).reshape(jumps.shape)
        total: Floats = stochastic + kernels.linear_trend + pattern * kernels.pattern + jumps
        return total

    def factorize_covariance(self, shocks: Sequence[Shock]) -> None:
        from scipy.linalg import cholesky, lapack

        covariance = self.sum_covariances(self.past)
        covariance.flat[:: len(covariance) + 1] += self.noise
        for shock in shocks:
            covariance += shock.variance * np.outer(shock.column[: len(self.logs)], shock.column[: len(self.logs)])
        self.factor = cholesky(covariance, lower=True, check_finite=False)
        triangle = lapack.dpotri(self.factor, lower=True)[0]
        self.precision = triangle + triangle.T - np.diag(triangle.diagonal())

    def update_variances(self) -> None:
        estimates = self.past.components @ self.weights * self.variances[:, None]
        traces = self.variances * (self.past.components.reshape(len(estimates), -1) @ self.precision.ravel())
        prior, scoring = self.prior_log_variances, self.params.scoring
        self.variances = update_variances(
            self.variances, prior, estimates, traces, self.weights, self.precision, scoring
        )

    def estimate_shock_effects(self, horizon: int) -> Floats:
        """Return `ShockKind` x period, over history and horizon."""
        effects = np.zeros((len(ShockKind), len(self.logs) + horizon))
        for shock in self.shocks:
            effects[shock.kind] += shock.column * (shock.variance * shock.column[: len(self.logs)] @ self.weights)
        return effects

    def estimate_trend(self, kernels: Covariances) -> Floats:
        stochastic: Floats = self.variances[_TREND] @ (kernels.components[_TREND] @ self.weights)
        return stochastic + kernels.linear_trend @ self.weights

    def predict_horizon(self, horizon: int, mean: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the forecast, its error variance and the persistence of its errors."""
        with_past, with_future = build_future_covariances(self.frequency, len(self.logs), horizon, self.params.kernel)
        cross, prior = self.sum_covariances(with_past), self.sum_covariances(with_future)
        past_cross = cross[:horizon]
        for shock in self.shocks:
            if shock.kind is not ShockKind.GROWTH:
                future = np.pad(shock.column[len(self.logs) :], (0, len(cross) - horizon), mode="edge")
                cross = cross + shock.variance * np.outer(future, shock.column[: len(self.logs)])
                prior += (
                    shock.variance * future[:, None] * np.column_stack([future, np.roll(future, horizon - len(cross))])
                )
        gain = cross[:horizon] @ self.precision
        variance = np.maximum(prior[:horizon, 0] - (gain * cross[:horizon]).sum(axis=1), 1e-10)
        autocovariance = prior[:horizon, 1] - (gain * cross[-horizon:]).sum(axis=1)
        growth = np.diff(mean + self.estimate_trend(with_past)[:horizon], prepend=np.nan)
        years = np.arange(horizon) / self.frequency.periods_per_year
        decay = np.maximum(years / self.params.undamped_growth_years - 1, 0)
        level_shift = self.estimate_shock_effects(horizon)[ShockKind.BREAK, -1]
        damping = np.cumsum(np.nan_to_num(growth) * -np.expm1(-decay))
        return (
            mean + past_cross @ self.weights + level_shift - damping,
            variance,
            np.clip(autocovariance / variance, 0, 1),
        )

    def compute_past_errors(self) -> Floats:
        """Row t of the Cholesky factor holds the loadings of period t on the innovations of earlier periods."""
        innovations = self.factor.T @ self.weights
        periods = np.arange(len(innovations))[:, None]
        lagged = periods - np.arange(self.frequency.season)
        loadings = self.factor[periods, np.maximum(lagged, 0)]
        errors = np.cumsum(loadings * innovations[np.maximum(lagged, 0)], axis=1)
        # Within the first season, an error reflects only the width of the prior.
        return np.where(lagged > self.frequency.season, errors / np.sqrt(np.cumsum(loadings**2, axis=1)), np.nan)
