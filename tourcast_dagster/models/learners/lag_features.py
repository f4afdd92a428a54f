"""Features for the learners: a baseline forecast of log demand to correct, and level- and unit-free predictors.

Each row is computed from its own window only, so a training example has no more information than a live forecast.
"""

from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency


@dataclass(frozen=True)
class Cycle:
    length: int
    # The number of past cycles used, and each one's weight relative to the next newer one.
    count: int
    decay: float
    # The width of the moving average over adjacent seasonal indices, for cycles where a single index is noisy.
    smoothing: int = 1


@dataclass(frozen=True)
class TimeScales:
    """A frequency's time scales, in periods."""

    cycles: tuple[Cycle, ...]
    # The longest horizon that is learned. Longer horizons reuse its correction.
    max_horizon: int
    # The weight of the newest period in the level.
    alpha: float
    # The spans of the recent means that are features, and the length of a network's input sequence.
    spans: tuple[int, ...]
    steps: int

    @property
    def width(self) -> int:
        return self.cycles[-1].length * self.cycles[-1].count


TIME_SCALES = {
    Frequency.DAY: TimeScales((Cycle(7, 16, 0.85), Cycle(365, 3, 0.7, 7)), 91, 0.12, (1, 3, 7, 14, 28, 91, 365), 21),
    Frequency.WEEK: TimeScales((Cycle(52, 5, 0.75),), 52, 0.25, (1, 2, 4, 13, 26, 52, 104), 13),
    Frequency.MONTH: TimeScales((Cycle(12, 7, 0.7),), 24, 0.35, (1, 3, 6, 12, 24, 48), 18),
    Frequency.QUARTER: TimeScales((Cycle(4, 7, 0.7),), 8, 0.6, (1, 2, 4, 8, 16), 8),
}
# Changes of log demand are measured in units of at least 1% and at most 50%.
_UNIT_BOUNDS = (0.01, 0.5)
_YEARLY_DAMPING = 0.9


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Windows of log demand, one per row, decomposed into seasonals, level and growth."""

    scales: TimeScales
    adjusted: Floats
    # Per cycle: the seasonals from the period after the origin on, and the latest cycle's deviation from them.
    seasonals: tuple[Floats, ...]
    anomalies: tuple[Floats, ...]
    level: Floats
    growth: Floats
    unit: Floats

    def compute_baseline(self, horizons: np.ndarray) -> Floats:
        """Return level + damped growth + seasonals, at a row of `horizons` per window."""
        damping = _YEARLY_DAMPING ** (1 / self.scales.cycles[-1].length)
        # An exponentially weighted level lags a trend by this many periods.
        level_lag = 1 / self.scales.alpha - 1
        trend = self.level + self.growth * (level_lag + (1 - damping**horizons) / (1 - damping))
        return trend + sum(_select_horizons(seasonals, horizons) for seasonals in self.seasonals)

    def build_features(self, horizons: np.ndarray) -> Floats:
        """Return the features as window x horizon x feature."""
        year = self.scales.cycles[-1].length
        means = [self.adjusted[:, -span:].mean(axis=1, keepdims=True) - self.level for span in self.scales.spans]
        changes = [
            *means,
            self.growth * year,
            self.growth * horizons,
            *(_select_horizons(seasonals, horizons) - seasonals[:, -1:] for seasonals in self.seasonals),
            *(_select_horizons(seasonals, horizons) for seasonals in self.seasonals),
            *(_select_horizons(anomalies, horizons) for anomalies in self.anomalies),
        ]
        horizon_feature = 4 * horizons / self.scales.max_horizon - 2
        columns = [horizon_feature, np.log(self.unit / 0.05), *(change / self.unit for change in changes)]
        return round_features(np.stack(np.broadcast_arrays(*columns), axis=-1))

    def build_sequences(self) -> Floats:
        return round_features((self.adjusted[:, -self.scales.steps :] - self.level) / self.unit)


def list_feature_names(scales: TimeScales) -> list[str]:
    """Return the names of the features of `Decomposition.build_features`, in order."""
    means = [f"mean of last {span}" for span in scales.spans]
    kinds = ("seasonal change", "seasonal", "seasonal anomaly")
    seasonals = [f"{kind}, cycle {cycle.length}" for kind in kinds for cycle in scales.cycles]
    return ["horizon", "volatility", *means, "yearly growth", "growth over horizon", *seasonals]


def round_features(values: Floats) -> Floats:
    """Round to 3 decimals, or a tree would split on rounding error, which depends on the unit of demand."""
    return np.round(values, 3) + 0.0


def decompose_windows(windows: Floats, scales: TimeScales) -> Decomposition:
    """Decompose `windows`, which end at an observed origin and are NaN where missing or before the series starts."""
    adjusted, seasonals, anomalies = windows, [], []
    for cycle in scales.cycles:
        cycle_seasonals, anomaly = _estimate_seasonals(adjusted[:, -cycle.length * cycle.count :], cycle)
        adjusted = adjusted - cycle_seasonals[:, np.arange(-scales.width, 0) % cycle.length]
        seasonals.append(cycle_seasonals)
        anomalies.append(anomaly)
    year, season = scales.cycles[-1].length, scales.cycles[0].length
    yearly = (adjusted[:, year:] - adjusted[:, :-year])[:, -3 * year :]
    growth = _average_observed(yearly)
    # Shrink growth toward 0 when it is volatile or observed for less than a year.
    coverage = np.minimum(np.sum(~np.isnan(yearly), 1, keepdims=True) / year, 1)
    growth *= growth**2 / (_average_observed(yearly**2) + 1e-12) * coverage
    lag = max(season // 2, 1)
    unit = _average_observed(np.abs(adjusted[:, lag:] - adjusted[:, :-lag])[:, -max(year, 3 * season) :])
    adjusted = _backfill_missing(adjusted)
    weights = (1 - scales.alpha) ** np.arange(scales.width)[::-1]
    level = (adjusted * (weights / weights.sum())).sum(axis=1, keepdims=True)
    unit = np.clip(unit, *_UNIT_BOUNDS)
    return Decomposition(scales, adjusted, tuple(seasonals), tuple(anomalies), level, growth / year, unit)


def _estimate_seasonals(windows: Floats, cycle: Cycle) -> tuple[Floats, Floats]:
    """Return seasonals, backfitted against a moving average, and the latest cycle's deviation from them."""
    shape = (len(windows), cycle.count, cycle.length)
    table = windows.reshape(shape)
    weights = ~np.isnan(table) * cycle.decay ** np.arange(cycle.count)[::-1, None]
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    seasonals = np.nansum(weights * (table - _average_observed(table)), axis=1, keepdims=True)
    for _ in range(2):
        adjusted = (table - seasonals).reshape(windows.shape)
        residuals = adjusted - compute_moving_average(adjusted, cycle.length)
        # Winsorize, so that one outlier does not enter the seasonals.
        limit = 3 * _average_observed(np.abs(residuals))
        residuals = np.clip(residuals, -limit, limit).reshape(shape)
        seasonals += np.nansum(weights * residuals, axis=1, keepdims=True)
    seasonals, cycle_count = seasonals[:, 0], np.sum(~np.isnan(windows), axis=1, keepdims=True) / cycle.length
    anomalies = np.nan_to_num(residuals[:, -1])
    if cycle.smoothing > 1:
        seasonals, anomalies = (compute_moving_average(values, cycle.smoothing) for values in (seasonals, anomalies))
        # With a single year of daily data, annual seasonality is not identified.
        seasonals *= np.minimum(cycle_count / 2, 1)
    seasonals -= seasonals.mean(axis=1, keepdims=True)
    # James-Stein shrinkage: seasonals no larger than their sampling error become 0.
    residual_variance = _average_observed(residuals.reshape(windows.shape) ** 2)
    noise = residual_variance * _average_observed((weights**2).sum(axis=1)) / cycle.smoothing
    signal = np.maximum(1 - noise / (_average_observed(seasonals**2) + 1e-12), 0)
    return seasonals * signal * (cycle_count >= 1), anomalies


def compute_moving_average(values: Floats, span: int) -> Floats:
    """Return the centered moving average of the observed values on the last axis; the window shrinks at the ends."""
    from scipy.ndimage import uniform_filter1d

    observed = ~np.isnan(values)
    sums = uniform_filter1d(np.where(observed, values, 0), span | 1, mode="constant")
    shares = uniform_filter1d(observed * 1.0, span | 1, mode="constant")
    return sums / np.maximum(shares, 1e-9)


def _average_observed(values: Floats) -> Floats:
    """Return the mean of the observed values on the last axis, which is kept; 0 if there are none."""
    return np.nansum(values, axis=-1, keepdims=True) / np.maximum(np.sum(~np.isnan(values), -1, keepdims=True), 1)


def _backfill_missing(values: Floats) -> Floats:
    """Replace each NaN with the next observed value in its row."""
    width = values.shape[1]
    indices = np.where(np.isnan(values), width - 1, np.arange(width))
    return np.take_along_axis(values, np.minimum.accumulate(indices[:, ::-1], axis=1)[:, ::-1], axis=1)


def _select_horizons(seasonals: Floats, horizons: np.ndarray) -> Floats:
    return np.take_along_axis(seasonals, (horizons - 1) % seasonals.shape[1], axis=1)
