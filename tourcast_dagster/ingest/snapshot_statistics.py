"""The per-series statistics that snapshot validation tests."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tourcast_dagster.domain.observations import SERIES_KEY
from tourcast_dagster.domain.series import Frequency, Series

# Publishers drop their oldest years, and a filtered download starts later than the whole table.
_COMPARED_YEARS = 15
# Recent years in which no period may be absent from a publisher's whole file.
_CONSECUTIVE_YEARS = 3
# A restatement of a series below this share of the snapshot's demand does not reject the snapshot.
_MATERIAL_SHARE = 0.002
PROVISIONAL_PERIODS = 2

Key = tuple[str, str, Frequency]


def count_absent_periods(observations: pl.DataFrame) -> int:
    """Count the recent periods that no market has. In a publisher's whole table, each is a lost column."""
    if observations["market"].n_unique() < 2:
        return 0
    frequency, periods = Frequency(observations["frequency"][0]), observations["period"].unique().sort().to_list()
    recent = round(_CONSECUTIVE_YEARS * frequency.periods_per_year)
    ages = {frequency.count_steps(period, periods[-1]) for period in periods}
    return len(set(range(min(recent, max(ages)))) - ages)


def compute_change_statistics(changes: Mapping[Key, tuple[Series, Series]], is_demand: bool) -> pl.DataFrame:
    """`changes` has the old and the new values of each series that was already stored."""
    volumes = {key: max(np.nanmean(np.abs(series.values)) for series in pair) for key, pair in changes.items()}
    min_volume = _MATERIAL_SHARE * sum(volumes.values()) if is_demand else 0
    min_volume = min(min_volume, float(np.median(list(volumes.values())))) if volumes else 0
    rows = [
        (*key, *_compare_vintages(*pair, rebase=not is_demand))
        for key, pair in changes.items()
        if volumes[key] >= min_volume
    ]
    float_columns = dict.fromkeys(("periods_withdrawn", "share_lost", "share_restated", "ratio_to_max"), pl.Float64)
    return pl.DataFrame(rows, schema=dict.fromkeys(SERIES_KEY, pl.String) | float_columns, orient="row")


def _compare_vintages(old: Series, new: Series, rebase: bool) -> tuple[float, float, float, float | None]:
    year = round(old.frequency.periods_per_year)
    # The last periods are provisional: they may be revised freely, but are compared with the maximum like new ones.
    old_max = np.nanmax(old.values[:-PROVISIONAL_PERIODS], initial=0)
    new_max = np.nanmax(new.values[max(new.get_index(old.last) + 1 - PROVISIONAL_PERIODS, 0) :], initial=0)
    ratio_to_max = new_max / old_max if old_max and len(old) > year and not rebase else None
    old = old.slice_periods(len(old) - _COMPARED_YEARS * year)
    before, after = old.values, new.get_window(old.start, len(old))
    withdrawn = max(old.frequency.count_steps(new.last, old.last), 0)
    is_compared = ~np.isnan(before + after)
    lost = 1 - is_compared.sum() / (~np.isnan(before)).sum()
    is_compared[-PROVISIONAL_PERIODS:] = False
    if rebase and np.abs(after[is_compared]).sum():
        # An index that is rebased has changed its unit, not its history.
        after = after * np.abs(before[is_compared]).sum() / np.abs(after[is_compared]).sum()
    years = np.arange(len(old))[::-1] // year
    abs_change = np.bincount(years, np.where(is_compared, np.abs(after - before), 0))
    volume = np.bincount(years, np.where(is_compared, np.abs(before), 0))
    # Normalize by at least the mean annual volume, or any revision of a closure year would be a restatement.
    restated = abs_change / np.maximum(volume, max(volume.mean(), 1e-300))
    return withdrawn, float(lost), float(restated.max()), ratio_to_max
