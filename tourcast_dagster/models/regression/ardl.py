"""The regressions of Wu, Li, Wen and Liu, "Tourism demand forecasting with multiple mixed-frequency data".

    log demand[t] = dummies + a . log demand[t - 1...] + b . log prices[t - 1...] + c . log GDP[t - 1...] + search

This module defines the two single-frequency models, M4 and M5, and the code that all six share.
"""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, Role, each_market
from tourcast_dagster.models.regression import specification
from tourcast_dagster.models.regression.almon import estimate_almon
from tourcast_dagster.models.regression.design import Design, Term
from tourcast_dagster.models.regression.diagnostics import run_residual_tests
from tourcast_dagster.models.regression.driver_alignment import fit_aligned_demand
from tourcast_dagster.models.regression.estimation import fit_regression
from tourcast_dagster.models.regression.estimator import Estimate, Sample
from tourcast_dagster.models.regression.least_squares import Criterion, estimate_ols, estimate_with_lag_selection
from tourcast_dagster.models.regression.specification import RegressionOptions, build_preferred_terms, has_event_dummies

SearchMode = Literal["none", "index", "almon", "unrestricted"]


class ArdlOptions(RegressionOptions):
    driver_lags: int = Field(3, ge=1, le=24, description="The longest lag of each driver, in its own periods.")
    search_lags: int = Field(3, ge=1, le=24, description="The longest lag of search, in periods of demand.")
    criterion: Literal["aic", "aicc", "bic", "none"] = Field(
        "aicc", description="What chooses each variable's number of lags. `none` keeps them all."
    )


def build_ardl_model(
    search: SearchMode = "none", reverse: bool = False, options: type[ArdlOptions] = ArdlOptions
) -> Model:
    """Build a model. With `reverse`, it fits one equation per month of the quarter, on quarterly GDP."""
    frequencies = (Frequency.MONTH,) if reverse or search == "almon" else tuple(Frequency)
    fit = each_market(partial(_fit_market, search, reverse))
    return Model(fit, options, uses_drivers=True, models_disruptions=has_event_dummies, frequencies=frequencies)


def _fit_market(search: SearchMode, reverse: bool, market: Market, options: ArdlOptions) -> Fitted:
    lags = range(1, options.driver_lags + 1)
    search_terms = _build_search_terms(market, search, options.search_lags)
    income = build_preferred_terms(market, [Role.GDP] if reverse else [Role.GDP_MONTHLY, Role.WORLD_INCOME], lags)
    crisis = specification.is_crisis_fit(market, options)
    user = specification.build_user_terms(market, options.driver_lags, crisis)
    if reverse and not (income or user or search_terms):
        raise FitError("the model requires quarterly GDP or a user-supplied driver")
    prices = build_preferred_terms(market, [Role.OWN_PRICE, Role.RELATIVE_PRICE], lags)
    prices += build_preferred_terms(market, [Role.SUBSTITUTE_PRICE], lags)
    emv = build_preferred_terms(market, [Role.EMV], lags) if crisis else ()
    optional = (*income, *prices, *user, *(replace(term, backfill=True) for term in emv))
    template = Design(equations=3 if reverse else 1)
    design = specification.specify_design(market, options, search_terms, optional, template)
    criterion = None if options.criterion == "none" else options.criterion
    estimator = partial(_estimate_equation, criterion, search_terms if search == "almon" else ())

    def fit_aligned(aligned: Market) -> Fitted:
        regression = fit_regression(aligned, design, estimator)
        method = "Almon weights" if search == "almon" else "least squares"
        return regression.build_fitted(method, run_residual_tests(regression))

    return fit_aligned_demand(market, design.terms, fit_aligned)


def _build_search_terms(market: Market, search: SearchMode, max_lag: int) -> tuple[Term, ...]:
    if search == "none":
        return ()
    role = Role.SEARCH_INDEX if search == "index" else Role.SEARCH_WEEK
    search_terms = build_preferred_terms(market, [role], range(1, max_lag + 1))
    if not search_terms and search != "unrestricted":
        raise FitError(f"the model requires {'search data' if search == 'index' else 'weekly search data'}")
    return search_terms


def _estimate_equation(criterion: Criterion | None, weeks: tuple[Term, ...], sample: Sample) -> Estimate:
    if not weeks:
        return estimate_with_lag_selection(sample, criterion) if criterion else estimate_ols(sample)
    drivers = [term.driver for term in weeks]
    columns = [
        (column.lag, -column.driver, index) for index, column in enumerate(sample.columns) if column.driver in drivers
    ]
    return estimate_almon(sample, np.array([index for *_, index in sorted(columns)], dtype=int), criterion)


ARDL = build_ardl_model()
ARDL_SEARCH = build_ardl_model("index")
