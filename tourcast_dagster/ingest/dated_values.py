"""A series whose values each have their own `known_on` date, as schedules and the editions of an outlook do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from tourcast_dagster.domain.series import Dates, Floats, Frequency, Series


class Edition(NamedTuple):
    """The values of one series that share a snapshot and a `known_on`, which is None if the file gives none."""

    series: Series
    known_on: date | None
    snapshot: str
    snapshot_known_on: date
    lag_days: int


@dataclass(frozen=True, eq=False)
class DatedValues:
    """Every version of every period, sorted by `known_on`. `steps` count the periods from `start`."""

    frequency: Frequency
    start: date
    steps: np.ndarray
    values: Floats
    known_on: Dates
    # The date of the first snapshot with undated values, before which those values are backdated.
    backdated_until: date

    def resolve_series(self, as_of: date) -> Series:
        """Return each period's latest value that was known on `as_of`."""
        count = int(np.searchsorted(self.known_on, np.datetime64(as_of), side="right"))
        steps, reversed_indices = np.unique(self.steps[:count][::-1], return_index=True)
        values = np.full(steps.max(initial=-1) + 1, np.nan)
        values[steps] = self.values[count - 1 - reversed_indices]
        return Series(self.frequency, self.start, values).slice_periods()


def build_dated_values(editions: Sequence[Edition]) -> DatedValues:
    """Combine `editions`, which are in snapshot order. Of two values with the same date, the later one is in force.

    An undated value is known on its snapshot's date. In the first snapshot with any, it is known `lag_days` after its
    period if that is earlier, as in a series without dates.
    """
    frequency, start = editions[0].series.frequency, min(edition.series.start for edition in editions)
    backdated_until = min((item.snapshot_known_on for item in editions if item.known_on is None), default=date.min)
    steps, dates = [], []
    for series, known_on, _, snapshot_known_on, lag_days in editions:
        steps.append(np.arange(len(series)) + frequency.count_steps(start, series.start))
        dates.append(np.full(len(series), np.datetime64(known_on or snapshot_known_on)))
        if known_on is None and snapshot_known_on == backdated_until:
            dates[-1] = np.minimum(dates[-1], frequency.list_periods(series.start, len(series) + 1)[1:] + lag_days)
    values, all_dates = np.concatenate([edition.series.values for edition in editions]), np.concatenate(dates)
    order = np.argsort(all_dates, kind="stable")
    order = order[~np.isnan(values[order])]
    return DatedValues(frequency, start, np.concatenate(steps)[order], values[order], all_dates[order], backdated_until)
