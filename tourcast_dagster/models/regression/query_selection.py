"""Regressions that choose among hundreds of search queries: Bayesian model averaging, Lasso and Ridge.

    ex ante:  log y[t] = seasons + calendar + a . log y[t - own lags] + b . log queries[t - known lags]
    ex post:  y[t] = seasons + calendar + a . y[t - own lags] + b . queries[t, t - 1, ...]
    paper:    y[t] = c + b . queries[t]

The last is the regression of the study that compares BMA with Lasso on Baidu queries for Jiuzhaigou.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Floats, Frequency
from tourcast_dagster.models.configuration import Configurable
from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, Role, each_market
from tourcast_dagster.models.numerics import bma
from tourcast_dagster.models.numerics.penalized_regression import CrossValidationOptions, Penalty, fit_penalized
from tourcast_dagster.models.regression.design import Design, Term
from tourcast_dagster.models.regression.driver_alignment import fit_aligned_demand
from tourcast_dagster.models.regression.estimation import fit_regression
from tourcast_dagster.models.regression.estimator import Estimate, Sample
from tourcast_dagster.models.regression.specification import build_preferred_terms

_OWN_LAGS = {
    Frequency.DAY: (1, 2, 7, 14),
    Frequency.WEEK: (1, 2, 3, 4),
    Frequency.MONTH: (1, 2, 3, 12),
    Frequency.QUARTER: (1, 4),
}
_MIN_ROWS = 6
_MAX_ALIGNMENT_TERMS = 20
# Above this count, the columns least correlated with demand are dropped, to bound time and memory.
_MAX_COLUMNS = 2000
# Correlated queries split their inclusion probability, so the usual threshold of 0.5 can exclude all of them.
_MIN_INCLUSION = 0.2


class QueryOptions(Configurable):
    lags: int = Field(
        3, ge=1, le=60, description="How many lags of each query are candidates, from the newest one that is known."
    )


class BmaOptions(QueryOptions, bma.SamplerOptions):
    PAPER: ClassVar[Mapping[str, Any]] = {"model_prior": "uniform", "expected_size": 20}


class PenaltyOptions(QueryOptions, CrossValidationOptions):
    PAPER: ClassVar[Mapping[str, Any]] = {"margin": 0}


@dataclass(frozen=True, eq=False)
class _Selection:
    coefficients: Floats
    inclusion: Floats | None = None
    diagnostics: Mapping[str, float | str] = field(default_factory=dict)


# Takes the target, the columns, and the controls that were partialled out of both.
_Selector = Callable[[Floats, Floats, Floats], _Selection]


def select_queries(target: Floats, queries: Floats, method: Literal["bma", "lasso"], max_count: int) -> list[int]:
    """Return the indices of up to `max_count` columns of `queries` that explain `target`, best first.

    Rows with NaN are dropped. Of identical columns only the first is returned, and a constant column never.
    """
    complete = ~np.isnan(target) & ~np.isnan(queries).any(axis=1)
    target, queries = target[complete], queries[complete]
    if len(target) < _MIN_ROWS:
        return []
    if method == "bma":
        selector = partial(_select_by_bma, bma.SamplerOptions.model_construct(draws=100_000))
    else:
        selector = partial(_select_by_penalty, method, CrossValidationOptions.model_construct())
    selection, copies = _select_distinct(selector, target, queries, np.ones((len(target), 1)))
    inclusion = np.zeros(queries.shape[1]) if selection.inclusion is None else selection.inclusion
    ranked = np.lexsort((-np.abs(selection.coefficients) * copies * queries.std(axis=0), -inclusion.round(2)))
    return [int(column) for column in ranked if copies[column] and inclusion[column] >= _MIN_INCLUSION][:max_count]


def _select_by_bma(options: bma.SamplerOptions, target: Floats, columns: Floats, controls: Floats) -> _Selection:
    posterior = bma.sample_posterior(target, columns, len(target) - controls.shape[1] + 1, options)
    diagnostics = {
        "model_size": posterior.mean_size,
        "convergence": posterior.convergence,
        "top_models_share": float(posterior.visits.sum()),
        "acceptance": posterior.acceptance,
    }
    return _Selection(posterior.coefficients, posterior.inclusion, diagnostics)


def _select_by_penalty(
    penalty: Penalty, options: CrossValidationOptions, target: Floats, columns: Floats, controls: Floats
) -> _Selection:
    fit = fit_penalized(penalty, target, columns, controls, options)
    chosen = (fit.coefficients != 0).astype(float)
    diagnostics = {"model_size": chosen.sum(), "penalty": fit.strength, f"cv_{options.criterion}": fit.held_out_error}
    return _Selection(fit.coefficients, chosen if penalty == "lasso" else None, diagnostics)


def _select_distinct(
    selector: _Selector, target: Floats, columns: Floats, controls: Floats
) -> tuple[_Selection, Floats]:
    """Run `selector` on the distinct columns. Return the selection for all columns, and each one's multiplicity.

    Duplicates split their coefficient equally, and each gets the full inclusion probability.
    """
    augmented = np.column_stack([columns, target])
    partialled = augmented - controls @ np.linalg.lstsq(controls, augmented)[0]
    norms = np.linalg.norm(partialled, axis=0)
    varies = norms > 1e-9 * np.linalg.norm(augmented, axis=0)
    candidates = np.flatnonzero(varies[:-1] & varies[-1])
    coefficients, inclusion, multiplicity = np.zeros((3, columns.shape[1]))
    if not len(candidates):
        return _Selection(coefficients, diagnostics={"model_size": 0}), multiplicity
    relevance = np.abs(partialled[:, -1] @ partialled[:, candidates]) / norms[candidates]
    candidates = np.sort(candidates[np.argsort(-relevance, kind="stable")[:_MAX_COLUMNS]])
    normalized = partialled[:, candidates] / norms[candidates]
    correlations = normalized.T @ normalized
    first_copy = (np.abs(correlations) > 1 - 1e-10).argmax(axis=0)
    distinct, group, copies = np.unique(first_copy, return_inverse=True, return_counts=True)
    selection = selector(partialled[:, -1], normalized[:, distinct], controls)
    signs = np.sign(correlations[first_copy, np.arange(len(candidates))])
    coefficients[candidates] = signs * (selection.coefficients / copies)[group] / norms[candidates]
    multiplicity[candidates[distinct]] = copies
    if selection.inclusion is None:
        return _Selection(coefficients, None, selection.diagnostics), multiplicity
    inclusion[candidates] = selection.inclusion[group]
    return _Selection(coefficients, inclusion, selection.diagnostics), multiplicity


def _estimate_equation(selector: _Selector, sample: Sample) -> Estimate:
    """Select or shrink only the queries. The lags of demand and the dummies are in every model."""
    queries = slice(sample.own_count, sample.free_count)
    controls = np.delete(sample.x, queries, axis=1)
    if len(sample.y) < controls.shape[1] + _MIN_ROWS:
        raise FitError(f"too little history: {len(sample.y)} complete rows for {controls.shape[1]} lags and dummies")
    selection, _ = _select_distinct(selector, sample.y, sample.x[:, queries], controls)
    x, y = sample.partialled
    own = np.linalg.lstsq(x[:, : sample.own_count], y - x[:, queries] @ selection.coefficients, rcond=1e-8)[0]
    coefficients = sample.expand_coefficients(np.append(own, selection.coefficients))
    inclusion = None if selection.inclusion is None else np.append(np.ones(sample.own_count), selection.inclusion)
    return Estimate(coefficients, inclusion=inclusion, diagnostics=selection.diagnostics)


def _build_available_terms(market: Market, lags: int) -> tuple[Term, ...]:
    """Return, for each query, the newest `lags` lags that are available for the first forecast period."""
    frequency, origin = market.demand.frequency, market.demand.last
    queries = {
        index: driver.series
        for index, driver in enumerate(market.drivers)
        if driver.role in (Role.QUERY, Role.USER, Role.SENTIMENT)
        and frequency.count_steps(driver.series.last, origin) < frequency.periods_per_year / 2
    }
    if not queries:
        raise FitError("the model requires search queries or user-supplied drivers observed in the last six months")
    # A query that starts after the median is backfilled, so that it does not shorten the sample.
    median_start = sorted(series.start for series in queries.values())[(len(queries) - 1) // 2]
    terms = []
    for index, series in queries.items():
        newest = max(frequency.count_steps(series.last, origin) + 1, 0)
        terms.append(Term(index, tuple(range(newest, newest + lags)), backfill=series.start > median_start))
    return tuple(terms)


def _fit_market(name: str, selector: Callable[..., _Selection], market: Market, options: Any) -> Fitted:
    terms = _build_available_terms(market, options.lags)
    user = [term for term in terms if market.drivers[term.driver].role is not Role.QUERY]
    # The search index represents the queries: among dozens of series, some would explain any outlier by chance.
    search = build_preferred_terms(market, [Role.SEARCH_INDEX], (1, 2))
    fit = partial(_fit_terms, name, partial(selector, options), terms, options)
    return fit_aligned_demand(market, (*(user if len(user) <= _MAX_ALIGNMENT_TERMS else ()), *search), fit)


def _fit_terms(
    name: str, selector: _Selector, terms: tuple[Term, ...], options: QueryOptions, market: Market
) -> Fitted:
    @cache
    def fit_design(design: Design) -> Fitted:
        return fit_regression(market, design, partial(_estimate_equation, selector)).build_fitted(name)

    if options.paper:
        same_period = tuple(replace(term, lags=(0,)) for term in terms)
        return fit_design(Design(terms=same_period, log=False, seasonal=False, calendar=False))
    own_lags = tuple(lag for lag in _OWN_LAGS[market.demand.frequency] if lag <= max(len(market.demand) // 4, 1))
    ex_ante = Design(own_lags, terms)
    # With queries alone, as in the paper, growing demand would be forecast at its historical mean.
    ex_post = Design(own_lags, tuple(replace(term, lags=tuple(range(options.lags))) for term in terms), log=False)
    return replace(
        fit_design(ex_ante), predict=lambda future: fit_design(ex_post if future.ex_post else ex_ante).predict(future)
    )


BMA = Model(each_market(partial(_fit_market, "bma", _select_by_bma)), BmaOptions, uses_drivers=True)
LASSO, RIDGE = (
    Model(each_market(partial(_fit_market, name, partial(_select_by_penalty, name))), PenaltyOptions, uses_drivers=True)
    for name in get_args(Penalty)
)
