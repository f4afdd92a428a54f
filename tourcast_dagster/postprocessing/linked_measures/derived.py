"""A derived measure's markets, as the same panel and paths that a forecast dataset has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from tourcast_dagster.domain.formula import Formula, evaluate_formula
from tourcast_dagster.domain.measure import MAX_FRACTION, PERCENT_UNIT, Measure
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.linked_measures.formula_layout import FormulaLayout, OperandMembers
from tourcast_dagster.postprocessing.linked_measures.formula_values import (
    FormulaValues,
    build_operand_timeline,
    find_last_period,
)
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths


@dataclass(frozen=True, eq=False)
class Derivation:
    formula: Formula
    operands: Mapping[str, DatasetPaths]
    layout: FormulaLayout

    @property
    def lead_panel(self) -> Panel:
        return self.operands[self.layout.lead].paths.panel

    @cached_property
    def first(self) -> date:
        return min(series.start for item in self.operands.values() for series in item.paths.panel.actuals.values())

    @cached_property
    def count(self) -> int:
        """The number of periods from `first` to the earliest end of any operand's forecast."""
        return self.lead_panel.frequency.count_steps(self.first, min(map(find_last_period, self.operands.values()))) + 1

    def select_scenario(self, name: str) -> "Derivation":
        return replace(self, operands={key: item.select_scenario(name) for key, item in self.operands.items()})

    def compute_values(self, members: OperandMembers) -> FormulaValues:
        timelines = {key: build_operand_timeline(item, members[key], self.first) for key, item in self.operands.items()}
        averaged = frozenset(key for key, item in self.operands.items() if not item.paths.panel.measure.is_additive)
        return FormulaValues(self.formula, self.lead_panel.frequency, self.first, self.count, timelines, averaged)


def derive_paths(derivation: Derivation, measure: Measure, is_scale_declared: bool) -> DatasetPaths:
    """Evaluate the formula in every market and period. A forecast that divides by zero, as in a closure, is zero."""
    layout, lead = derivation.layout, derivation.lead_panel
    demand, ended, weights, points, unadjusted = {}, {}, {}, {}, {}
    for market, members in layout.markets.items():
        values = derivation.compute_values(members)
        if not len(series := _build_actuals(values)):
            continue
        if layout.denominator:
            weights[market] = Series(lead.frequency, values.first, values.get_points(layout.denominator))
        if values.is_active[-1] and values.origin_count < values.count:
            demand[market] = series
            points[market] = np.nan_to_num(values.compute_points()[values.origin_count :])
            unadjusted[market] = np.nan_to_num(values.compute_points(field="unadjusted")[values.origin_count :])
        else:
            ended[market] = series.slice_periods()
    measure = _infer_percent_bound(measure, demand, is_scale_declared)
    total = _derive_total(derivation)
    panel = Panel(lead.as_of, lead.frequency, demand, measure=measure, total=total, ended=ended, weights=weights)

    def sample_market(market: str, center: Floats) -> Floats:
        draws = derivation.compute_values(layout.markets[market]).compute_draws()
        return np.minimum(np.where(np.isnan(draws), center, draws), measure.get_upper_bound(market))

    points, unadjusted = (
        {market: np.minimum(values, measure.get_upper_bound(market)) for market, values in by_market.items()}
        for by_market in (points, unadjusted)
    )
    model = derivation.operands[layout.lead].paths.model
    return DatasetPaths(ForecastPaths(_attach_hierarchy(panel, layout), model, points, sample_market), unadjusted)


def _build_actuals(values: FormulaValues) -> Series:
    """The series starts at its first defined value, and ends before the first forecast even if that leaves a gap."""
    is_known = values.is_active & (values.compute_imputed_fraction() == 0)
    actuals = np.where(is_known, values.compute_points(), np.nan)[: values.origin_count]
    begin = int(np.append(~np.isnan(actuals), True).argmax())
    return Series(values.frequency, values.frequency.shift_period(values.first, begin), actuals[begin:])


def _infer_percent_bound(measure: Measure, demand: Mapping[str, Series], is_scale_declared: bool) -> Measure:
    if measure.unit != PERCENT_UNIT:
        return measure
    is_fraction = all(np.nanmax(series.values) <= MAX_FRACTION for series in demand.values())
    scale = 100.0 if is_fraction and not is_scale_declared else measure.scale
    return replace(measure, scale=scale, upper_bound=100 / scale)


def _derive_total(derivation: Derivation) -> Series | None:
    """Return the formula on the sources' own totals, which `find_group_totals` uses only if the markets sum to it."""
    totals = {name: total for name, item in derivation.operands.items() if (total := item.paths.panel.total)}
    if not derivation.layout.is_additive or totals.keys() != derivation.operands.keys():
        return None
    frequency, first, count = derivation.lead_panel.frequency, derivation.first, derivation.count
    days = np.diff(frequency.list_periods(first, count + 1)).astype(float)
    values = evaluate_formula(
        derivation.formula, lambda name: totals[name].get_window(first, count) if name in totals else days
    )
    return Series(frequency, first, values).slice_periods() or None


def _attach_hierarchy(panel: Panel, layout: FormulaLayout) -> Panel:
    hierarchy = layout.hierarchy

    def select_members(by_name: Mapping[str, Series]) -> dict[str, tuple[str, ...]]:
        return {group: tuple(filter(by_name.__contains__, hierarchy.list_members(group))) for group in hierarchy.groups}

    groups = {group: members for group, members in select_members(panel.demand).items() if members}
    markets = tuple(market for market in hierarchy.markets if market in panel.demand)
    return replace(
        panel, hierarchy=replace(hierarchy, markets=markets, groups=groups, ended_members=select_members(panel.ended))
    )
