"""A driver as a regressor of one market: transformed, extended past its last known value, lagged and residualized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.default_model.driver_effects.effects import DriverTransform
from tourcast_dagster.default_model.driver_effects.linear_filter import FilteredSeries
from tourcast_dagster.default_model.driver_effects.market_state import MarketState
from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters
from tourcast_dagster.default_model.driver_effects.regression import SlopeEstimate
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.features.drivers.market_drivers import MarketDrivers
from tourcast_dagster.models.interface import Driver, Future, Role


@dataclass(frozen=True, eq=False)
class Regressor:
    role: str
    transform: DriverTransform
    # Unlagged, as in `DriverEffect`.
    ex_ante: Floats
    assumed: Floats
    # Lagged, and without the part that the earlier contributions explain, by `loadings`.
    filtered: FilteredSeries
    loadings: Mapping[str, float]
    # The number of periods past the origin with a known value. It is negative if the driver is published later.
    known_count: int
    # The market's residual in the periods that the driver covers, and its regression on `filtered`.
    target: FilteredSeries
    estimate: SlopeEstimate


def build_regressor(
    state: MarketState, drivers: MarketDrivers, name: str, role: str, params: DriverParameters
) -> Regressor:
    prior, count = params.priors[role], len(state.residual)
    driver = next(driver for driver in drivers.future.drivers if driver.name == name)
    transform = _build_transform(state, drivers.future, driver, role, params)
    ex_ante = transform.convert_paths(drivers.future)
    # A period counts as known if half of it is: the driver's own days or weeks were extrapolated over the rest.
    coverage = driver.series.frequency.compute_coverage(state.start, count, drivers.unknown_from[name], None)
    edge = max(int(np.count_nonzero(coverage <= 0.5)) - 1, 0)
    assumed = ex_ante.copy()
    if role != "flag" and (driver.role is Role.USER or prior.tracks_demand or role == "other"):
        # Another extrapolation would differ from the filter's, and the difference would count as a surprise.
        assumed[edge + 1 :] = np.nan
        assumed[edge + 1 :] = state.filter.filter_series(assumed).predict_values(edge, np.arange(1, count - edge))
    if driver.role is Role.USER or role == "search":
        transform = replace(transform, lag_weights=_select_lag_weights(state, assumed, transform, params))
        edge = min(edge + int(np.flatnonzero(transform.lag_weights)[0]), count - 1)
    filtered, loadings = _residualize(state, transform.apply_lags(assumed), edge, params)
    is_covered = ~np.isnan(filtered.values) & (np.arange(count) <= edge)
    target = state.filter.filter_series(np.where(is_covered, state.residual, np.nan))
    estimate = state.regress_errors(target, filtered, prior.horizon_months, params)
    return Regressor(role, transform, ex_ante, assumed, filtered, loadings, edge - state.origin, target, estimate)


def _build_transform(
    state: MarketState, future: Future, driver: Driver, role: str, params: DriverParameters
) -> DriverTransform:
    prior, minimum = params.priors[role], driver.series.values.min()
    weights = {driver.name: 1.0}
    if driver.role is Role.SEARCH_INDEX and (queries := [each for each in future.drivers if each.role is Role.QUERY]):
        # Screening selects queries by their fit to the same history, which inflates the index's effect.
        weights[driver.name] = params.screened_weight
        weights |= {name: (1 - params.screened_weight) * weight for name, weight in _weight_queries(queries).items()}
    # The known mean, so that the offsets do not depend on the horizon.
    means = {
        each.name: each.series.values[: max(each.series.get_index(state.start) + state.origin, 0) + 1].mean()
        for each in future.drivers
        if each.name in weights
    }
    fraction = params.offset_fraction if prior.tracks_demand or not minimum else 0.0
    terms = {name: (weight, fraction * float(means[name]) + 1e-12) for name, weight in weights.items()}
    is_log = role != "flag" and minimum >= 0 and (role != "other" or minimum > 0)
    lag_weights = np.arange(state.count_periods(prior.lag_months), 0.0, -1)
    return DriverTransform(state.start, len(state.residual), terms, bool(is_log), lag_weights / lag_weights.sum())


def _weight_queries(queries: Sequence[Driver]) -> dict[str, float]:
    """Weight by the inverse variance of log changes, but none above the median query, since a flat one says nothing."""
    levels = {each.name: each.series.values for each in queries if each.series.values.min() >= 0}
    variances = np.array([np.diff(np.log1p(values / (0.02 * values.mean()))).var() for values in levels.values()])
    precisions = 1 / np.maximum(variances, np.median(variances) + 1e-12) if levels else variances
    return dict(zip(levels, precisions / precisions.sum(), strict=True))


def _select_lag_weights(
    state: MarketState, values: Floats, transform: DriverTransform, params: DriverParameters
) -> Floats:
    """Return the role's lag weights, unless a single lead explains the one-step errors much better."""
    step, longest = np.ones(1, dtype=np.int64), state.count_periods(params.max_lead_months)
    demand_errors, disrupted = state.compute_past_errors(state.filter.filter_series(state.residual), step)
    driver_errors = state.compute_past_errors(state.filter.filter_series(values), step)[0]
    is_valid = (~np.isnan(demand_errors + driver_errors) & ~disrupted)[0]
    if is_valid.sum() <= len(params.leads):
        return transform.lag_weights
    candidates = [transform.lag_weights, *(np.eye(lead + 1)[lead] for lead in params.leads if lead <= longest)]
    x, y = np.where(is_valid, driver_errors[0], 0), demand_errors[0, is_valid]
    lagged = np.array([np.convolve(x, weights)[: len(x)][is_valid] for weights in candidates])
    # The log-likelihood of Laplace errors, which one coincidence of two outliers cannot decide.
    slopes = lagged @ y / np.maximum((lagged**2).sum(axis=1), 1e-24)
    evidence = -len(y) * np.log(np.abs(y - slopes[:, None] * lagged).mean(axis=1) + 1e-12)
    evidence[0] += params.min_lead_evidence
    return candidates[int(evidence.argmax())]


def _residualize(
    state: MarketState, values: Floats, edge: int, params: DriverParameters
) -> tuple[FilteredSeries, dict[str, float]]:
    """Remove from `values`, up to the index `edge`, what moves with the calendar and with the earlier drivers."""
    filtered, loadings = state.filter.filter_series(values), {}
    for name, contribution in state.contributions.items():
        earlier = state.filter.filter_series(np.nan_to_num(contribution))
        estimate = state.regress_errors(filtered, earlier, 3, params)
        # The weight is near 0 for an estimate that is within its noise, and near 1 for a clear one.
        loading = estimate.slope * max(
            1 - params.loading_z_score**2 * estimate.variance / max(estimate.slope**2, 1e-24), 0
        )
        if loading:
            explained = earlier.values.copy()
            explained[edge + 1 :] = earlier.predict_values(edge, np.arange(1, len(values) - edge))
            filtered, loadings[name] = state.filter.filter_series(filtered.values - loading * explained), loading
    return filtered, loadings
