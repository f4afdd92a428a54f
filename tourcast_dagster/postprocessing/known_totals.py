"""The source's own totals and subtotals, and the constraints that they put on the forecasts of late markets."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Series

# A total whose members' sum differs from it by more than this fraction covers other markets.
_SUM_TOLERANCE = 0.01

# A market, and an index into its forecast.
Cell = tuple[str, int]


@dataclass(frozen=True)
class SumConstraint:
    """In one period, the forecasts of `free` and `fixed` add up to `value`. An earlier constraint sets `fixed`."""

    free: tuple[Cell, ...]
    fixed: tuple[Cell, ...]
    value: float


def find_group_totals(panel: Panel) -> dict[str, Series]:
    """Return the source's own series of each summed group that has one."""
    totals, hierarchy = dict(_list_totals(panel)), panel.hierarchy
    members = {group: frozenset(hierarchy.list_members(group)) for group in hierarchy.groups}
    return {
        group: totals[names]
        for group, names in members.items()
        if names in totals and _is_sum_of(totals[names], [panel.actuals[name] for name in names])
    }


def find_summed_subtotals(panel: Panel) -> dict[str, list[str]]:
    """Return the active markets of each forecast subtotal that is the sum of its members."""
    members = {name: panel.hierarchy.subtotal_members.get(name, ()) for name in panel.hierarchy.subtotals}
    return {
        name: [market for market in markets if market in panel.demand]
        for name, markets in members.items()
        if markets and _is_sum_of(panel.demand[name], [panel.actuals[market] for market in markets])
    }


def build_constraints(panel: Panel, horizons: Mapping[str, int]) -> list[SumConstraint]:
    """Return a constraint for each period in which a total is known and a member is forecast, smallest sets first."""
    constraints: list[SumConstraint] = []
    constrained: set[Cell] = set()
    for members, total in sorted(_list_totals(panel), key=lambda item: len(item[0])):
        late = {name: panel.demand[name] for name in sorted(members & panel.demand.keys())}
        late = {name: series for name, series in late.items() if series.last < total.last}
        if not (late and _is_sum_of(total, [panel.actuals[name] for name in members])):
            continue
        first = panel.frequency.shift_period(min(series.last for series in late.values()), 1)
        count = panel.frequency.count_steps(first, total.last) + 1
        residuals = total.get_window(first, count) - _sum_series(
            [panel.actuals[name] for name in sorted(members)], Series(panel.frequency, first, np.zeros(count))
        )
        offsets = {name: series.get_index(first) - len(series) for name, series in late.items()}
        for index in np.flatnonzero(~np.isnan(residuals)).tolist():
            cells = [(name, offset + index) for name, offset in offsets.items() if offset + index >= 0]
            free = tuple(cell for cell in cells if cell not in constrained)
            if free and all(step < horizons[name] for name, step in cells):
                fixed = tuple(cell for cell in cells if cell in constrained)
                constraints.append(SumConstraint(free, fixed, float(residuals[index])))
                constrained.update(free)
    return constraints


def apply_constraints(forecasts: Mapping[str, Floats], constraints: Sequence[SumConstraint]) -> dict[str, Floats]:
    """Scale the free forecasts of each constraint by one factor. A constraint on a missing forecast is skipped."""
    names = {name for constraint in constraints for name, _ in constraint.free}
    result = {name: values.astype(float) if name in names else values for name, values in forecasts.items()}
    for constraint in constraints:
        if all(name in result for name, _ in (*constraint.free, *constraint.fixed)):
            residual = max(constraint.value - sum(result[name][step] for name, step in constraint.fixed), 0)
            for (name, step), share in zip(constraint.free, _compute_shares(result, constraint), strict=True):
                result[name][step] = residual * share
    return result


def compute_error_factors(forecasts: Mapping[str, Floats], constraints: Sequence[SumConstraint]) -> dict[str, Floats]:
    """Return the factors on the constrained markets' standard deviations: only their shares remain uncertain.

    With independent log errors of equal variance, the log of share s_i has the relative standard deviation
    sqrt((1 - s_i)^2 + sum of s_j^2 over j != i), which is 0 for a single late market.
    """
    factors = {name: np.ones(len(forecasts[name])) for constraint in constraints for name, _ in constraint.free}
    for constraint in constraints:
        shares = _compute_shares(forecasts, constraint)
        ratios = np.sqrt(np.clip(1 - 2 * shares + shares @ shares, 0, 1)) * (constraint.value > 0)
        for (name, step), ratio in zip(constraint.free, ratios, strict=True):
            factors[name][step] = ratio
    return factors


def _compute_shares(forecasts: Mapping[str, Floats], constraint: SumConstraint) -> Floats:
    values = np.array([forecasts[name][step] for name, step in constraint.free], dtype=float)
    return values / values.sum() if values.sum() > 0 else np.full(len(values), 1 / len(values))


def _list_totals(panel: Panel) -> Iterator[tuple[frozenset[str], Series]]:
    """Yield the source's subtotals and then its total, each with its active and ended members."""
    hierarchy = panel.hierarchy
    if not (panel.measure.is_additive and hierarchy.additive):
        return
    for name, series in panel.subtotals.items():
        if members := frozenset(hierarchy.subtotal_members.get(name, ())) & panel.actuals.keys():
            yield frozenset(members), series
    if panel.total:
        yield frozenset(hierarchy.list_members(ALL_MARKETS)), panel.total


def _is_sum_of(total: Series, members: Collection[Series]) -> bool:
    """Compare `total` with the sum of `members`, over the last year of periods in which no member is late."""
    latest = max(series.last for series in members)
    last = min(series.last for series in members if not series.has_ended(latest))
    window = total.slice_periods(0, total.get_index(last) + 1)
    window = window.slice_periods(len(window) - round(total.frequency.periods_per_year))
    sums = _sum_series(members, window)
    is_known = ~np.isnan(sums + window.values)
    expected = window.values[is_known].sum()
    return bool(abs(sums[is_known].sum() - expected) <= _SUM_TOLERANCE * expected)


def _sum_series(members: Collection[Series], window: Series) -> Floats:
    """Sum `members` over the periods of `window`. A member is zero outside its range, and a gap in it gives NaN."""
    sums, indices = np.zeros(len(window)), np.arange(len(window))
    for series in members:
        positions = indices + series.get_index(window.start)
        sums += np.where((positions >= 0) & (positions < len(series)), series.get_window(window.start, len(window)), 0)
    return sums
