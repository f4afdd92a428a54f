"""A formula's value for one market or group, by period and by span, from its operands' points and sample paths."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property, reduce
from operator import add

import numpy as np

from tourcast_dagster.domain.formula import PERIOD_DAYS, Formula, evaluate_formula
from tourcast_dagster.domain.series import Bools, Floats, Frequency
from tourcast_dagster.postprocessing.known_totals import find_group_totals
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths
from tourcast_dagster.postprocessing.linked_measures.matching import Members
from tourcast_dagster.postprocessing.sample_paths import DRAW_COUNT
from tourcast_dagster.postprocessing.timelines import Timeline, apply_known_total, build_timeline


@dataclass(frozen=True, eq=False)
class FormulaValues:
    """Arrays have `count` periods from `first`. A timeline may be longer, since operands' horizons may differ."""

    formula: Formula
    frequency: Frequency
    first: date
    count: int
    # By operand.
    timelines: Mapping[str, Timeline]
    averaged_operands: frozenset[str]

    @cached_property
    def is_active(self) -> Bools:
        return np.asarray(np.all([item.active_count[: self.count] > 0 for item in self.timelines.values()], axis=0))

    @cached_property
    def origin_count(self) -> int:
        """The number of periods before the first in which any operand is forecast."""
        is_forecast = np.any([item.forecast_count[: self.count] > 0 for item in self.timelines.values()], axis=0)
        return int(np.append(is_forecast, True).argmax())

    def get_points(self, operand: str, field: str = "forecast") -> Floats:
        """Return the operand's weighted actuals, followed by its `forecast` or `unadjusted`."""
        timeline = self.timelines[operand]
        return np.asarray((timeline.actual + timeline.imputed + vars(timeline)[field])[: self.count])

    def compute_imputed_fraction(self, coverage: Floats | None = None) -> Floats:
        """Return the largest fraction of any operand that stands in for gaps."""
        fractions = [
            _sum_spans(item.imputed[: self.count], coverage)
            / np.maximum(_sum_spans(self.get_points(name), coverage), np.finfo(float).tiny)
            for name, item in self.timelines.items()
        ]
        return np.asarray(np.max(fractions, axis=0))

    def compute_points(self, coverage: Floats | None = None, field: str = "forecast") -> Floats:
        """Return one value per period, or per column of `coverage`, which is period x span. Undefined is NaN."""
        return self._evaluate(lambda name: _sum_spans(self.get_points(name, field), coverage), coverage)

    def compute_draws(self, coverage: Floats | None = None) -> Floats:
        """Return draw x forecast period, or draw x span."""
        start = self.origin_count
        if coverage is None:
            return self._evaluate(self._get_draws, None, start)
        return self._evaluate(
            lambda name: self.get_points(name)[:start] @ coverage[:start] + self._get_draws(name) @ coverage[start:],
            coverage,
        )

    def _get_draws(self, operand: str) -> Floats:
        timeline = self.timelines[operand]
        steps = np.arange(self.origin_count, self.count) - timeline.future.start
        draws = np.tile((timeline.actual + timeline.imputed)[self.origin_count : self.count], (DRAW_COUNT, 1))
        draws[:, steps >= 0] += timeline.paths[:, steps[steps >= 0]]
        return draws

    def _evaluate(self, get_sums: Callable[[str], Floats], coverage: Floats | None, start: int = 0) -> Floats:
        """Every operand enters as its mean per period, which leaves a ratio of sums unchanged."""
        period_counts = _sum_spans(np.ones(self.count), coverage)[start:]

        def compute_mean(name: str) -> Floats:
            if name == PERIOD_DAYS:
                days = np.diff(self.frequency.list_periods(self.first, self.count + 1)).astype(float)
                return _sum_spans(days, coverage)[start:] / period_counts
            if name in self.averaged_operands:
                return get_sums(name) / _sum_spans(self.timelines[name].weight[: self.count], coverage)[start:]
            return get_sums(name) / period_counts

        with np.errstate(divide="ignore", invalid="ignore"):
            values = evaluate_formula(self.formula, compute_mean)
        return np.where(np.isfinite(values), values, np.nan)


def build_operand_timeline(operand: DatasetPaths, members: Members, first: date) -> Timeline:
    """Return the sum of `members` from `first` to the end of the operand's forecast, as its own tables have it."""
    paths, panel = operand.paths, operand.paths.panel
    count = panel.frequency.count_steps(first, find_last_period(operand)) + 1

    def build_market_timeline(market: str) -> Timeline:
        if market not in paths.points:
            return build_timeline(panel, market, np.empty(0), np.empty(0), np.empty((DRAW_COUNT, 0)), first, count)
        points, unadjusted = paths.points[market], operand.unadjusted[market]
        return build_timeline(panel, market, points, unadjusted, paths.sample_market(market), first, count)

    timeline: Timeline = reduce(add, map(build_market_timeline, members))
    for group, total in find_group_totals(panel).items() if len(members) > 1 else ():
        if set(panel.hierarchy.list_members(group)) == set(members):
            return apply_known_total(timeline, total, first)
    return timeline


def find_last_period(operand: DatasetPaths) -> date:
    panel, (market, points) = operand.paths.panel, next(iter(operand.paths.points.items()))
    return panel.frequency.shift_period(panel.demand[market].last, len(points))


def _sum_spans(values: Floats, coverage: Floats | None) -> Floats:
    return values if coverage is None else values @ coverage
