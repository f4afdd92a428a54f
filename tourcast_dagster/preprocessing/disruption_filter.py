"""A filter that tracks one market's level and season, and records the episodes of abnormally low demand.

An episode starts when demand drops far below the expected value, which is then frozen. It ends when demand has
recovered, or has stabilized at a lower level.
"""

from dataclasses import dataclass
from math import isnan
from statistics import fmean, median

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.structural.estimation import estimate_innovation_sd
from tourcast_dagster.models.structural.parameters import InnovationParameters
from tourcast_dagster.preprocessing.parameters import DisruptionParameters
from tourcast_dagster.preprocessing.series_statistics import NORMAL_MEAN_ABSOLUTE, compute_moving_sum


@dataclass(frozen=True)
class Episode:
    """The indices from `start` up to `end`. It is empty for a break: a drop that stabilized at once."""

    start: int
    end: int
    # The fraction of the other markets that were disrupted at its start, or on average during it.
    shared_fraction: float = 0.0


class DisruptionFilter:
    """Exponential smoothing of log demand that is suspended during an episode. It uses Python floats, for speed."""

    def __init__(
        self, logs: Floats, year: int, negligible: float, params: DisruptionParameters, innovation: InnovationParameters
    ) -> None:
        self.year, self.quarter, self.negligible, self.params = year, year // 4, negligible, params
        normal_logs = _mask_low_spells(logs, year, params)
        self.sd = self.initial_sd = params.sd_inflation * estimate_innovation_sd(normal_logs, year, innovation)
        self.first_normal = _find_first_normal_year(logs, year, self.sd, params)
        self.logs = logs.tolist()
        first_year = logs[self.first_normal : self.first_normal + year]
        self.level = float(np.nanmean(first_year))
        self.season = np.roll(first_year - self.level, self.first_normal).tolist()
        expected = self.level + np.resize(np.nan_to_num(self.season), len(logs))
        self.expected, self.levels = expected.tolist(), [self.level] * len(logs)
        self.gaps = np.minimum(np.nan_to_num(logs - expected), 0).tolist()
        low = np.flatnonzero(np.array(self.gaps[: self.first_normal]) < -params.deep_gap)
        self.episodes = [Episode(int(low[0]), self.first_normal)] if len(low) else []
        # The open episode: its start, whether other markets share it, and its consecutive recovered periods.
        self.start: int | None = None
        self.is_shared, self.recovered_count = False, 0

    def process_period(self, index: int, is_ongoing: bool, onset_fraction: float) -> None:
        """`is_ongoing` marks a declared event. `onset_fraction` of the other markets have just started an episode."""
        phase, value, params = index % self.year, self.logs[index], self.params
        if isnan(self.season[phase]):
            self.season[phase] = value - self.level
        expected = self.level + self.season[phase]
        self.expected[index], self.levels[index] = self.level if isnan(expected) else expected, self.level
        # A period of seasonal closure carries no information about the level.
        if isnan(value) or max(expected, value) < self.negligible:
            self.gaps[index] = self.gaps[index - 1]
            return
        gap = self.gaps[index] = value - expected
        is_shared = onset_fraction >= params.min_shared_fraction
        if self.start is not None:
            self._track_episode(self.start, index, gap, is_ongoing)
        elif is_ongoing or self._has_dropped(index, gap, is_shared):
            self.start, self.recovered_count, self.is_shared = index, 0, is_shared
        else:
            limit = params.max_innovation_sds * self.sd
            innovation = min(max(gap, -limit), limit)
            self.level += params.monthly_level_gain * (12 / self.year) ** 0.5 * innovation
            weight = max(params.min_seasonal_weight, self.year / (index - self.first_normal + 1))
            self.season[phase] += params.seasonal_gain * weight * innovation
            smoothed_sd = params.sd_decay * self.sd + (1 - params.sd_decay) * abs(innovation) / NORMAL_MEAN_ABSOLUTE
            self.sd = max(smoothed_sd, self.initial_sd * params.min_sd_fraction)

    def close_episode(self, end: int, level_shift: float = 0.0) -> None:
        if self.start is not None:
            self.episodes.append(Episode(self.start, max(end, self.start)))
            self.start, self.level = None, self.level + level_shift

    def _has_dropped(self, index: int, gap: float, is_shared: bool) -> bool:
        threshold = self.params.shared_drop if is_shared else self.params.isolated_drop
        if gap > -threshold.compute_limit(self.sd):
            return False
        # A moving holiday or a changed season can mislead the filter, so the last two years must confirm the drop.
        # Demand during an earlier collapse is no reference, so its expected value takes its place.
        lags = [lag for lag in (index - self.year, index - 2 * self.year) if lag >= 0]
        lagged = (self.expected[lag] if self._is_in_collapse(lag) else self.logs[lag] for lag in lags)
        previous = [value for value in lagged if not isnan(value)]
        if previous and self.logs[index] < min(previous) - self.params.confirmation_fraction * threshold.minimum:
            return True
        return gap < -self.params.collapse_drop or (is_shared and not previous)

    def _is_in_collapse(self, index: int) -> bool:
        episodes = (episode for episode in self.episodes if episode.start <= index < episode.end)
        return any(min(self.gaps[episode.start : episode.end]) < -self.params.collapse_drop for episode in episodes)

    def _track_episode(self, start: int, index: int, gap: float, is_ongoing: bool) -> None:
        is_recovered = gap > -self.params.recovered_gap.compute_limit(self.sd)
        self.recovered_count = self.recovered_count + 1 if is_recovered else 0
        if is_ongoing:
            return
        if is_recovered and not self.is_shared and index - start <= 2 * self.quarter:
            self.close_episode(index)
        elif self.recovered_count >= self.quarter:
            self._close_with_shift(index + 1 - self.quarter, index)
        elif (end := self._find_stable_start(start, index)) is not None:
            self._close_with_shift(end, index)
        elif self._has_relapsed(start, index):
            self._close_with_shift(index - 2 * self.quarter, index - 1)
            self.gaps[index] = self.logs[index] - self.level - self.season[index % self.year]
            self.expected[index], self.levels[index] = self.logs[index] - self.gaps[index], self.level
            self.start, self.recovered_count, self.is_shared = index, 0, False

    def _has_relapsed(self, start: int, index: int) -> bool:
        """A drop after half a year near normal demand starts a second episode."""
        recent, drop = self.gaps[max(index - 2 * self.quarter, start) : index], self.params.isolated_drop
        is_near_normal = index - start > 2 * self.quarter and min(recent) > -drop.minimum
        return is_near_normal and self.gaps[index] < fmean(recent) - drop.compute_limit(self.sd)

    def _close_with_shift(self, end: int, index: int) -> None:
        self.close_episode(end, fmean(self.gaps[max(end, index + 1 - 2 * self.quarter) : index + 1]))
        self.levels[end : index + 1] = [self.level] * (index + 1 - end)

    def _find_stable_start(self, start: int, index: int) -> int | None:
        """Return the start of a stable lower level: `start` if flat for 9 months, a year ago if flat for a year."""
        params, year, quarter, half_year = self.params, self.year, self.quarter, 2 * self.quarter
        gaps = self.gaps[start : index + 1]
        closure_gap = params.collapse_drop * (1 + (len(gaps) > params.closure_years * year))
        if len(gaps) < 3 * quarter or fmean(gaps[-half_year:]) < -closure_gap:
            return None
        # Repeated closures are not a stable level.
        if min(gaps[-year:]) < median(gaps[-year:]) - params.isolated_drop.compute_limit(self.sd):
            return None
        if len(gaps) < 3 * half_year:
            has_no_dip = min(gaps) > median(gaps) - params.shared_drop.compute_limit(self.sd)
            trend = abs(fmean(gaps[-quarter:]) - fmean(gaps[:quarter]))
            return start if has_no_dip and trend < params.recovered_gap.compute_limit(self.sd) else None
        annual_change = fmean(gaps[-half_year:]) - fmean(gaps[-3 * half_year : -2 * half_year])
        return index + 1 - year if abs(annual_change) < params.max_annual_change else None


def _compute_shortfall(logs: Floats, year: int, direction: int, params: DisruptionParameters) -> Floats:
    """Return each period's distance below the best of the three years after it (`direction` 1) or before it (-1)."""
    padded = np.pad(logs, 3 * year, constant_values=np.nan)
    # Growth that has held throughout the last year is a trend, not a recovery.
    growth = np.nan_to_num(np.fmin.reduce((logs[year:] - logs[:-year])[-year:])).clip(0) * (direction > 0)
    allowances = {k: params.growth_allowance * (k - 1) + growth * k for k in (1, 2, 3)}
    years = [padded[(3 + direction * k) * year :][: len(logs)] - allowance for k, allowance in allowances.items()]
    shortfall: Floats = np.fmax.reduce(years) - logs
    return shortfall


def _mask_low_spells(logs: Floats, year: int, params: DisruptionParameters) -> Floats:
    """Set long spells of low demand, which may be most of a short history, and their margins to NaN."""
    low = np.fmax(_compute_shortfall(logs, year, 1, params), _compute_shortfall(logs, year, -1, params))
    quarter = year // 4
    spells = compute_moving_sum(low > params.deep_gap, 2 * quarter + 1) > 1.5 * quarter
    return np.where(compute_moving_sum(spells, 4 * quarter + 1) > 0, np.nan, logs)


def _find_first_normal_year(logs: Floats, year: int, innovation_sd: float, params: DisruptionParameters) -> int:
    """The history may start inside a disruption. A normal year has no period far below the next three years."""
    limit = max(params.deep_gap, params.isolated_drop.sd_multiple * innovation_sd)
    low = _compute_shortfall(logs, year, 1, params) > limit
    low_counts = np.convolve(low, np.ones(year), "valid")
    observed_counts = np.convolve(~np.isnan(logs), np.ones(year), "valid")
    return int(np.argmax((low_counts <= year // 12) & ~low[: len(observed_counts)] & (observed_counts > 0)))
