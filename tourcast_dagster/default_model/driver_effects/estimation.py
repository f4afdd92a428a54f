"""Estimates each driver's effect in every market: per-market regressions, then one pooled posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tourcast_dagster.default_model.driver_effects.effects import DriverEffect, DriverEffects
from tourcast_dagster.default_model.driver_effects.market_state import MarketState, build_market_state
from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters
from tourcast_dagster.default_model.driver_effects.posterior import EffectPosterior, compute_posterior
from tourcast_dagster.default_model.driver_effects.regressors import Regressor, build_regressor
from tourcast_dagster.default_model.driver_effects.roles import assign_roles
from tourcast_dagster.default_model.driver_effects.surprises import (
    compute_expected_departure,
    compute_explained_variance,
    compute_known_mean,
    compute_surprise,
)
from tourcast_dagster.default_model.parameters import DEFAULT_PARAMETERS
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.features.drivers.market_drivers import MarketDrivers


def estimate_driver_effects(
    panel: Panel,
    baseline: Mapping[str, MarketForecast],
    drivers: Mapping[str, MarketDrivers],
    driver_roles: Mapping[str, str] | None = None,
    params: DriverParameters = DEFAULT_PARAMETERS.drivers,
) -> DriverEffects:
    """`baseline` is the forecast from demand alone. `driver_roles` is the setting of that name."""
    roles = {market: assign_roles(drivers[market].future.drivers, driver_roles or {}) for market in drivers}
    states = {
        market: build_market_state(panel.demand[market], baseline[market], params) for market in roles if roles[market]
    }
    effects: dict[str, tuple[DriverEffect, ...]] = dict.fromkeys(states, ())
    pairs = {pair for market_roles in roles.values() for pair in market_roles.items()}
    for name, role in sorted(pairs, key=lambda pair: (list(params.priors).index(pair[1]), pair[0])):
        regressors = {
            market: build_regressor(state, drivers[market], name, role, params)
            for market, state in states.items()
            if roles[market].get(name) == role
        }
        posterior = _pool_estimates(list(regressors.values()), role, params)
        for index, (market, regressor) in enumerate(regressors.items()):
            padding = len(panel.demand[market]) - states[market].origin - 1
            effect, states[market] = _build_effect(name, states[market], regressor, posterior, index, params)
            effects[market] += (replace(effect, factor=np.pad(effect.factor, (padding, 0), mode="edge")),)
    return DriverEffects(effects)


def _build_effect(
    name: str,
    state: MarketState,
    regressor: Regressor,
    posterior: EffectPosterior,
    index: int,
    params: DriverParameters,
) -> tuple[DriverEffect, MarketState]:
    """Return the effect in the market at `index` of `posterior`, and its state without the driver's contribution."""
    effect, values = float(posterior.mean[index]), regressor.filtered.values
    departure = compute_expected_departure(state, regressor, effect, params)
    contribution = effect * np.nan_to_num(values - compute_known_mean(values[: state.origin + 1]))
    estimated = DriverEffect(
        name,
        regressor.role.removeprefix("substitute_"),
        effect,
        float(posterior.sd[index]),
        float(posterior.prior_share[index]),
        float(posterior.inclusion[index]),
        np.exp(contribution),
        compute_surprise(state, regressor, effect, params),
        compute_explained_variance(state, regressor, effect, params),
        regressor.transform,
        regressor.ex_ante,
        regressor.assumed,
        regressor.loadings,
    )
    return estimated, state.remove_contribution(name, contribution, effect * departure)


def _pool_estimates(regressors: Sequence[Regressor], role: str, params: DriverParameters) -> EffectPosterior:
    slopes, variances, sd_ratios = np.array(
        [(each.estimate.slope, each.estimate.variance, each.estimate.sd_ratio) for each in regressors]
    ).T
    if role != "other":
        return compute_posterior(slopes, variances, params.priors[role], params.inclusion_concentration)
    # The driver's unit is unknown, so the effects are standardized. The bound is for a plan far outside its history.
    ranges = [float(np.ptp(np.nan_to_num(each.assumed, nan=each.assumed[-1]))) for each in regressors]
    ranges = [max(size, 1 if each.transform.is_log else 1e-12) for size, each in zip(ranges, regressors, strict=True)]
    sd_ratios = np.minimum(sd_ratios, params.max_range_effect / np.array(ranges))
    scales = np.where(sd_ratios > 0, sd_ratios, 1.0)
    posterior = compute_posterior(
        slopes / scales, variances / scales**2, params.priors[role], params.inclusion_concentration
    )
    return replace(posterior, mean=posterior.mean * sd_ratios, sd=posterior.sd * sd_ratios)
