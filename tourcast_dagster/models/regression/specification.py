"""Shared by the papers' regressions: options, driver selection, and the lag lengths that the sample supports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.models.interface import FitError, Market, ModelOptions, Role
from tourcast_dagster.models.regression.design import Design, DesignMatrix, Term, build_terms

# A driver that overlaps demand by less than both this and half its length would shorten the sample too much.
_MIN_YEARS = 5
_ROWS_PER_COLUMN = 2
_INCOME_ROLES = (Role.GDP, Role.GDP_MONTHLY, Role.WORLD_INCOME)
# Bagging's memory is quadratic in the number of columns, and its time cubic.
_MAX_DRIVERS, _MAX_COLUMNS = 50, 150


class CrisisOptions(ModelOptions):
    crisis: Literal["adjusted", "dummies"] = Field(
        "adjusted",
        description="`adjusted` fits demand with disruptions taken out. `dummies` is the paper's way: demand as it "
        "was, with event dummies and a crisis index.",
    )


class RegressionOptions(CrisisOptions):
    calendar: bool = Field(
        True, description="Give moving holidays and weekdays columns where demand is not adjusted for them."
    )
    demand_lags: int | None = Field(
        None, ge=0, le=60, description="The longest lag of demand. Without it, one season, and at most 12."
    )


def has_event_dummies(options: CrisisOptions) -> bool:
    return options.crisis == "dummies"


def is_crisis_fit(market: Market, options: CrisisOptions) -> bool:
    return has_event_dummies(options) and bool(market.disrupted.any())


def get_default_lag(frequency: Frequency) -> int:
    return min(frequency.season, 12)


def build_preferred_terms(market: Market, roles: Sequence[Role], lags: Sequence[int]) -> tuple[Term, ...]:
    """Return the terms of the first of `roles` for which the market has a driver."""
    return next(filter(None, (build_terms(market, [role], lags) for role in roles)), ())


def build_user_terms(market: Market, max_lag: int, crisis: bool) -> tuple[Term, ...]:
    """Return terms from lag 0 for the user-supplied drivers, including sentiment.

    If `crisis`, the papers' models add sentiment separately, and a binary driver is a dummy without lags.
    """
    return tuple(
        replace(term, lags=(0,)) if crisis and len(np.unique(market.drivers[term.driver].series.values)) <= 2 else term
        for term in build_terms(market, [Role.USER] if crisis else [Role.USER, Role.SENTIMENT], range(max_lag + 1))
    )


def specify_design(
    market: Market, options: RegressionOptions, required: Sequence[Term], optional: Sequence[Term], template: Design
) -> Design:
    """Add the drivers and demand's lags to `template`, shortening the lags until there are enough rows."""
    max_lag = get_default_lag(market.demand.frequency) if options.demand_lags is None else options.demand_lags
    min_overlap = min(_MIN_YEARS * market.demand.frequency.periods_per_year, len(market.demand) / 2)
    long_terms = [term for term in optional if term.backfill or _count_overlap(market, term) >= min_overlap]
    # Short drivers are used only if there are no others.
    selected = (*required, *(long_terms if required or any(not term.backfill for term in long_terms) else optional))
    if not selected:
        raise FitError("the model requires income, a price or a user-supplied driver")
    if len(selected) > (limit := min(_MAX_DRIVERS, max(len(market.demand) // 6, 10))):
        raise FitError(f"at most {limit} drivers are supported here; got {len(selected)}. Use 'lasso' or 'bma'")
    # In levels with no income term, growth would be attributed to any trending driver, so add a trend.
    has_income = any(market.drivers[term.driver].role in _INCOME_ROLES for term in selected)
    is_long = len(market.demand) >= _MIN_YEARS * market.demand.frequency.periods_per_year
    design = replace(template, own_lags=tuple(range(1, max_lag + 1)), terms=selected, calendar=options.calendar)
    trend = is_long and not (has_income or template.difference)
    design = replace(design, trend=trend, event_dummies=is_crisis_fit(market, options))
    while not _has_enough_rows(market, design) and (smaller := _shorten_lags(design)) != design:
        design = smaller
    return design


def _count_overlap(market: Market, term: Term) -> int:
    demand, series = market.demand, market.drivers[term.driver].series
    return min(demand.get_index(series.last) + 1, len(demand)) - max(demand.get_index(series.start), 0)


def _has_enough_rows(market: Market, design: Design) -> bool:
    layout = DesignMatrix(market, design)
    x, _, usable = layout.training
    first = x[usable & (layout.equation[: len(x)] == 0)]
    return bool(len(first) and first.any(axis=0).sum() <= min(len(first) / _ROWS_PER_COLUMN, _MAX_COLUMNS))


def _shorten_lags(design: Design) -> Design:
    """Shorten the longest lag lists by a third, the drivers' before demand's."""
    max_lag = max(len(term.lags) for term in design.terms)
    if max_lag > 1 and 3 * max_lag > len(design.own_lags):
        return replace(design, terms=tuple(replace(term, lags=term.lags[: max_lag * 2 // 3]) for term in design.terms))
    return replace(design, own_lags=design.own_lags[: max(len(design.own_lags) * 2 // 3, 1)])
