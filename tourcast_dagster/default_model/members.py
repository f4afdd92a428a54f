"""The members of the default model, and their fixed blend. Each is also a model in the registry."""

from collections.abc import Mapping, Sequence

import numpy as np

from tourcast_dagster.default_model.parameters import DEFAULT_PARAMETERS, MemberParameters, Parameters
from tourcast_dagster.default_model.pooled_growth import fit_pooled_growth
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.execution import Fit, ModelInputs, fit_markets
from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, ModelOptions, Summary, each_market
from tourcast_dagster.models.prepared_market import PreparedMarket
from tourcast_dagster.models.structural.estimation import StructuralFit, fit_structural
from tourcast_dagster.models.structural.parameters import FIT_WINDOWS


def fit_members(
    prepared: Mapping[str, PreparedMarket],
    shard: Sequence[str],
    members: Mapping[str, ModelOptions] | None,
    params: Parameters,
) -> dict[str, dict[str, Fit]]:
    """Return the fits of the markets in `shard`, by member and then by market."""
    models = _build_models(params)
    if members is None:
        frequency = next(iter(prepared.values())).raw.demand.frequency
        members = {name: ModelOptions() for name in params.members.weights if frequency in models[name].frequencies}
    if "structural" in members and members["structural"].disruptions:
        # Cleaning has already fitted it.
        models["structural"] = Model(each_market(lambda market, _: prepared[market.name].structural))
    member_fits = {}
    for name, options in members.items():
        markets = list(prepared) if models[name].pooled else shard
        fits = fit_markets(models[name], options, markets, ModelInputs(prepared))
        member_fits[name] = {market: fits[market] for market in shard}
    return member_fits


def blend_members(
    market: PreparedMarket, member_fits: Mapping[str, Mapping[str, Fit]], params: MemberParameters
) -> tuple[Floats, dict[str, float]]:
    """Return the weighted mean of the successful members' forecasts, and their normalized weights."""
    forecasts = {name: member_fits[name][market.raw.name].forecast for name in params.weights if name in member_fits}
    fitted = {name: forecast for name, forecast in forecasts.items() if forecast is not None}
    if not fitted:
        return market.distribution.center, {}
    # The other members do not shrink the season, so their weight falls with the market's noise.
    reliability = 1 / (1 + market.dispersion / params.half_weight_dispersion)
    weights = {name: params.weights[name] * (1 if name == "structural" else reliability) for name in fitted}
    normalized = {name: weights[name] / sum(weights[other] for other in fitted) for name in fitted}
    blend = np.average(np.array(list(fitted.values())), axis=0, weights=list(normalized.values()))
    # Rounding can put the mean of forecasts at the upper bound above it.
    return np.minimum(blend, np.max(list(fitted.values()), axis=0)), normalized


def summarize_structural(fit: StructuralFit) -> Summary:
    included = (
        name.replace("_", " ") for name, probability in fit.inclusion_probabilities.items() if probability > 0.5
    )
    return Summary(" + ".join(["log demand = level + growth + season", *included]), diagnostics=fit.component_sds)


def _compute_logs(market: Market, params: MemberParameters, min_seasons: int = 0) -> tuple[Floats, float]:
    """Return log(1 + demand / offset), which admits zeros and is independent of the unit, and the offset."""
    values, season = market.demand.values, market.demand.frequency.season
    if (count := np.count_nonzero(values > 0)) < min_seasons * season:
        raise FitError(f"it requires {min_seasons * season} periods with positive demand; got {count}")
    recent_mean = float(np.nanmean(values[-params.min_seasons * season :]))
    offset = params.offset_fraction * recent_mean or float(np.nanmean(values)) or 1.0
    return np.log1p(values / offset), offset


def _fit_raw_structural(market: Market, params: Parameters) -> Fitted:
    """Fit the structural model to uncleaned demand, for `disruptions = false`."""
    if market.demand.frequency not in FIT_WINDOWS:
        raise FitError("it requires `disruptions = true` for daily and weekly demand")
    logs, offset = _compute_logs(market, params.members)
    fit = fit_structural(logs, market.demand.frequency, market.horizon, params.structural)
    return Fitted(
        lambda _: offset * np.expm1(fit.forecast + (fit.calendar + fit.excess_growth)[-market.horizon :]),
        summarize_structural(fit),
    )


def _fit_airline(market: Market, params: MemberParameters) -> Fitted:
    from tourcast_dagster.models.arima.estimation import build_airline_order, fit_arima

    season = market.demand.frequency.season
    logs, offset = _compute_logs(market, params, params.min_seasons)
    fit = fit_arima(logs[-params.max_seasons * season :], build_airline_order(season))
    forecast = offset * np.expm1(fit.forecast(market.horizon))
    return Fitted(lambda _: forecast, Summary(f"{fit.order.name} in logs", fit.likelihood.aic, fit.likelihood.bic))


def _fit_smoothing(market: Market, params: MemberParameters) -> Fitted:
    from tourcast_dagster.models.ets.model import fit_ets

    season = market.demand.frequency.season
    logs, offset = _compute_logs(market, params, params.min_seasons)
    fit = fit_ets(np.exp(logs[-params.max_seasons * season :]), "MAdM", season)
    forecast = offset * (fit.forecast(market.horizon) - 1)
    return Fitted(lambda _: forecast, Summary(fit.name, fit.likelihood.aic, fit.likelihood.bic))


def _build_models(params: Parameters) -> dict[str, Model]:
    members, frequencies = params.members, tuple(FIT_WINDOWS)
    return {
        "structural": Model(each_market(lambda market, _: _fit_raw_structural(market, params))),
        "airline": Model(each_market(lambda market, _: _fit_airline(market, members)), frequencies=frequencies),
        "smoothing": Model(each_market(lambda market, _: _fit_smoothing(market, members)), frequencies=frequencies),
        "pooled": Model(lambda task: fit_pooled_growth(task.markets, members), pooled=True, frequencies=frequencies),
    }


STRUCTURAL, AIRLINE, SMOOTHING, POOLED = _build_models(DEFAULT_PARAMETERS).values()
