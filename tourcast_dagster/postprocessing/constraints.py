"""Make the forecasts of every model consistent with the known totals and the declared ceilings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.execution import Fit
from tourcast_dagster.postprocessing.known_totals import (
    SumConstraint,
    apply_constraints,
    build_constraints,
    compute_error_factors,
)

# A larger implied error is more likely the total's rounding or revision than a lasting change in a late market.
_MAX_SURPRISE_SDS = 3


def constrain_result(result: OriginResult) -> OriginResult:
    """Return `result` with constrained point forecasts, and with error distributions conditioned on the totals."""
    measure, constraints = result.panel.measure, build_constraints(result.panel, result.horizons)
    if not (constraints or measure.upper_bound or measure.market_upper_bounds):
        return result
    result = _carry_surprises_forward(result, constraints)
    return replace(
        result,
        baseline=_constrain_baseline(result.baseline, measure, constraints),
        fits={model: _constrain_fits(fits, measure, constraints) for model, fits in result.fits.items()},
    )


def constrain_forecasts(
    forecasts: Mapping[str, Floats], measure: Measure, constraints: Sequence[SumConstraint]
) -> dict[str, Floats]:
    conditioned = apply_constraints(forecasts, constraints)
    return {market: np.minimum(values, measure.get_upper_bound(market)) for market, values in conditioned.items()}


def _carry_surprises_forward(result: OriginResult, constraints: Sequence[SumConstraint]) -> OriginResult:
    """Pass the persistent part of what a known total reveals about a late market on to its later default forecasts."""
    if DEFAULT_MODEL not in result.fits:
        return result
    baseline, fits = dict(result.baseline), dict(result.fits[DEFAULT_MODEL])
    implied = apply_constraints({market: item.median for market, item in baseline.items()}, constraints)
    last_steps = dict(sorted(cell for constraint in constraints for cell in constraint.free))
    for market, step in last_steps.items():
        item, fit, errors = baseline[market], fits[market], baseline[market].distribution
        if item.median[step] > 0:
            limits = np.exp(_MAX_SURPRISE_SDS * np.array([-errors.sd_lower[step], errors.sd_upper[step]]))
            ratio = np.clip(implied[market][step] / item.median[step], *limits)
            factors = np.where(np.arange(len(item.median)) > step, ratio ** errors.persistence[step], 1)
            median = np.minimum(item.median * factors, np.maximum(errors.upper_bound, item.median))
            baseline[market] = replace(item, median=median)
            alternatives = {name: values * factors for name, values in fit.alternatives.items()}
            fits[market] = replace(fit, forecast=median, alternatives=alternatives)
    return replace(result, baseline=baseline, fits={**result.fits, DEFAULT_MODEL: fits})


def _constrain_fits(fits: Mapping[str, Fit], measure: Measure, constraints: Sequence[SumConstraint]) -> dict[str, Fit]:
    original = {market: fit.forecast for market, fit in fits.items() if fit.forecast is not None}
    constrained = dict(fits)
    for market, forecast in constrain_forecasts(original, measure, constraints).items():
        # An ex-post forecast is scaled by the same factor as the forecast.
        factors = np.divide(forecast, original[market], out=np.ones(len(forecast)), where=original[market] > 0)
        alternatives = {
            name: np.minimum(values * factors, measure.get_upper_bound(market))
            for name, values in fits[market].alternatives.items()
        }
        constrained[market] = replace(fits[market], forecast=forecast, alternatives=alternatives)
    return constrained


def _constrain_baseline(
    baseline: Mapping[str, MarketForecast], measure: Measure, constraints: Sequence[SumConstraint]
) -> dict[str, MarketForecast]:
    medians = constrain_forecasts({name: item.median for name, item in baseline.items()}, measure, constraints)
    centers = {name: item.distribution.center for name, item in baseline.items()}
    centers = constrain_forecasts(centers, measure, constraints)
    factors = compute_error_factors(medians, constraints)
    constrained = {}
    for market, item in baseline.items():
        distribution, factor = item.distribution, factors.get(market, 1.0)
        distribution = replace(
            distribution,
            center=centers[market],
            sd_lower=distribution.sd_lower * factor,
            sd_upper=distribution.sd_upper * factor,
            recovery_headroom=distribution.recovery_headroom * factor,
            upper_bound=np.minimum(distribution.upper_bound, measure.get_upper_bound(market)),
        )
        constrained[market] = replace(item, median=medians[market], distribution=distribution)
    return constrained
