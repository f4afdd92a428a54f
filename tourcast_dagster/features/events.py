"""The user's events, as masks over one market's history and horizon."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

import numpy as np

from tourcast_dagster.domain.panel import Event, Panel
from tourcast_dagster.domain.series import Bools, Floats, Series


@dataclass(frozen=True, eq=False)
class EventMasks:
    # Demand returns in full afterwards.
    temporary: Bools
    # Demand stays at its level during the event, and recovers gradually afterwards.
    ongoing: Bools
    # The level shifts permanently in these periods.
    permanent: Bools
    # Temporary, but known in advance and expected to have the effect of the earlier planned events.
    planned: Bools

    @property
    def excluded(self) -> Bools:
        """The periods that are excluded from fits."""
        return self.temporary | self.planned


def build_event_masks(panel: Panel, horizons: Mapping[str, int]) -> dict[str, EventMasks]:
    by_market: defaultdict[str | None, list[Event]] = defaultdict(list)
    for event in panel.events:
        by_market[event.market].append(event)
    return {
        name: _build_market_masks(by_market[None] + by_market[name], series, horizons[name])
        for name, series in panel.demand.items()
    }


def _build_market_masks(events: Iterable[Event], demand: Series, horizon: int) -> EventMasks:
    masks = {kind.name: np.zeros(len(demand) + horizon, dtype=bool) for kind in fields(EventMasks)}
    for event in events:
        kind, start = event.kind, demand.get_index(event.first)
        if event.last:
            end = demand.get_index(event.last) + 1
        elif kind in ("permanent", "planned"):
            end = start + 1
        else:
            # A temporary event without `last` is ongoing up to the origin; its recovery is estimated from the data.
            kind, end = "ongoing", len(demand) + (horizon if kind == "ongoing" else 0)
        masks[kind][max(start, 0) : max(end, 0)] = True
    return EventMasks(**masks)


def estimate_event_effects(
    events: EventMasks, demand: Floats, normal: Floats, effect_sd: float
) -> tuple[Floats, Floats]:
    """Over the horizon: the events' factor on `normal` demand, and the variance of its log.

    An event in progress keeps its last observed effect. A future event's log effect has standard deviation `effect_sd`.
    """
    count, excluded = len(demand), events.excluded
    observed = ~np.isnan(demand) & (normal > 0)
    factor, variance = np.ones(len(excluded) - count), np.zeros(len(excluded) - count)
    if (earlier := events.planned[:count] & observed).any():
        factor[events.planned[count:]] = demand[earlier].sum() / normal[earlier].sum()
    if excluded[count - 1] and observed[-1]:
        factor[np.logical_and.accumulate(excluded[count:])] = demand[-1] / normal[-1]
    variance[excluded[count:] | (events.ongoing[count:] & ~events.ongoing[count - 1])] = effect_sd**2
    return factor, variance + np.logical_or.accumulate(events.permanent[count:]) * effect_sd**2
