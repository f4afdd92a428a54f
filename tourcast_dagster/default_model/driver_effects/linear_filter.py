"""A linear forecaster, v[t] = level + drift + season, that is applied identically to demand and to its drivers.

Since it is linear, demand = effect * driver + noise implies the same equation between their forecast errors.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.default_model.driver_effects.parameters import FilterParameters
from tourcast_dagster.domain.series import Bools, Floats, Frequency

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class FilteredSeries:
    """Each array covers the history and the horizon. `level` is a filtered, one-sided estimate."""

    values: Floats
    season: Floats
    level: Floats
    # The mean change per period in the history, so that steady growth is no surprise.
    drift: float

    def predict_values(self, origins: Indices | int, steps: Indices) -> Floats:
        predicted: Floats = self.level[origins] + self.drift * steps + self.season[origins + steps]
        return predicted

    def compute_errors(self, origins: Indices | int, steps: Indices) -> Floats:
        errors: Floats = self.values[origins + steps] - self.predict_values(origins, steps)
        return errors


@dataclass(frozen=True, eq=False)
class LinearFilter:
    frequency: Frequency
    # One flag per period of the history. A disrupted period moves the level at once, and not the season or the drift.
    disrupted: Bools
    gain: float
    params: FilterParameters

    def filter_series(self, values: Floats) -> FilteredSeries:
        """`values` covers the history and the horizon, with NaN where it is unknown."""
        return self.filter_level(values, self.estimate_season(values))

    def estimate_season(self, values: Floats) -> Floats:
        """A period's seasonal value comes from the other cycles alone, so that past errors are out of sample."""
        params, per_year, count = self.params, self.frequency.periods_per_year, len(self.disrupted)
        weights = (np.pad(~self.disrupted, (0, len(values) - count)) & ~np.isnan(values)).astype(np.float64)
        values, year, weekdays = np.nan_to_num(values), np.ones(round(per_year) + 1), np.zeros(len(values))
        year[[0, -1]] = 0.5
        if self.frequency is Frequency.DAY:
            deviations = values - _average_neighbors(values, weights, np.ones(7))
            weekdays = _average_cycles(deviations, weights, 7, params.week_decay, params.week_count)
        width = round(params.smoothing_days * per_year / 365.25) // 2 * 2 + 1
        annual: Floats = np.zeros(len(values))
        window = np.bartlett(width + 2)[1:-1].astype(np.float64)
        # At the ends of the history the first trend contains part of the season, which the second pass removes.
        for _ in range(2):
            deviations = values - weekdays - _average_neighbors(values - weekdays - annual, weights, year)
            smoothed = _average_neighbors(deviations, weights, window)
            annual = _average_cycles(smoothed, weights, per_year, params.year_decay, params.year_count)
        return annual + weekdays

    def filter_level(self, values: Floats, season: Floats) -> FilteredSeries:
        known, indices = np.flatnonzero(~np.isnan(values)), np.arange(len(values))
        if not len(known):
            return FilteredSeries(values, season, values, 0.0)
        adjusted = np.interp(indices, known, (values - season)[known])
        disrupted = np.pad(self.disrupted, (0, len(values) - len(self.disrupted)))
        is_normal = ~(disrupted | np.roll(disrupted, 1)) & (indices > known[0]) & (indices <= known[-1])
        changes, past = np.diff(adjusted, prepend=adjusted[0]), is_normal & (indices < len(self.disrupted))
        drift = float(changes[past].sum() / (past.sum() + 1))
        level = adjusted - _sum_decayed((changes - drift) * is_normal, 1 - self.gain) * (1 - self.gain)
        level[: known[0]] = np.nan
        return FilteredSeries(values, season, level, drift)


def fit_linear_filter(logs: Floats, frequency: Frequency, disrupted: Bools, params: FilterParameters) -> LinearFilter:
    """Select the gain with the least absolute error on `logs`, one period and one month ahead."""
    filters = [LinearFilter(frequency, disrupted, gain, params) for gain in params.level_gains]
    season = filters[0].estimate_season(logs)
    steps = np.unique([1, max(round(frequency.periods_per_year / 12), 2)])[:, None]
    origins = np.arange(len(disrupted) - steps.max())
    is_normal = ~disrupted[origins] & ~disrupted[origins + steps]
    errors = [each.filter_level(logs, season).compute_errors(origins, steps)[is_normal] for each in filters]
    return filters[int(np.argmin(np.nansum(np.abs(errors), axis=1)))]


def _sum_decayed(values: Floats, decay: float) -> Floats:
    length = min(len(values), int(np.log(1e-4) / np.log(decay)) + 1)
    return np.convolve(values, decay ** np.arange(length))[: len(values)]


def _average_neighbors(values: Floats, weights: Floats, window: Floats) -> Floats:
    span = slice(len(window) // 2, len(window) // 2 + len(values))
    return np.convolve(values * weights, window)[span] / np.maximum(np.convolve(weights, window)[span], 1e-12)


def _average_cycles(values: Floats, weights: Floats, cycle: float, decay: float, cycle_count: int) -> Floats:
    """Return each period's weighted mean over the same phase of the other cycles, or 0 if there is none."""
    sums, totals, weighted = np.zeros(len(values)), np.zeros(len(values)), values * weights
    history_count = int(np.flatnonzero(weights).max(initial=-1)) + 1
    for distance in range(1, min(cycle_count, int(len(values) / cycle)) + 1):
        shift, weight = round(distance * cycle), decay**distance
        for target, source in ((sums, weighted), (totals, weights)):
            target[shift:] += weight * source[:-shift]
            target[:-shift] += weight * source[shift:]
    means: Floats = sums / np.maximum(totals, 1e-12)
    # Beyond the first cycle past the history, the pattern repeats.
    later = np.arange(history_count, len(values))
    means[later] = means[history_count + ((later - history_count) % cycle).astype(int)]
    return means
