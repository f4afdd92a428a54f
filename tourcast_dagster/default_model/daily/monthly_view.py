"""Disruptions, recovery and their uncertainty for daily and weekly demand, from the monthly steps.

Demand is averaged over blocks of a twelfth of a year. The last block ends at the origin, so none is incomplete. The
monthly steps run on the blocks as if they were months, and their results are interpolated back to periods.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from math import ceil

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.default_model.decomposition import Decomposition
from tourcast_dagster.default_model.monthly_analysis import analyze_months
from tourcast_dagster.default_model.parameters import Parameters
from tourcast_dagster.default_model.recovery import RecoveryPath
from tourcast_dagster.domain.closed_seasons import list_runs, take_or_nan
from tourcast_dagster.domain.panel import Event, Panel
from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series
from tourcast_dagster.preprocessing.series_statistics import compute_moving_sum

_DAYS_PER_BLOCK = 365.25 / 12
_REFERENCE_YEARS = 4


@dataclass(frozen=True, eq=False)
class MonthlyView:
    parts: Decomposition
    recovery: RecoveryPath
    # In periods of the daily or weekly series.
    block_length: float
    period_count: int
    horizon: int

    def spread_blocks(self, by_block: Floats | Bools) -> Floats:
        """Give each period of the history its block's value."""
        blocks_before_origin = np.arange(self.period_count)[::-1] // self.block_length
        return np.asarray(by_block, dtype=float)[np.maximum(len(by_block) - 1 - blocks_before_origin.astype(int), 0)]

    def interpolate_horizon(self, by_block: Floats) -> Floats:
        """Interpolate from zero at the origin to each future block's value at that block's end."""
        ends = np.arange(len(by_block) + 1) * self.block_length
        return np.interp(np.arange(1, self.horizon + 1), ends, np.append(0, by_block))

    def compute_jump_variances(self) -> Floats:
        """By period: the level is free to move as far as the shocks that the monthly steps removed from the blocks."""
        parts = self.parts
        with np.errstate(all="ignore"):
            shocks = np.log(parts.series.values / parts.cleaned)
        known, squares = np.flatnonzero(np.isfinite(shocks)), np.zeros(len(shocks) + 1)
        if len(known) > 1:
            # Outside disruptions, a shock in one block is often a moving holiday, so a median of three removes it.
            # Shocks are relative to the level at the origin, so the one after the last block is zero.
            padded = np.concatenate([shocks[known[1:2]], shocks[known], [0]])
            medians = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
            squares[known[1:]] = np.diff(np.where(parts.disrupted[known], shocks[known], medians)) ** 2
        # A step between two blocks' means may lie in either block.
        return self.spread_blocks(squares[:-1] + squares[1:]) / self.block_length

    def compute_log_recovery(self) -> Floats:
        return self.interpolate_horizon(np.log(self.recovery.expected))

    def flag_unsettled(self, max_ratio: float) -> Bools:
        """Flag the periods of blocks that are disrupted, or below `max_ratio` of earlier years' median, or adjacent.

        The ratio covers collapses that the disruption filter misses in a short and strongly seasonal history.
        """
        values = self.parts.series.values
        earlier = take_or_nan(values, np.arange(len(values))[:, None] - 12 * np.arange(1, _REFERENCE_YEARS + 1))
        is_low = values < max_ratio * np.ma.median(np.ma.masked_invalid(earlier), axis=1).filled(0)
        return self.spread_blocks(compute_moving_sum(self.parts.disrupted | is_low, 3)) > 0

    def flag_disrupted(self, jumps: Floats) -> Bools:
        """Flag the disrupted blocks' periods. Each run starts at the largest drop in `jumps` within a block of it."""
        flags, width = self.spread_blocks(self.parts.disrupted) > 0, ceil(self.block_length)
        for run in list_runs(flags):
            first = max(run.start - width, 0)
            onset = first + int(jumps[first : min(run.start + width, run.stop)].argmin()) if run.start else 0
            flags[run], flags[onset : run.stop] = False, True
        return flags


def build_monthly_views(
    panel: Panel, dataset: Dataset, horizons: Mapping[str, int], params: Parameters
) -> dict[str, MonthlyView]:
    block_length, latest = panel.frequency.periods_per_year / 12, panel.latest
    end = panel.frequency.shift_period(latest, 1)
    demand = {name: _aggregate_blocks(series, latest) for name, series in panel.demand.items()}
    # The periods of other events are already missing.
    events = tuple(_convert_event(event, end) for event in panel.events if event.kind != "planned")
    events = tuple(event for event in events if not (event.kind == "temporary" and event.last))
    block_horizons = {name: ceil(horizons[name] / block_length) for name in demand}
    # Blocks are not calendar months.
    block_params = replace(params, calendar=replace(params.calendar, enabled=False))
    blocks = replace(panel, frequency=Frequency.MONTH, demand=demand, events=events)
    decompositions, recoveries = analyze_months(blocks, dataset, block_horizons, block_params)
    return {
        name: MonthlyView(decompositions[name], recoveries[name], block_length, len(series), horizons[name])
        for name, series in panel.demand.items()
    }


def _find_month(days_from_end: float, end: date) -> date:
    """Return the month that stands for the block whose start is nearest to `days_from_end`."""
    return Frequency.MONTH.shift_period(end, round(days_from_end / _DAYS_PER_BLOCK))


def _convert_event(event: Event, end: date) -> Event:
    first = _find_month((event.first - end).days - _DAYS_PER_BLOCK / 2, end)
    last = event.last and max(_find_month((event.last - end).days + 1 - _DAYS_PER_BLOCK, end), first)
    return replace(event, first=first, last=last)


def _aggregate_blocks(series: Series, latest: date) -> Series:
    """Sum each block's last four weeks, so that all blocks have the same weekdays. Gaps count as the block's mean."""
    frequency, block_length = series.frequency, series.frequency.periods_per_year / 12
    width, block_count = 28 if frequency is Frequency.DAY else 4, ceil(len(series) / block_length)
    ends = len(series) - np.round(np.arange(block_count)[::-1] * block_length).astype(int)
    windows = take_or_nan(series.values, ends[:, None] - np.arange(1, width + 1))
    counts = np.count_nonzero(~np.isnan(windows), axis=1)
    # A block needs a week of observations, unless none has that.
    is_observed = counts >= max(min(width // 4, counts.max()), 1)
    sums = np.where(is_observed, np.nansum(windows, axis=1) * (width / np.maximum(counts, 1)), np.nan)
    if not is_observed.any():
        sums[-1] = np.nanmean(series.values) * width
    first = int(np.argmax(~np.isnan(sums)))
    days_from_end = (series.last - latest).days - (block_count - first) * _DAYS_PER_BLOCK
    return Series(Frequency.MONTH, _find_month(days_from_end, frequency.shift_period(latest, 1)), sums[first:])
