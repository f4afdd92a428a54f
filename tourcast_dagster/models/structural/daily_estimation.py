"""The daily model: log demand = level + weekdays + season + holidays + swings + noise, as one Gaussian process.

Every component may vary over time. Variances, relevant calendars and outliers are estimated from the
series in a fixed number of iterations. Weekly demand uses the same model without the weekday components.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.models.structural.covariances import Indices
from tourcast_dagster.models.structural.daily_covariances import (
    PERSISTENT,
    TRANSIENT,
    compute_prior_variances,
    estimate_weekday_profile,
    get_kernels,
)
from tourcast_dagster.models.structural.daily_parameters import DailyStructuralParameters
from tourcast_dagster.models.structural.holiday_calendars import Calendar, HolidayRegressors, select_calendars
from tourcast_dagster.models.structural.parameters import ScoringParameters
from tourcast_dagster.models.structural.scoring import sum_from_end, update_variances

# How many periods ahead past errors are computed for.
_ERROR_HORIZONS = {Frequency.DAY: 21, Frequency.WEEK: 12}


@dataclass(frozen=True, eq=False)
class DailyFit:
    """A fit, in logs."""

    # Over history and horizon: the estimate without noise, and its holiday component.
    expected: Floats
    holidays: Floats
    # Over the history: the outlier component, and the jumps of the level.
    outliers: Floats
    jumps: Floats
    # Over the horizon: the error variance, and the fraction of it that carries over into the next period.
    variance: Floats
    persistence: Floats
    # Period x horizon: the standardized errors of forecasts made up to some weeks before each period.
    errors: Floats
    calendars: list[Calendar]
    component_sds: dict[str, float]


def fit_daily(
    logs: Series,
    jump_variances: Floats,
    horizon: int,
    calendars: Sequence[Calendar],
    params: DailyStructuralParameters,
    noise_variance: float = 0.0,
) -> DailyFit:
    """`logs` has NaN in excluded periods. `jump_variances` lets the level move further in some periods.

    `noise_variance` is added to the prior variance of the noise.
    """
    process = _GaussianProcess(logs, jump_variances, horizon, params)
    process.variances["noise"] = process.prior_variances["noise"] = process.variances["noise"] + noise_variance
    process.add_calendars(calendar for calendar in calendars if calendar.prior_log_odds == np.inf)
    # One calendar is selected alone, since the first iteration has only the prior variances.
    for limit in (1, params.max_calendars - 1, 0, 0):
        process.solve_weights()
        process.invert_covariance()
        selected = list(islice(process.rank_calendars(calendars), limit)) if limit else []
        process.update_variances()
        process.detect_outliers()
        process.add_calendars(selected)
    process.solve_weights()
    return process.build_fit()


def _select_rows(logs: Series, params: DailyStructuralParameters) -> Indices:
    """Return the indices of the fitted periods. The fit takes cubic time in their count."""
    observed = np.flatnonzero(~np.isnan(logs.values))
    older, width = observed[: -params.recent_periods], round(params.long_days)
    in_season = older[(older - len(logs) + params.medium_days) % 365.25 < width]
    return np.concatenate([in_season[::-1][: width * params.older_years][::-1], observed[-params.recent_periods :]])


class _GaussianProcess:
    def __init__(self, logs: Series, jump_variances: Floats, horizon: int, params: DailyStructuralParameters) -> None:
        self.params = params
        self.frequency, self.count, self.total = logs.frequency, len(logs), len(logs) + horizon
        self.rows = rows = _select_rows(logs, params)
        self.lags, self.kernels = np.abs(rows[:, None] - rows), get_kernels(logs.frequency, self.total, params)
        self.mean = float(logs.values[rows[-int(logs.frequency.periods_per_year) :]].mean())
        self.logs = logs.values[rows] - self.mean
        self.weekdays = estimate_weekday_profile(logs)
        self.prior_variances = compute_prior_variances(logs, self.weekdays, params)
        self.variances, self.regressors = dict(self.prior_variances), HolidayRegressors(self.total, params)
        # Variances by fitted period.
        self.outliers = np.zeros(len(rows))
        self.jumps = np.diff(np.cumsum(jump_variances)[rows], prepend=0)

    def sum_kernels(self, names: Iterable[str]) -> Floats:
        terms = [self.variances[name] * self.kernels[name] for name in names if name in self.kernels]
        covariance: Floats = np.sum(terms, 0)
        return covariance

    def sum_all_kernels(self) -> Floats:
        """Include a unit variance for the unknown mean."""
        return self.sum_kernels(self.kernels) + 1.0

    def scatter_rows(self, by_row: Floats) -> Floats:
        return np.bincount(self.rows, by_row, self.total).astype(float)

    def compute_holiday_noise(self, periods: Indices) -> Floats:
        return self.variances["holiday_noise"] * self.regressors.noise_weights[periods]

    def solve_weights(self) -> None:
        """A component's estimate is its covariance with the fitted periods times `weights`."""
        from scipy.linalg import cho_solve, cholesky

        covariance = self.sum_all_kernels().take(self.lags)
        # Only the lower triangle is read, where the column is the earlier period.
        covariance += np.cumsum(self.jumps)
        self.columns, self.priors = self.regressors.columns[self.rows], self.regressors.get_variances(self.variances)
        holidays = (self.columns * self.priors @ self.columns.T).tocoo()
        covariance[holidays.row, holidays.col] += holidays.data
        noise = self.outliers + self.compute_holiday_noise(self.rows) + 1e-8
        covariance.flat[:: len(covariance) + 1] += noise
        self.upper = cholesky(covariance.T, overwrite_a=True, check_finite=False)
        self.target = self.logs - self.regressors.prior_effect[self.rows]
        self.weights = cho_solve((self.upper, False), self.target, check_finite=False)

    def invert_covariance(self) -> None:
        from scipy.linalg import lapack

        self.triangle = lapack.dpotri(self.upper)[0].T
        self.diagonal = self.triangle.diagonal().copy()
        self.precision = self.triangle + self.triangle.T
        np.fill_diagonal(self.precision, self.diagonal)
        # Leave-one-out residuals, and their variances without the outlier variance.
        self.residuals = self.weights / self.diagonal
        self.residual_variances = np.maximum(1 / self.diagonal - self.outliers, 1e-10)

    def rank_calendars(self, calendars: Sequence[Calendar]) -> Iterable[Calendar]:
        params, root = self.params, np.sqrt(self.diagonal)
        limit = params.outlier_threshold * np.sqrt(np.mean((self.residuals * root) ** 2)) / root
        # Half of the excess is removed, because an outlier also inflates its neighbors' residuals.
        winsorized = self.target - (self.residuals - np.clip(self.residuals, -limit, limit)) / 2
        unused = [calendar for calendar in calendars if calendar not in self.regressors.calendars]
        effect_sd = (params.calendar_test_fraction if self.frequency is Frequency.DAY else 1) * self.prior_variances[
            "days_off"
        ] ** 0.5
        return select_calendars(unused, self.rows, winsorized, self.precision, self.weekdays, effect_sd)

    def add_calendars(self, calendars: Iterable[Calendar]) -> None:
        """Reset the outlier variance of periods that the new holidays may explain."""
        previous_weights = self.regressors.noise_weights
        for calendar in calendars:
            self.regressors.add_calendar(calendar, self.weekdays)
        self.outliers *= (self.regressors.noise_weights <= previous_weights)[self.rows]

    def estimate_components(self, by_lag: Floats) -> Floats:
        """Return component x period, over all periods, for the covariances in the rows of `by_lag`."""
        from scipy.fft import irfft, next_fast_len, rfft

        length = next_fast_len(2 * self.total, real=True)
        weights, kernels = np.bincount(self.rows, self.weights, length), np.zeros((len(by_lag), length))
        kernels[:, : self.total], kernels[:, length - self.total + 1 :] = by_lag, by_lag[:, :0:-1]
        estimates: Floats = irfft(rfft(kernels) * rfft(weights), length)[:, : self.total]
        return estimates

    def update_variances(self) -> None:
        by_lag = np.array([self.sum_kernels([name]) for name in self.kernels])
        precision_by_lag = 2 * np.bincount(self.lags.ravel(), self.triangle.ravel(), self.total)
        precision_by_lag[0] /= 2
        # By component: its estimate, and the trace of its covariance times the precision.
        pairs = zip(self.estimate_components(by_lag)[:, self.rows], by_lag @ precision_by_lag, strict=True)
        scores = dict(zip(self.kernels, pairs, strict=True)) | self.score_holidays()
        estimates, traces = (np.array(values) for values in zip(*scores.values(), strict=True))
        current = np.array([self.variances[name] for name in scores])
        prior = np.log([self.prior_variances[name] for name in scores])
        updated = update_variances(
            current, prior, estimates, traces, self.weights, self.precision, ScoringParameters(self.params.log_scale_sd)
        )
        self.variances |= zip(scores, updated.tolist(), strict=True)
        self.transient = sum(scores[name][0] for name in TRANSIENT if name in scores) + self.outliers * self.weights

    def score_holidays(self) -> dict[str, tuple[Floats, float]]:
        """Update the holidays' relative variances, and return their components' estimates and traces."""
        if not self.regressors.calendars:
            return {}
        components, scores = self.regressors.components, self.columns.T @ self.weights
        noise = self.compute_holiday_noise(self.rows)
        traces = self.priors * (self.columns.T * (self.columns.T @ self.precision)).sum(axis=1)
        self.regressors.update_factors(self.priors * scores**2, traces)
        return {"holiday_noise": (noise * self.weights, float(noise @ self.diagonal))} | {
            name: (self.columns @ (self.priors * scores * (components == name)), traces[components == name].sum())
            for name in self.prior_variances
            if name in components
        }

    def detect_outliers(self) -> None:
        """Consecutive outliers mask each other's leave-one-out residuals, so the transient component is tested too."""
        isolated = (self.residuals / self.params.outlier_threshold) ** 2 - self.residual_variances
        transient_variance = self.sum_kernels(TRANSIENT)[0] + self.compute_holiday_noise(self.rows)
        in_run = self.transient**2 - self.params.outlier_threshold**2 * transient_variance
        self.outliers = np.maximum(np.maximum(isolated, in_run), 0)

    def build_fit(self) -> DailyFit:
        jumps = self.scatter_rows(self.jumps * sum_from_end(self.weights))
        coefficients = self.priors * (self.columns.T @ self.weights)
        holidays = self.regressors.prior_effect + self.regressors.columns @ coefficients
        [smooth] = self.estimate_components((self.sum_all_kernels() - self.sum_kernels(["noise"]))[None])
        variance, persistent = self.compute_forecast_variance(), self.sum_kernels(PERSISTENT)
        persistence = 2 * (persistent[0] - persistent[1 : len(variance) + 1]) / variance
        return DailyFit(
            expected=self.mean + smooth + np.cumsum(jumps) + holidays,
            holidays=holidays,
            outliers=self.scatter_rows(self.outliers * self.weights)[: self.count],
            jumps=jumps[: self.count],
            variance=variance,
            persistence=np.clip(persistence, 0, 1),
            errors=self.compute_past_errors(),
            calendars=self.regressors.calendars,
            component_sds={name: variance**0.5 for name, variance in self.variances.items()},
        )

    def compute_forecast_variance(self) -> Floats:
        from scipy.linalg import solve_triangular

        future, by_lag, jumps = np.arange(self.count, self.total), self.sum_all_kernels(), np.cumsum(self.jumps)
        columns = self.regressors.columns[future]
        cross = by_lag[future[:, None] - self.rows] + jumps + (columns * self.priors @ self.columns.T).toarray()
        explained = solve_triangular(self.upper, cross.T, trans="T", check_finite=False)
        prior = by_lag[0] + jumps[-1] + columns**2 @ self.priors + self.compute_holiday_noise(future)
        variance: Floats = np.maximum(prior - (explained**2).sum(axis=0), 1e-10)
        return variance

    def compute_past_errors(self) -> Floats:
        """Column t of the Cholesky factor holds the loadings of period t on the innovations of earlier periods."""
        innovations, rows = self.upper @ self.weights, np.arange(len(self.rows))[:, None]
        lagged = rows - np.arange(_ERROR_HORIZONS[self.frequency])
        loadings = self.upper[np.maximum(lagged, 0), rows]
        variances = np.maximum(np.cumsum(loadings**2, axis=1) - self.outliers[:, None], 1e-10)
        standardized = np.cumsum(loadings * innovations[np.maximum(lagged, 0)], axis=1) / np.sqrt(variances)
        errors = np.full((self.count, lagged.shape[1]), np.nan)
        # Within the first 7 periods, an error reflects only the width of the prior.
        errors[self.rows] = np.where(lagged > 7, standardized, np.nan)
        return errors
