"""The components of the daily model: their prior variances, and their covariances by lag."""

from functools import lru_cache

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.models.structural.daily_parameters import DailyStructuralParameters

_DAYS_PER_YEAR = 365.2425
# The components whose errors carry over into later periods, and those that decay within days.
PERSISTENT, TRANSIENT = ("days", "weeks", "level", "growth"), ("noise", "days", "holiday_noise")
# Each component's prior scale is half of `component_scale`, equal to it, or twice it.
_SCALE_CLASSES = {
    0.5: ("noise", "weekday_drift", "season_dates", "season_weekdays", "season_weekends", "same_weekday"),
    1.0: ("days", "weeks", "level", "growth", "season_weeks", "holiday_noise", "breaks", "far_around"),
    2.0: ("weekdays", "season", "days_off", "month_days", "holiday", "around"),
}
# A week's innovation spans seven days of the trend, and a holiday counts as a fraction of its week.
_WEEKLY_CLASSES = {0.5: ("level", "growth"), 1.5: ("days_off", "breaks", "holiday", "around", "far_around")}
_WEEKLY_KERNELS = ("noise", "weeks", "level", "growth", "season", "season_weeks")


def compute_prior_variances(
    logs: Series, weekday_profile: Floats, params: DailyStructuralParameters
) -> dict[str, float]:
    scale = params.component_scale * _estimate_innovation_sd(logs, params)
    variances = {name: (factor * scale) ** 2 for factor, names in _SCALE_CLASSES.items() for name in names}
    variances["weekdays"] += float(weekday_profile.var())
    if logs.frequency is Frequency.WEEK:
        variances |= {name: variances[name] * factor**2 for factor, names in _WEEKLY_CLASSES.items() for name in names}
    return variances


def _estimate_innovation_sd(logs: Series, params: DailyStructuralParameters) -> float:
    """Cressie and Hawkins' (1980) robust estimator, on the changes from one period to the next."""
    values = logs.values[-round(2 * logs.frequency.periods_per_year) :]
    adjusted = (values[7:] - values[:-7]) / 2**0.5 if logs.frequency is Frequency.DAY else values
    roots = np.sqrt(np.append(np.abs(np.diff(adjusted[~np.isnan(adjusted)])), params.prior_innovation_sd))
    return float(roots.mean() ** 2 / 0.457**0.5)


def estimate_weekday_profile(logs: Series) -> Floats:
    """Return each weekday's median deviation from its week's mean in the last year, Monday first."""
    if logs.frequency is not Frequency.DAY or len(logs) < 7:
        return np.zeros(7)
    weeks = np.ma.masked_invalid(logs.values[len(logs) % 7 :].reshape(-1, 7)[-52:])
    profile = np.ma.median(weeks - weeks.mean(axis=1, keepdims=True), axis=0).filled(0.0)
    return np.roll(profile, logs.last.weekday() + 1)


def get_kernels(frequency: Frequency, count: int, params: DailyStructuralParameters) -> dict[str, Floats]:
    """Return each component's covariance at unit variance, at lags of 0 to `count` - 1 periods."""
    kernels = _build_kernels(frequency, 1 << count.bit_length(), params)
    return {
        name: kernel[:count]
        for name, kernel in kernels.items()
        if frequency is Frequency.DAY or name in _WEEKLY_KERNELS
    }


@lru_cache(maxsize=8)
def _build_kernels(frequency: Frequency, count: int, params: DailyStructuralParameters) -> dict[str, Floats]:
    lags: Floats = np.arange(count, dtype=np.float64) * (1 if frequency is Frequency.DAY else 7)
    short, medium, long, pattern = (
        params.short_days,
        params.medium_days,
        params.long_days,
        params.pattern_years * _DAYS_PER_YEAR,
    )
    same_weekday = (lags % 7 == 0) - 1 / 7
    circular_distance = np.abs(np.sin(np.pi * lags / _DAYS_PER_YEAR)) * _DAYS_PER_YEAR / np.pi

    def build_annual_kernel(width: float) -> Floats:
        """An annual pattern with details `width` days wide, which changes slowly."""
        phase, decay = lags % _DAYS_PER_YEAR, np.exp(-lags / pattern)
        return (np.exp(-phase / width) + np.exp((phase - _DAYS_PER_YEAR) / width)) * decay

    return {
        "noise": (lags == 0).astype(float),
        "days": np.exp(-lags / short),
        "weeks": np.exp(-lags / medium),
        # Both move by their scale within `long` days: as a random walk, and as growth that fades over a year.
        "level": pattern / (2 * long) * np.exp(-lags / pattern),
        "growth": (_DAYS_PER_YEAR / long) ** 2 / 2 * _compute_matern32(lags / _DAYS_PER_YEAR),
        "weekdays": same_weekday * np.exp(-lags / pattern),
        "weekday_drift": same_weekday * np.exp(-lags / long),
        "season": _compute_matern32(circular_distance / long),
        "season_weeks": build_annual_kernel(medium),
        "season_dates": build_annual_kernel(short),
        # In school holidays, weekdays resemble weekends.
        "season_weekdays": same_weekday * build_annual_kernel(long),
        "season_weekends": np.cos(2 * np.pi * lags / 7) * build_annual_kernel(medium),
        # Events that recur on the same weekday, 52 or 53 weeks later, such as a marathon.
        "same_weekday": np.exp(-np.abs((lags + 3) % 7 - 3)) * build_annual_kernel(medium),
    }


def _compute_matern32(distances: Floats) -> Floats:
    return (1 + distances) * np.exp(-distances)
