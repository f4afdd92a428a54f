"""Closed seasons at any frequency: runs of zeros or missing values that recur at the same time of year.

A time of year is closed if, among the nearest years, at least two more were closed than open. Intermittent demand has
zeros that move from year to year, and so has no closed season.
"""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series


@dataclass(frozen=True)
class ClosedSeasonParameters:
    max_zero_rate: float = 0.1  # demand with more chance zeros than this is intermittent
    vote_count: int = 5  # how many of the nearest occurrences are evidence
    vote_decay: float = 0.7  # the weight of each earlier occurrence relative to the next


_DEFAULT_PARAMETERS = ClosedSeasonParameters()


def flag_closed_seasons(series: Series, params: ClosedSeasonParameters = _DEFAULT_PARAMETERS) -> Bools:
    """Flag the zeros and missing values that belong to a closed season."""
    spells, year = flag_spells(series), series.frequency.periods_per_year
    closed = np.zeros(len(series), dtype=bool)
    if not spells.any() or spells.all() or _estimate_zero_rate(spells, year) > params.max_zero_rate:
        return closed
    states, runs = _take_nearest_years(spells, year, params.vote_count), list_runs(spells)
    closed_count, open_count = (states == 1).sum(axis=0), (states == 0).sum(axis=0)
    for run in runs:
        is_recurrent = closed_count[run] >= open_count[run] + 2
        if run.stop - run.start >= year:
            closed[run] = is_recurrent
        else:
            is_first_season = np.mean(open_count[run] == 0) > 0.5 and _is_first_season(series, run)
            closed[run] = is_recurrent.any() or is_first_season or _is_repeated(run, runs, year)
    return closed


def fill_closed_seasons(series: Series) -> Series:
    """Set the missing values of closed seasons to zero, and those from January up to the first season too."""
    closed, year = flag_closed_seasons(series), round(series.frequency.periods_per_year)
    if not np.isnan(series.values[closed]).any():
        return series
    leading = -series.get_index(date(series.start.year, 1, 1))
    if closed[max(year - leading, 0) : year].sum() < max(leading - year // 24, 1):
        leading = 0
    values = np.pad(np.where(closed, 0.0, series.values), (leading, 0))
    return replace(series, start=series.frequency.shift_period(series.start, -leading), values=values)


def extend_closed_season(series: Series, latest: date) -> Series:
    """Append zeros up to the period `latest`, which other markets have reached, while the market is closed."""
    lag = series.get_index(latest) + 1 - len(series)
    if not 0 < lag < series.frequency.periods_per_year:
        return series
    is_closed = predict_closed_seasons(series, flag_closed_seasons(series), lag) > 0.5
    return replace(series, values=np.pad(series.values, (0, np.logical_and.accumulate(is_closed).sum())))


def predict_closed_seasons(
    series: Series, closed: Bools, horizon: int, params: ClosedSeasonParameters = _DEFAULT_PARAMETERS
) -> Floats:
    """Return the closure probability of each period of the horizon, by a vote of the latest years."""
    if not closed.any() or not horizon:
        return np.zeros(horizon)
    count, year = len(series), series.frequency.periods_per_year
    month = max(round(year / 12), 1)
    # A zero outside a closed season is a disruption, and has no vote.
    states = np.where(closed, 1.0, np.where((series.values > 0) | ~flag_spells(series), 0.0, np.nan))
    periods = np.arange(count - 1 - month, count + horizon + month)
    lag_years = np.arange(1, params.vote_count + 1)[:, None] + np.maximum(periods - count, 0) // round(year)
    votes = compute_vote(take_or_nan(states, periods - np.round(lag_years * year).astype(int)), params.vote_decay)
    past, future = votes[: month + 1] > 0.5, votes[month + 1 :]
    if series.values[-1] > 0:
        # The market has reopened early, or is still open a month after its usual closing date.
        if past[-1] and (past.all() or closed[-month - 1 :].any()):
            future[np.logical_and.accumulate(future > 0.5)] = 0
    elif len(due := np.flatnonzero(future[: month + 1] > 0.5)) and flag_spells(series)[-1]:
        # The market has closed early.
        future[: due[0]] = future[due[0]]
    return future[:horizon]


def flag_spells(series: Series) -> Bools:
    """Flag the runs without demand that last at least a week."""
    inactive = ~(series.values > 0)
    return count_in_run(inactive, inactive) >= (7 if series.frequency is Frequency.DAY else 1)


def compute_vote(states: Floats, decay: float, open_prior: float = 1e-9) -> Floats:
    """Return the weighted fraction of closures along the first axis, which has the latest first. NaN has no vote."""
    weights = decay ** np.arange(len(states))
    probabilities: Floats = weights @ np.nan_to_num(states) / (weights @ ~np.isnan(states) + open_prior)
    return probabilities


def count_in_run(inside: Bools, counted: Bools) -> Floats:
    """For each period in a run of `inside`: how many of that run's periods are `counted`."""
    run_ids = np.cumsum(~inside)
    return np.where(inside, np.bincount(run_ids, counted & inside)[run_ids], 0.0)


def list_runs(flags: Bools) -> list[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def take_or_nan(values: Floats | Bools, indices: np.ndarray) -> Floats:
    return np.where((indices >= 0) & (indices < len(values)), values.take(indices, mode="clip"), np.nan)


def _take_nearest_years(spells: Bools, year: float, year_count: int) -> Floats:
    """Return year x period: `spells` at each period's time of year in the nearest years, its own included."""
    indices = np.arange(len(spells))
    earlier_count, later_count = indices // year, (len(spells) - 1 - indices) // year
    first = -np.minimum(earlier_count, np.maximum(year_count // 2, year_count - 1 - later_count))
    return take_or_nan(spells, indices + np.round((first + np.arange(year_count)[:, None]) * year).astype(int))


def _estimate_zero_rate(spells: Bools, year: float) -> float:
    """Estimate the rate of spells in the open season. The median over years ignores disruptions."""
    lag = round(year)
    if len(spells) < 2 * lag:
        # The first year's two longest runs may be one closed season, split by the year's edges.
        other_count = sum(sorted(run.stop - run.start for run in list_runs(spells[:lag]))[:-2])
        return other_count / max(other_count + int(np.sum(~spells[:lag])), 1)
    years = spells[len(spells) % lag :].reshape(-1, lag)
    closings, openings = (years[1:] & ~years[:-1]).sum(axis=1), (years[:-1] & ~years[1:]).sum(axis=1)
    # Chance zeros move between years, and so cause both. A disruption or a longer season causes only one.
    moved, open_count = np.minimum(closings, openings), (~years[1:] & ~years[:-1]).sum(axis=1)
    return float(moved.sum() / max((moved + open_count).sum(), 1))


def _is_first_season(series: Series, run: slice) -> bool:
    """A run that has occurred once counts if it has zeros, or if it ends a year after the series starts."""
    year = series.frequency.periods_per_year
    if run.start == 0 or run.stop == len(series) or run.stop - run.start < year / 6:
        return False
    return bool((series.values[run] == 0).any() or abs(run.stop - year) <= year / 12)


def _is_repeated(run: slice, runs: list[slice], year: float) -> bool:
    """A run of two months or more that has the same dates in an adjacent year is a new season, not a disruption."""
    shifts = (np.abs([other.start - run.start, other.stop - run.stop]) for other in runs)
    return run.stop - run.start >= year / 6 and any(np.abs(shift - year).max() < year / 24 for shift in shifts)
