"""Drop periods that hold no actuals: those not over when the file came out, and placeholder zeros."""

from datetime import date

import numpy as np
import polars as pl

from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.sources.interface import ParseResult
from tourcast_dagster.tabular.options import ReadOptions

# Below this total, a period of zeros can occur by chance.
_MIN_TOTAL = 10
_MIN_HISTORY_PERIODS = 3
# A period below this share of the year before shows that a collapse has begun, so zeros after it are real.
_COLLAPSE_RATIO = 0.6


def drop_incomplete_periods(
    parsed: ParseResult, file_name: str, known_on: date, options: Section, is_stored: bool = False
) -> ParseResult:
    """Drop the period that contains `known_on`, later ones and placeholder zeros.

    Demand in a later period is an error, unless the file `is_stored` already.
    """
    rows, notes, period = parsed.rows, [], pl.col("period")
    frequency, first = rows.select(pl.first("frequency"), pl.min("period")).row(0)
    frequency = Frequency(frequency)
    current = frequency.shift_period(first, frequency.count_steps(first, known_on))
    if not is_stored and len(future := rows.filter(period > current, pl.col("value") > 0)):
        market, day, value = future.sort("period").select("market", "period", "value").row(0)
        raise TourcastError(
            f"{file_name}: {market} has {value:,.10g} in {frequency.format_period(day)}, which has not happened "
            f"as of {known_on}. Correct the date, or delete the rows that are plans or forecasts."
        )
    kept = rows.filter(period < current)
    if kept.is_empty() and not is_stored:
        raise TourcastError(
            f"{file_name} holds only {frequency.format_period(current)} or later, which is not over yet."
        )
    has_future_zeros = len(kept) < len(rows) and not rows.filter(period >= current)["value"].sum()
    if len(kept) < len(rows):
        notes.append(
            f"{frequency.format_period(current)} is not over, so its values, and zeros after it, are left out."
        )
    keeps_zeros = isinstance(options, ReadOptions) and options.keep_last_period
    if not keeps_zeros and (start := _find_placeholder_start(kept, frequency, has_future_zeros)):
        kept = kept.filter(period < start)
        notes.append(
            f"Every value from {frequency.format_period(start)} is zero, so it is left out as a placeholder. "
            "If it is a real closure, give --keep-last-period."
        )
    return ParseResult(kept, (*parsed.notes, *notes))


def are_zeros_plausible(totals: np.ndarray, zero_count: int, frequency: Frequency) -> bool:
    """Whether `zero_count` periods without demand can follow `totals`: a closed season, low counts or a collapse."""
    year = round(frequency.periods_per_year)
    recent = totals[-year - 1 :]
    if len(recent) < _MIN_HISTORY_PERIODS or (len(totals) > year and totals[-1] < _COLLAPSE_RATIO * recent[0]):
        return True
    return bool(np.sum(recent < _MIN_TOTAL) >= zero_count)


def _find_placeholder_start(rows: pl.DataFrame, frequency: Frequency, has_future_zeros: bool) -> date | None:
    """Return the first of the trailing all-zero periods, if they are a template's rows rather than a closure."""
    totals = rows.drop_nulls("value").group_by("period").agg(pl.sum("value")).sort("period")
    values, periods = totals["value"].to_numpy(), totals["period"]
    count = len(np.trim_zeros(values, "b"))
    if count in (0, len(values)) or are_zeros_plausible(values[:count], len(values) - count, frequency):
        return None
    # A template has zeros for the next period, or for the rest of the year.
    fills_year = periods[count].year == periods[-1].year != frequency.shift_period(periods[-1], 1).year
    return periods[count] if count == len(values) - 1 or fills_year or has_future_zeros else None
