"""The four regressions of "Tourism demand forecasting in normal and crisis times" (the BayesBag paper).

    normal times:  D log demand[t] = c + a . D log demand[t - 1...12] + b . D log (income, price)[t - 0...12]
    a crisis:      the same in levels, with seasonal and event dummies and lags 0 to 4 of sentiment

D is the change over one year. The estimator is general-to-specific or Bayesian, on demand or on its bootstraps.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, Role, each_market
from tourcast_dagster.models.regression import diagnostics, minnesota, specification
from tourcast_dagster.models.regression.bootstrap import bootstrap_demand
from tourcast_dagster.models.regression.design import Design, DesignMatrix, Scale
from tourcast_dagster.models.regression.driver_alignment import fit_aligned_demand
from tourcast_dagster.models.regression.estimation import fit_regression
from tourcast_dagster.models.regression.estimator import Estimate, Estimator, Sample
from tourcast_dagster.models.regression.least_squares import estimate_general_to_specific, estimate_with_lag_selection
from tourcast_dagster.models.regression.nuts import estimate_with_nuts
from tourcast_dagster.models.regression.specification import RegressionOptions, build_preferred_terms, has_event_dummies

_SENTIMENT_LAGS = range(5)
# The paper's values of tightness and of decay.
_NORMAL_PRIOR = (1.0,), (0.25,)
_CRISIS_GRID = tuple(np.arange(1, 6.5, 0.5)), tuple(np.arange(0.25, 1.25, 0.25))


class AdlOptions(RegressionOptions):
    driver_lags: int | None = Field(
        None, ge=0, le=60, description="The longest lag of income and price. Without it, one season, and at most 12."
    )
    form: Literal["auto", "differences", "levels"] = Field(
        "auto", description="`auto` takes yearly differences, but levels for days, weeks and a crisis with dummies."
    )


class BayesianOptions(AdlOptions):
    tightness: float | None = Field(
        None, gt=0, le=1000, description="The prior's overall width. Without it, 1, or in a crisis the best of 1 to 6."
    )
    decay: float | None = Field(
        None, ge=0, le=4, description="How fast it narrows with the lag. Without it, 0.25, or in a crisis up to 1."
    )
    own_width: float = Field(0.2, gt=0, le=1000, description="The prior's width for demand's own lags.")
    driver_width: float = Field(0.1, gt=0, le=1000, description="The prior's width for the drivers' lags.")
    sampler: Literal["direct", "nuts"] = Field("direct", description="`nuts` samples the same posterior in PyMC.")
    draws: int = Field(1000, ge=50, le=100_000, description="For `nuts`: draws in each of two chains, after tuning.")
    seed: int = Field(0, ge=0, description="Seeds the bootstrap and the sampler.")


class BaggingOptions(AdlOptions):
    bags: int = Field(100, ge=2, le=1000, description="How many bootstrapped series are fitted.")
    shuffle: Literal["unexplained", "remainder"] = Field(
        "unexplained", description="`remainder` also shuffles what the drivers explain, which weakens their effect."
    )
    seed: int = Field(0, ge=0, description="Seeds the bootstrap and the sampler.")


class BayesBagOptions(BayesianOptions, BaggingOptions):
    pass


def _fit_market(market: Market, options: AdlOptions) -> Fitted:
    design = _build_design(market, options)
    return fit_aligned_demand(market, design.terms, partial(_fit_design, design, options))


def _fit_design(design: Design, options: AdlOptions, market: Market) -> Fitted:
    estimator: Estimator = estimate_general_to_specific
    if isinstance(options, BayesianOptions):
        target = DesignMatrix(market, design).training[1]
        test = diagnostics.run_adf_test(np.where(market.disrupted & (not design.event_dummies), np.nan, target))
        estimator = partial(_estimate_minnesota, options, design.event_dummies, test.get("adf_p", 0) > 0.05)
    bags = None
    if isinstance(options, BaggingOptions):
        retained_terms = design.terms if options.shuffle == "unexplained" else ()
        bags = bootstrap_demand(market, options.bags, options.seed, retained_terms)
    regression = fit_regression(market, design, estimator, bags)
    method = "Minnesota prior" if isinstance(options, BayesianOptions) else "general to specific"
    method += "" if bags is None else f", {len(bags)} bags"
    return regression.build_fitted(method, _run_pretests(market, design) | diagnostics.run_residual_tests(regression))


def _build_design(market: Market, options: AdlOptions) -> Design:
    frequency, crisis = market.demand.frequency, specification.is_crisis_fit(market, options)
    max_lag = specification.get_default_lag(frequency) if options.driver_lags is None else options.driver_lags
    lags = range(max_lag + 1)
    sentiment = build_preferred_terms(market, [Role.SENTIMENT], _SENTIMENT_LAGS) if crisis else ()
    # The paper models worldwide arrivals. A market with an own-price driver has a known origin country.
    roles = {driver.role for driver in market.drivers}
    is_worldwide = Role.RELATIVE_PRICE in roles and Role.OWN_PRICE not in roles
    incomes = [Role.WORLD_INCOME, Role.GDP_MONTHLY] if is_worldwide else [Role.GDP_MONTHLY, Role.WORLD_INCOME]
    optional = (
        *build_preferred_terms(market, incomes, lags),
        *build_preferred_terms(market, [Role.OWN_PRICE, Role.RELATIVE_PRICE], lags),
        *specification.build_user_terms(market, min(max_lag, 3), crisis),
        *(replace(term, backfill=True) for term in sentiment),
    )
    yearly = frequency in (Frequency.MONTH, Frequency.QUARTER)
    differences = options.form == "differences" or (options.form == "auto" and yearly and not crisis)
    template = Design(difference=frequency.season, seasonal=False) if differences else Design()
    return specification.specify_design(market, options, (), optional, template)


def _estimate_minnesota(options: BayesianOptions, crisis: bool, unit_root: bool, sample: Sample) -> Estimate:
    tightnesses, decays = _CRISIS_GRID if crisis else _NORMAL_PRIOR
    tightnesses = tightnesses if options.tightness is None else (options.tightness,)
    decays = decays if options.decay is None else (options.decay,)
    tightness, decay = np.array(list(product(tightnesses, decays))).T
    candidates = minnesota.build_prior(sample, tightness, decay, options.own_width, options.driver_width, unit_root)
    best = minnesota.select_prior(sample, candidates) if len(decay) > 1 else 0
    prior = replace(candidates, sd=candidates.sd[[best]])
    if options.sampler == "nuts":
        estimate = estimate_with_nuts(sample, prior, options.draws, options.seed)
    else:
        draw = partial(minnesota.draw_posterior, sample, prior, 2 * options.draws, options.seed)
        estimate = replace(minnesota.estimate_bayesian(sample, prior), draw_posterior=draw)
    hyperparameters = {"tightness": float(tightness[best]), "decay": float(decay[best])}
    return replace(estimate, diagnostics={**hyperparameters, **estimate.diagnostics})


def _run_pretests(market: Market, design: Design) -> dict[str, float | str]:
    """Test log demand for unit roots, and for cointegration with the drivers."""
    values = market.demand.values
    demand = np.where(market.disrupted, np.nan, Scale.from_values(values, log=True).transform(values))
    season = market.demand.frequency.season
    tests: dict[str, float | str] = {**diagnostics.run_ocsb_test(demand, season), **diagnostics.run_adf_test(demand)}
    # A short series may have too few rows for seasonal dummies.
    with suppress(FitError):
        levels = fit_regression(market, replace(design, difference=0, seasonal=True), estimate_with_lag_selection)
        tests |= diagnostics.run_bounds_test(levels.equations[0])
    return tests


ADL, ADL_BAGGING, BAYESIAN_ADL, BAYESBAG = (
    Model(each_market(_fit_market), options, uses_drivers=True, models_disruptions=has_event_dummies)
    for options in (AdlOptions, BaggingOptions, BayesianOptions, BayesBagOptions)
)
