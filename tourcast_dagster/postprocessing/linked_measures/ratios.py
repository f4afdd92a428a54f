"""The history of each market's ratio to the dataset that `ratio_to` names, called the base."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Bools, Frequency, Series
from tourcast_dagster.postprocessing.linked_measures.matching import (
    Members,
    find_members,
    list_candidate_names,
    sum_actuals,
)

# A denominator below this fraction of its median in the same period of the previous years indicates a closure.
_MIN_DENOMINATOR_FRACTION = 0.4
_REFERENCE_YEARS = 5


@dataclass(frozen=True, eq=False)
class Ratio:
    # The base's markets, whose sum is the denominator.
    members: Members
    history: Series


def compute_ratios(panel: Panel, base: Panel, setting: str) -> dict[str, Ratio]:
    """Return each market's ratio to its first candidate name with a usable denominator. `setting` prefixes errors."""
    if base.frequency is not panel.frequency:
        raise TourcastError(
            f"{setting} has one value per {base.frequency}, but this dataset has one per {panel.frequency}. "
            "Give both the same frequency."
        )

    @cache
    def build_denominator(name: str) -> tuple[Members, Series] | None:
        members = find_members(name, base)
        return (members, _mask_closures(sum_actuals(base, members))) if members else None

    ratios = {}
    for market, series in panel.demand.items():
        for members, denominator in filter(None, map(build_denominator, list_candidate_names(market, panel))):
            values = series.values / denominator.get_window(series.start, len(series))
            if len(history := replace(series, values=values).slice_periods()):
                ratios[market] = Ratio(members, history)
                break
        else:
            raise TourcastError(
                f"{setting} has neither a market '{market}' nor a total with demand in the periods of '{market}'. "
                "Add that history, or remove `ratio_to`."
            )
    return ratios


def _mask_closures(denominator: Series) -> Series:
    """A ratio to a denominator near zero is noise, such as residents' hotel nights per visitor, so it becomes a gap."""
    return replace(denominator, values=np.where(_find_usable_periods(denominator), denominator.values, np.nan))


def _find_usable_periods(denominator: Series) -> Bools:
    values, frequency = denominator.values, denominator.frequency
    year_length = 364 if frequency is Frequency.DAY else frequency.season
    indices = np.arange(len(values)) - year_length * np.arange(1, _REFERENCE_YEARS + 1)[:, None]
    earlier = np.ma.masked_invalid(np.where(indices >= 0, values[np.maximum(indices, 0)], np.nan))
    is_usable: Bools = values > _MIN_DENOMINATOR_FRACTION * np.ma.filled(np.ma.median(earlier, axis=0), 0)
    return is_usable
