"""Aligns cleaned demand with its drivers, before and after a fit.

Cleaning does not use the drivers, so it treats a festival as an outlier and a new route as a break, and it removes a
disruption from demand but not from airline seats. A regression on the cleaned series would underestimate the effects.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import FitError, Fitted, Future, Market
from tourcast_dagster.models.prepared_market import CleanedMarket
from tourcast_dagster.models.regression.design import ColumnKind, Design, Term
from tourcast_dagster.models.regression.estimation import Regression, fit_regression
from tourcast_dagster.models.regression.least_squares import estimate_general_to_specific

AnyMarket = TypeVar("AnyMarket", bound=Market)


def fit_aligned_demand(market: Market, terms: tuple[Term, ...], fit: Callable[[Market], Fitted]) -> Fitted:
    """Call `fit` on cleaned demand with the effects of `terms` restored. Uncleaned demand is passed unchanged."""
    if not isinstance(market, CleanedMarket):
        return fit(market)
    market = _flag_onsets(market)
    if (short_run := _fit_short_run(market, tuple(replace(term, lags=term.lags[:2]) for term in terms))) is None:
        return fit(market)
    fitted = fit(replace(market, demand=replace(market.demand, values=_restore_driver_effects(market, short_run))))
    if not market.disrupted[-1]:
        return fitted
    compute_overlap = partial(_compute_recovery_overlap, market, short_run)
    return replace(fitted, predict=lambda future: fitted.predict(future) / compute_overlap(future))


def find_strongest_lags(market: Market, terms: tuple[Term, ...]) -> dict[int, int]:
    """Return, by driver index, the lag with the largest coefficient. Drivers with no effect are omitted."""
    if (short_run := _fit_short_run(_flag_onsets(market), terms)) is None:
        return {}
    magnitudes, columns = np.abs(_get_driver_weights(short_run)), short_run.layout.columns
    weakest_first = (columns[index] for index in np.argsort(magnitudes, kind="stable") if magnitudes[index])
    return {column.driver: column.lag for column in weakest_first if column.driver is not None}


def _flag_onsets(market: AnyMarket) -> AnyMarket:
    """Extend daily and weekly disruptions back by 14 days: detection on a 14-day window can miss the onset."""
    fortnight = round(market.demand.frequency.periods_per_year / 26)
    kernel = np.ones(fortnight + 1)
    sustained = np.convolve(market.disrupted, kernel)[fortnight:] > fortnight
    return replace(market, disrupted=market.disrupted | (np.convolve(sustained, kernel)[fortnight:] > 0))


def _fit_short_run(market: Market, terms: tuple[Term, ...]) -> Regression | None:
    """Regress differenced observed demand on the differenced drivers; None if no driver is selected."""
    if isinstance(market, CleanedMarket) and market.observed is not None:
        market = replace(market, demand=replace(market.demand, values=market.observed))
    estimator = partial(estimate_general_to_specific, criterion="bic")
    try:
        short_run = fit_regression(market, Design(terms=terms, difference=1), estimator)
    except FitError:
        return None
    return short_run if _get_driver_weights(short_run).any() else None


def _get_driver_weights(short_run: Regression) -> Floats:
    is_driver = np.array([column.kind is ColumnKind.DRIVER for column in short_run.layout.columns])
    return np.where(is_driver, short_run.equations[0].weights[0], 0)


def _restore_driver_effects(market: Market, short_run: Regression) -> Floats:
    """Add back what cleaning removed, as far as the drivers explain it. Disrupted periods follow the drivers."""
    layout = short_run.layout
    columns = np.nan_to_num(layout.training[0])
    cleaned = layout.scale.transform(market.demand.values)
    removed = layout.scale.transform(layout.market.demand.values) - cleaned
    restored = _clip_to_limits(np.diff(removed, prepend=np.nan), columns @ _get_driver_weights(short_run))
    bridged = market.disrupted | np.append(False, market.disrupted[:-1])
    missing_change = columns @ short_run.equations[0].weights[0] - np.diff(cleaned, prepend=np.nan)
    # The forecast starts from the latest level, so the adjustment is applied to the past.
    level_shift = 0 if bridged[-1] else _clip_to_limits(removed[-1:], restored[-1:])
    restored = np.where(bridged, np.nan_to_num(missing_change), restored)
    values: Floats = market.demand.values * np.exp(restored.cumsum() - restored.sum() + level_shift)
    return values


def _compute_recovery_overlap(market: CleanedMarket, short_run: Regression, future: Future) -> Floats:
    """Return the factor of the expected recovery that recovering drivers also produce, to be divided out."""
    count, (normal,) = len(market.demand), np.nonzero(~market.disrupted)
    steps = np.nan_to_num(short_run.layout.build_exogenous(future.drivers)) @ _get_driver_weights(short_run)
    fall = max(-steps[normal.max(initial=0) + 1 : count].sum(), 0)
    expected = np.log(np.maximum(market.recovery, 1)) if market.recovery is not None else 0
    overlap: Floats = np.exp(np.clip(steps[count:].cumsum(), 0, np.minimum(fall, expected)))
    return overlap


def _clip_to_limits(values: Floats, limits: Floats) -> Floats:
    return np.clip(np.nan_to_num(values), np.minimum(limits, 0), np.maximum(limits, 0))
