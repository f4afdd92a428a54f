"""The vintages of one series: how snapshots merge into them, and which one is in force on a date."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from tourcast_dagster.domain.observations import Kind, SeriesLayout
from tourcast_dagster.domain.series import Series
from tourcast_dagster.ingest.dated_values import DatedValues


@dataclass(frozen=True, eq=False)
class Vintage:
    """A series as known after one snapshot. Search data has several `windows`; any other series has one."""

    known_on: date
    windows: tuple[Series, ...]
    lag_days: int = 0
    snapshot: str = ""
    kind: Kind = Kind.MARKET
    # True if the name or the values differ from the snapshot's own, after a rename or an extension.
    is_merged: bool = False
    layout: SeriesLayout | None = None
    # The markets that this snapshot merged into the series, and that are no longer counted by themselves.
    absorbed: tuple[str, ...] = ()
    # Set on the last vintage if any snapshot dates the series' values. It then decides what was known on each date.
    dated_values: DatedValues | None = None


# Sorted by `known_on`.
History = tuple[Vintage, ...]


def merge_vintages(vintages: Sequence[Vintage], policy: str) -> History:
    """Fold the snapshots of one series by the source's vintage `policy`. No result depends on a later snapshot."""
    history: list[Vintage] = []
    # The last period of the latest snapshot that contained the series from its start.
    full_history_end = date.min
    longest = vintages[0]
    for vintage in vintages:
        new, previous = vintage.windows[0], history[-1].windows if history else ()
        # The longest snapshot so far decides the kind and the layout, since a file of corrections lists few series.
        if len(new) >= len(longest.windows[0]):
            longest = vintage
        else:
            vintage = replace(vintage, kind=longest.kind, layout=longest.layout)
        if policy == "windows":
            vintage = replace(vintage, windows=(*previous, *vintage.windows))
        elif policy == "extend":
            # A full history that is shorter than the previous one is a deliberate truncation.
            # Any other snapshot keeps the periods that it does not cover.
            if previous and (new.start != previous[0].start or full_history_end <= new.last < previous[0].last):
                vintage = replace(vintage, windows=(extend_series(previous[0], new),), is_merged=True)
            if new.start == vintage.windows[0].start:
                full_history_end = new.last
        history.append(vintage)
    return tuple(history)


def extend_series(old: Series, new: Series) -> Series:
    """Return `old` overwritten and extended by `new`."""
    start = min(old.start, new.start)
    values = old.get_window(start, old.frequency.count_steps(start, max(old.last, new.last)) + 1)
    offset = old.frequency.count_steps(start, new.start)
    # A file of corrections has gaps between them, so only a full history may overwrite a value with NaN.
    np.copyto(values[offset : offset + len(new)], new.values, where=(new.start == old.start) | ~np.isnan(new.values))
    return Series(old.frequency, start, values)


def find_vintage(history: History, as_of: date = date.min) -> Vintage:
    """Return the latest vintage known on `as_of`; for an earlier date, the last vintage of the series' first day."""
    return history[bisect_right(history, max(as_of, history[0].known_on), key=lambda vintage: vintage.known_on) - 1]


def is_backdated(history: History, as_of: date) -> bool:
    """Return whether the values on `as_of` come from a later snapshot that does not date them."""
    dated_values = history[-1].dated_values
    return as_of < (dated_values.backdated_until if dated_values else history[0].known_on)


def resolve_windows(history: History, as_of: date) -> tuple[Series, ...]:
    """Return the values of a series that were available on `as_of`."""
    if not history:
        return ()
    if dated_values := history[-1].dated_values:
        return tuple(filter(None, [dated_values.resolve_series(as_of)]))
    vintage = find_vintage(history, as_of)
    if vintage.known_on <= as_of:
        return vintage.windows
    # The first vintage is backdated: each period counts as published `lag_days` after its end.
    cutoff = as_of - timedelta(days=vintage.lag_days)
    return tuple(part for series in vintage.windows if (part := series.slice_periods(0, series.get_index(cutoff))))
