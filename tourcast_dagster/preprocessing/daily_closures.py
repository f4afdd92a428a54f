"""Detects closures in daily or weekly demand outside its closed seasons, and predicts them from earlier ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.closed_seasons import ClosedSeasonParameters, compute_vote, count_in_run, take_or_nan
from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series
from tourcast_dagster.models.structural.covariances import Indices
from tourcast_dagster.models.structural.holiday_calendars import Calendar
from tourcast_dagster.preprocessing.series_statistics import find_resolution

# Prior votes for being open. One closure outweighs the first; only two outweigh the second.
_ONE_CLOSURE_PRIOR, _TWO_CLOSURES_PRIOR = 0.3, 1.1


@dataclass(frozen=True)
class ClosureParameters:
    # A zero is a closure only if four in five open periods have this many times the resolution, such as 10 visitors.
    min_open_units: float = 10


@dataclass(frozen=True, eq=False)
class Closures:
    series: Series
    closed: Bools
    # The undeclared closures of a week or more.
    spells: Bools
    # Outside spells: 1 if closed, 0 if open, NaN if unknown.
    single_days: Floats
    votes: ClosedSeasonParameters

    def predict_probabilities(self, horizon: int, calendars: Sequence[Calendar]) -> Floats:
        """Return the closure probability of each period of the horizon."""
        # The median remaining duration of an ongoing spell equals its elapsed duration.
        elapsed = count_in_run(~(self.series.values > 0), self.spells)[-1]
        survival: Floats = elapsed / (elapsed + np.arange(horizon) + 0.5)
        if self.series.frequency is not Frequency.DAY:
            return survival
        count, days = len(self.series), self.single_days
        neighbors = np.array([take_or_nan(days, np.arange(count) + 7 * weeks) for weeks in (-1, 1, -2, 2)])
        regular = compute_vote(neighbors, self.votes.vote_decay) > 0.5
        probabilities = self._predict_by_weekday(horizon, regular)
        # The exceptions to the weekday rule.
        closings, openings = np.where(regular, np.nan, days), np.where(regular, 1 - days, np.nan)
        for indices, prior in self._generate_occasions(horizon, calendars, closings) if self.closed.any() else ():
            past, future = indices[indices < count], indices[indices >= count] - count
            closing, opening = (self._vote_on_latest(states[past], prior) for states in (closings, openings))
            probabilities[future] = np.maximum(probabilities[future] * (1 - opening), closing)
        return np.maximum(probabilities, survival)

    def _vote_on_latest(self, states: Floats, open_prior: float) -> float:
        latest = states[~np.isnan(states)][::-1][: self.votes.vote_count]
        return float(compute_vote(latest, self.votes.vote_decay, open_prior))

    def _predict_by_weekday(self, horizon: int, regular: Bools) -> Floats:
        count, probabilities = len(self.series), np.zeros(7)
        present = np.pad(~np.isnan(self.series.values), (-count % 7, 0)).reshape(-1, 7)
        present = present[present.any(axis=1)][-self.votes.vote_count :]
        for step in range(7):
            states = self.single_days[(count + step) % 7 :: 7]
            latest = states[~np.isnan(states)][-self.votes.vote_count :]
            probabilities[step] = self._vote_on_latest(latest, 1e-9) * (latest.sum() >= min(2, len(states)))
            # Many files omit the weekday on which the site is closed.
            if len(present) >= self.votes.vote_count - 1 and not present[:, step].any():
                probabilities[step] = 1
        probabilities, steps = np.resize(probabilities, horizon), np.arange(horizon)
        # A closing day that applies only in some seasons changes when it did a year earlier.
        later, current = (take_or_nan(regular, count - 364 + days) for days in (steps, steps % 7 - 7))
        changes = (later == 1 - current) & (current == (probabilities > 0.5))
        return np.where(changes, later, probabilities)

    def _generate_occasions(
        self, horizon: int, calendars: Sequence[Calendar], closings: Floats
    ) -> Iterator[tuple[Indices, float]]:
        """Yield sets of days that may be exceptions to the weekday rule, each with its prior vote against that."""
        days = self.series.frequency.list_periods(self.series.start, len(closings) + horizon)
        months = days.astype("datetime64[M]")
        dates = months.astype(int) % 12 * 31 + (days - months).astype(int)
        for calendar in calendars:
            yield np.flatnonzero(calendar.resample_days(calendar.days.break_lengths)), _TWO_CLOSURES_PRIOR
        for calendar in calendars:
            for holiday in calendar.days.holidays:
                # Good Friday is two days before Easter.
                for offset in range(-2, 3) if holiday.is_movable else [0]:
                    indices = holiday.days + offset - calendar.span.start
                    is_day_off = offset == 0 and calendar.days.break_lengths.any()
                    prior = _ONE_CLOSURE_PRIOR if is_day_off else _TWO_CLOSURES_PRIOR
                    yield indices[(indices >= 0) & (indices < len(days))], prior
        for date in np.unique(dates[: len(closings)][closings == 1]):
            yield np.flatnonzero(dates == date), _TWO_CLOSURES_PRIOR


def detect_closures(
    series: Series, declared: Bools, params: ClosureParameters, votes: ClosedSeasonParameters
) -> Closures:
    """Closures in the `declared` periods belong to the user's events, and are not expected to recur."""
    values, week = series.values, 7 if series.frequency is Frequency.DAY else 1
    is_busy = (values > 0).any() and np.quantile(values[values > 0], 0.2) >= params.min_open_units * find_resolution(
        values
    )
    inactive, before_opening = ~(values > 0), np.logical_and.accumulate(~(values > 0)) & (values > 0).any()
    closed = (values == 0) & (is_busy and _estimate_zero_rate(values, week) <= votes.max_zero_rate)
    spells = closed & (count_in_run(inactive, closed) >= week)
    # At the origin, three closed days that were open a week before already are a spell.
    ongoing = closed & np.logical_and.accumulate(inactive[::-1])[::-1]
    if np.count_nonzero(take_or_nan(values, np.flatnonzero(ongoing) - 7) > 0) >= 3:
        spells |= ongoing
    single_days = np.where(np.isnan(values) | declared | spells, np.nan, closed)
    return Closures(series, closed, spells & ~declared & ~before_opening, single_days, votes)


def _estimate_zero_rate(values: Floats, week: int) -> float:
    """Return the rate of zeros that come and go between weeks, as with group visits. Up to two count as none."""
    earlier, later = values[:-week], values[week:]
    moved_count = min(np.count_nonzero((earlier > 0) & (later == 0)), np.count_nonzero((earlier == 0) & (later > 0)))
    return int(moved_count) / int(np.sum(values > 0)) if moved_count > 2 else 0.0
