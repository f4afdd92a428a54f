"""A regression with seasonal ARIMA errors, the benchmark with drivers of the BayesBag paper.

log y[t] = sum_k b[k] log x[k, t - lead[k]] + calendar[t] + disruptions[t] + u[t],    u[t] ~ ARIMA(p, d, q)(P, D, Q)
"""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Bools, Floats, Frequency
from tourcast_dagster.models.arima.model import SeasonalOrderOptions, fit_or_search_arima, summarize_arima
from tourcast_dagster.models.arima.prediction import ArimaFit
from tourcast_dagster.models.interface import (
    Details,
    FitError,
    Fitted,
    Future,
    Market,
    Model,
    Role,
    Summary,
    each_market,
)
from tourcast_dagster.models.regression.design import Design, DesignMatrix, Term, build_terms
from tourcast_dagster.models.regression.driver_alignment import find_strongest_lags, fit_aligned_demand
from tourcast_dagster.models.regression.elasticities import compute_effects
from tourcast_dagster.models.regression.estimator import Estimate, Sample
from tourcast_dagster.models.regression.specification import CrisisOptions, has_event_dummies, is_crisis_fit

_ECONOMIC_ROLES = (Role.GDP_MONTHLY, Role.OWN_PRICE, Role.SUBSTITUTE_PRICE, Role.WORLD_INCOME, Role.RELATIVE_PRICE)
_MAX_DRIVERS = 50


class SarimaxOptions(CrisisOptions, SeasonalOrderOptions):
    log: bool = Field(True, description="Fit the logarithms of demand and of the drivers.")
    longest_lead: int = Field(
        3, ge=0, le=24, description="By how many periods search and your own drivers may lead demand."
    )


def _fit_market(market: Market, options: SarimaxOptions) -> Fitted:
    # A sentiment index starts with the crisis that it measures, so it is backfilled to keep the earlier rows.
    sentiment = build_terms(market, [Role.SENTIMENT], [0], backfill=True)
    leading = _build_leading_terms(market, options.longest_lead)
    drivers = (*build_terms(market, _ECONOMIC_ROLES, [0]), *leading, *sentiment)
    if not drivers:
        raise FitError("the model requires income, a price, a leading search query or a user-supplied driver")
    # For daily demand the ARIMA errors have a weekly season, so the design's harmonics model the annual one.
    daily = market.demand.frequency is Frequency.DAY
    design = Design(terms=drivers, log=options.log, seasonal=daily, event_dummies=is_crisis_fit(market, options))
    return fit_aligned_demand(market, drivers, partial(_fit_design, design, options))


def _build_leading_terms(market: Market, max_lag: int) -> tuple[Term, ...]:
    """Return the user-supplied drivers, and the search index if it leads demand, each at its strongest lag."""
    user = build_terms(market, [Role.USER], range(max_lag + 1))
    if len(user) > _MAX_DRIVERS:
        raise FitError(f"at most {_MAX_DRIVERS} drivers are supported; got {len(user)}. Use 'lasso' or 'bma'")
    search = build_terms(market, [Role.SEARCH_INDEX], range(1, max_lag + 1), backfill=True) if max_lag else ()
    lags = find_strongest_lags(market, search + user) if search or user else {}
    selected = (*(term for term in search if term.driver in lags), *user)
    return tuple(replace(term, lags=(lags.get(term.driver, 0),)) for term in selected)


def _fit_design(design: Design, options: SarimaxOptions, market: Market) -> Fitted:
    layout, drivers, length = DesignMatrix(market, design), design.terms, len(market.demand)
    values = layout.build_target(market.demand.values)
    # In a crisis sentiment explains the disrupted periods, so they share one dummy and stay in the sample.
    has_sentiment = market.drivers[drivers[-1].driver].role is Role.SENTIMENT
    if not (has_sentiment and design.event_dummies and market.disrupted[-1]):
        values = np.where(_mask_disruptions(market.disrupted), np.nan, values)
    # Drivers go last: of two collinear columns the first is kept, so a driver that duplicates a dummy is dropped.
    columns = np.r_[len(drivers) + 1 : len(layout.columns), : len(drivers)]

    known = layout.build_exogenous(market.drivers)[:, columns]
    season = market.demand.frequency.season
    fit = fit_or_search_arima(_mask_incomplete(values, known[:length]), season, options, known[:length])
    if np.isnan(fit.standard_errors[-len(drivers) :]).all():
        raise FitError("every driver is constant, or collinear with the trend, the season or a dummy")

    def predict(future: Future) -> Floats:
        exogenous = layout.build_exogenous(future.drivers)[:, columns]
        if np.isnan(exogenous[length:]).any():
            raise FitError("a driver has no values over the horizon")
        # Demand extends past the last observed driver values, and its latest periods determine the error state.
        current = fit.replace_data(_mask_incomplete(values, exogenous[:length]), exogenous[:length])
        return layout.scale.invert(current.forecast(market.horizon, exogenous[length:]))

    return Fitted(predict, _build_summary(layout, fit), partial(_build_details, layout, fit))


def _build_details(layout: DesignMatrix, fit: ArimaFit) -> Details:
    """Return the coefficients of the drivers that were not dropped."""
    count = len(layout.design.terms)
    rows = [
        {"equation": 1, "term": [column.name], "lag": column.lag, "estimate": estimate, "std_error": error}
        for column, estimate, error in zip(
            layout.columns[:count], fit.coefficients[-count:], fit.standard_errors[-count:], strict=True
        )
        if not np.isnan(error)
    ]
    return {"coefficients": rows}


def _build_summary(layout: DesignMatrix, fit: ArimaFit) -> Summary:
    summary, columns = summarize_arima(fit, layout.scale), layout.columns[: len(layout.design.terms)]
    errors = fit.standard_errors[-len(columns) :]
    dropped = [column.name for column in compress(columns, np.isnan(errors))]
    kept = [f"{c.name}[{c.lag}]" if c.lag else c.name for c in columns if c.name not in dropped]
    sample = Sample(np.empty((0, len(columns))), np.empty(0), columns)
    estimate = Estimate(fit.coefficients[-len(columns) :], covariance=np.diag(np.nan_to_num(errors) ** 2))
    effects = compute_effects(layout, [sample], [estimate])
    return replace(
        summary,
        specification=f"{summary.specification}, on {', '.join(kept)}",
        diagnostics=dict(summary.diagnostics) | ({"dropped_drivers": ", ".join(dropped)} if dropped else {}),
        effects=tuple(effect for effect in effects if effect.driver not in dropped),
    )


def _mask_disruptions(disrupted: Bools) -> Bools:
    """Return the disrupted periods to exclude, which is equivalent to giving each an impulse dummy.

    With one dummy for a whole disruption, its shape would stay in the errors and recur as seasonality. The origin is
    kept, because the forecast starts from its level.
    """
    return np.append(disrupted[:-1], False)


def _mask_incomplete(values: Floats, regressors: Floats) -> Floats:
    return np.where(np.isnan(regressors).any(axis=1), np.nan, values)


SARIMAX = Model(each_market(_fit_market), SarimaxOptions, uses_drivers=True, models_disruptions=has_event_dummies)
