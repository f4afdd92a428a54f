"""What a driver says about the horizon that the baseline does not already expect."""

import numpy as np

from tourcast_dagster.default_model.driver_effects.linear_filter import FilteredSeries
from tourcast_dagster.default_model.driver_effects.market_state import MarketState
from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters
from tourcast_dagster.default_model.driver_effects.regressors import Regressor
from tourcast_dagster.domain.series import Floats


def compute_surprise(state: MarketState, regressor: Regressor, effect: float, params: DriverParameters) -> Floats:
    """Return the regressor's forecast error over the horizon, less the part that is in the baseline."""
    errors = np.nan_to_num(_remove_outliers(state, regressor, effect).compute_errors(state.origin, state.steps))
    surprise = errors - compute_expected_departure(state, regressor, effect, params)
    return _rescale_count_surprise(state, regressor, effect, surprise, params)


def _remove_outliers(state: MarketState, regressor: Regressor, effect: float) -> FilteredSeries:
    """Remove a flag's past periods whose effect the baseline discarded as outliers, and so does not expect again."""
    flags = np.nan_to_num(regressor.assumed[: state.origin + 1])
    unflagged = np.flatnonzero(flags == flags.min())
    if regressor.role != "flag" or not effect:
        return regressor.filtered
    # In unflagged periods `removed` holds the later level shifts, of which there are none at the origin.
    outliers = state.removed - np.interp(np.arange(len(flags)), unflagged, state.removed[unflagged], right=0)
    discarded = np.clip(outliers / effect, 0, flags - flags.min())
    return state.filter.filter_series(regressor.filtered.values - np.pad(discarded, (0, len(state.steps))))


def _rescale_count_surprise(
    state: MarketState, regressor: Regressor, effect: float, surprise: Floats, params: DriverParameters
) -> Floats:
    """Return the surprise that, times `effect`, gives a count's correction. Any other driver's is unchanged.

    The effect is the weight of one forecast, the count times its usual ratio to demand, against the baseline. Its odds
    are the ratio of their error variances, and the baseline's variance is the one that grows in a disruption.
    """
    if not params.priors[regressor.role].is_count or not 0 < effect < 1:
        return surprise
    disruption = np.full(len(surprise), float(state.filter.disrupted[-1]))
    if regressor.role == "proxy":
        # A large surprise in the travellers' own count is a disruption that demand does not show yet.
        errors, disrupted = state.compute_past_errors(regressor.filtered, np.array([state.count_periods(3)]))
        scale = params.large_surprise * compute_known_mean(np.abs(errors[~disrupted])) + 1e-9
        disruption = np.maximum(disruption, surprise**2 / (surprise**2 + scale**2))
    odds_factor = 1 + (params.disruption_odds_factor - 1) * disruption
    weight = effect * odds_factor / (1 + (odds_factor - 1) * effect)
    # The loss of a route removes at most the fraction of demand that depends on it.
    is_loss = (surprise < 0) & (regressor.role == "capacity")
    rescaled: Floats = np.where(is_loss, np.log1p(weight * np.expm1(surprise)), weight * surprise) / effect
    return rescaled


def compute_expected_departure(
    state: MarketState, regressor: Regressor, effect: float, params: DriverParameters
) -> Floats:
    """Return the change in the regressor that the baseline already expects, such as seats that return in a recovery."""
    if not params.priors[regressor.role].tracks_demand or regressor.known_count < 1:
        return np.zeros(len(state.departure))
    departure = state.departure.copy()
    if regressor.known_count < len(departure):
        departure[regressor.known_count :] = state.filter.gain * departure[regressor.known_count - 1]
    return departure / max(effect, 1)


def compute_explained_variance(
    state: MarketState, regressor: Regressor, effect: float, params: DriverParameters
) -> Floats:
    """Return the fraction by step. Past the last known value it falls as the baseline's variance grows."""
    known_count = max(regressor.known_count, 0)
    step = np.array([np.clip((known_count + 1) // 2, 1, state.count_periods(3))])
    demand_errors, disrupted = state.compute_past_errors(regressor.target, step)
    residuals = demand_errors - effect * state.compute_past_errors(regressor.filtered, step)[0]
    is_valid = ~np.isnan(residuals) & ~disrupted
    ratio = float(np.abs(residuals[is_valid]).sum() / (np.abs(demand_errors[is_valid]).sum() + 1e-12))
    fraction = np.clip(1 - ratio**2, 0, params.max_variance_reduction) * is_valid.sum() / (is_valid.sum() + 4)
    return fraction * np.where(state.steps <= known_count, 1, state.filter.gain * known_count / state.steps)


def compute_known_mean(values: Floats) -> float:
    return float(np.nansum(values) / max(int(np.count_nonzero(~np.isnan(values))), 1))
