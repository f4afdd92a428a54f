"""Simulation of prolonged closures, by delaying the recovery of real markets."""

from datetime import date

import numpy as np
import polars as pl

from tourcast_dagster.domain.series import Floats, Frequency, Series

_MONTH = Frequency.MONTH
_CLOSURE_START, _REFERENCE_START = date(2020, 4, 1), date(2017, 1, 1)
# A closed market's ratio to normal demand is log-uniform in this range.
_CLOSURE_RATIO_RANGE = (0.001, 0.05)
# The duration of the transition from the simulated closure to the observed recovery.
_RAMP_MONTHS = 4
# The probability and the maximum of a market's additional reopening lag.
_LAG_PROBABILITY, _MAX_LAG_MONTHS = 0.2, 12


def simulate_late_reopening(panel: pl.DataFrame, actual_end: date, simulated_end: date) -> pl.DataFrame:
    """Deepen each market's closure, and move its last month from `actual_end` to `simulated_end`."""
    rng = np.random.default_rng(simulated_end.toordinal())
    blocks = []
    for (market,), rows in panel.sort("market", "month").partition_by("market", as_dict=True).items():
        rows = rows.upsample("month", every="1mo").with_columns(market=pl.lit(market))
        lag = rng.integers(3, _MAX_LAG_MONTHS + 1) * (rng.random() < _LAG_PROBABILITY)
        closure_ratio = np.exp(rng.uniform(*np.log(_CLOSURE_RATIO_RANGE)))
        series = Series(_MONTH, rows["month"][0], rows["arrivals"].to_numpy())
        values = _delay_recovery(
            series, actual_end, _MONTH.count_steps(actual_end, simulated_end) + int(lag), closure_ratio
        )
        blocks.append(rows.with_columns(arrivals=pl.Series(values).fill_nan(None)))
    return pl.concat(blocks).select(panel.columns).drop_nulls()


def _delay_recovery(series: Series, actual_end: date, delay: int, closure_ratio: float) -> Floats:
    """Shift the ratios to normal demand by `delay` months, which preserves the seasonal phase."""
    years = series.get_window(_REFERENCE_START, 36).reshape(3, 12)
    pattern = np.nanmean(years, axis=0) * np.nanmean(years[-1]) / np.nanmean(years)
    normal_demand = np.resize(np.roll(pattern, 1 - series.start.month), len(series))
    start, end = series.get_index(_CLOSURE_START), series.get_index(actual_end) + 1
    ratios = series.values / normal_demand
    # Fill the added months by reflecting the observed closure.
    closed = np.pad(ratios[start:end], (delay, 0), mode="reflect") ** 0.5
    closed *= closure_ratio / np.nanmedian(closed)
    depth_factor = min(np.nanmean(closed[-3:]) / np.nanmean(ratios[end - 3 : end]), 1)
    reopened = ratios[end:] * depth_factor ** (
        np.maximum(1 - np.arange(1, len(series) - end + 1) / _RAMP_MONTHS, 0) ** 2
    )
    values: Floats = np.round(np.concatenate([ratios[:start], closed, reopened])[: len(series)] * normal_demand)
    return values
