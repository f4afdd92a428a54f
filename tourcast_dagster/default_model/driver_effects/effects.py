"""Estimated driver effects, and their application to the baseline forecast."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import Future


@dataclass(frozen=True, eq=False)
class DriverTransform:
    """Converts driver paths to one regressor, over `count` periods from `start`."""

    start: date
    count: int
    # By the name of each series in the regressor: its weight, and the offset that is added before taking its log.
    terms: Mapping[str, tuple[float, float]]
    is_log: bool
    lag_weights: Floats

    def convert_paths(self, future: Future) -> Floats:
        """Return the unlagged regressor, which is NaN before the first term begins."""
        paths, total = {driver.name: driver.series for driver in future.drivers}, np.zeros(self.count)
        for name, (weight, offset) in self.terms.items():
            values = paths[name].interpolate_window(self.start, self.count)
            total += weight * (np.log(np.maximum(values, 0) + offset) if self.is_log else values)
        total[: max(-paths[next(iter(self.terms))].get_index(self.start), 0)] = np.nan
        return total

    def apply_lags(self, values: Floats) -> Floats:
        padded = np.pad(values, (len(self.lag_weights) - 1, 0), mode="edge")
        return np.convolve(padded, self.lag_weights, "valid")


@dataclass(frozen=True, eq=False)
class DriverEffect:
    """One driver's effect in one market."""

    driver: str
    role: str
    # The posterior mean and standard deviation of the long-run change in log demand: per unit of the driver's log if
    # `is_elasticity`, and otherwise per unit of the driver, such as a flag's change from 0 to 1.
    effect: float
    sd: float
    # From 0 to 1: the posterior variance over the prior variance, and the probability of any effect.
    prior_share: float
    inclusion: float
    # Over the periods of demand and then the horizon: the driver's factor on demand, against its mean in the history.
    factor: Floats
    # Over the horizon: the part of the regressor that the baseline does not expect, rescaled if it is a count.
    surprise: Floats
    # Over the horizon: the fraction of the baseline's error variance that the driver's known values explain.
    explained_variance: Floats
    transform: DriverTransform
    # Unlagged regressors: of the ex-ante path, and of the path that `surprise` assumes after the last known value.
    ex_ante: Floats
    assumed: Floats
    # By earlier driver: this regressor's response to that driver's effect, which is credited to that driver.
    loadings: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_elasticity(self) -> bool:
        return self.transform.is_log

    @property
    def correction(self) -> Floats:
        """Over the horizon: the factor by which the driver changes the baseline forecast."""
        return np.exp(self.effect * self.surprise)


@dataclass(frozen=True, eq=False)
class DriverEffects:
    # A market without drivers has no entry.
    markets: Mapping[str, tuple[DriverEffect, ...]] = field(default_factory=dict)


def apply_driver_effects(
    baseline: Mapping[str, MarketForecast],
    effects: DriverEffects,
    driver_paths: Mapping[str, Future] | None = None,
    excluded: Collection[str] = (),
) -> dict[str, MarketForecast]:
    """Return `baseline`, the forecast from demand alone, corrected by all drivers except those named in `excluded`.

    `driver_paths` holds a scenario's or the ex-post paths, by market. Any other market keeps its ex-ante paths.
    """
    corrected = dict(baseline)
    for market in baseline.keys() & effects.markets.keys():
        included = [effect for effect in effects.markets[market] if effect.driver not in excluded]
        changes = compute_path_changes(included, (driver_paths or {}).get(market, Future()))
        corrected[market] = _correct_forecast(baseline[market], included, changes)
    return corrected


def compute_path_changes(effects: Collection[DriverEffect], future: Future) -> dict[str, Floats]:
    """Return each changed regressor's change over the horizon. Log demand changes by `effect` times it."""
    paths, changes = {driver.name for driver in future.drivers}, {}
    responses: dict[str, Floats] = {}
    for effect in effects:
        if not paths.issuperset(effect.transform.terms):
            continue
        reference = effect.assumed if future.ex_post else effect.ex_ante
        difference = np.nan_to_num(effect.transform.convert_paths(future) - reference)
        change = effect.transform.apply_lags(difference)[-len(effect.surprise) :]
        # An unchanged driver follows the earlier ones: a fall in GDP is not offset by seats that stay as planned.
        if change.any():
            change -= sum(loading * responses.get(name, 0.0) for name, loading in effect.loadings.items())
            changes[effect.driver], responses[effect.driver] = change, effect.effect * change
    return changes


def _correct_forecast(
    forecast: MarketForecast, effects: Collection[DriverEffect], changes: Mapping[str, Floats]
) -> MarketForecast:
    log_factor, effect_variance = np.zeros((2, len(forecast.median)))
    remaining, errors = np.ones(len(forecast.median)), forecast.distribution
    for effect in effects:
        surprise = effect.surprise + changes.get(effect.driver, 0.0)
        log_factor += effect.effect * surprise
        effect_variance += (effect.sd * surprise) ** 2
        remaining *= 1 - effect.explained_variance
    factor = np.exp(log_factor)
    errors = replace(
        errors,
        center=np.minimum(errors.center * factor, errors.upper_bound),
        offset=errors.offset * factor,
        sd_lower=np.sqrt(errors.sd_lower**2 * remaining + effect_variance),
        sd_upper=np.sqrt(errors.sd_upper**2 * remaining + effect_variance),
        recovery_headroom=errors.recovery_headroom * np.sqrt(remaining),
    )
    return replace(forecast, median=np.minimum(forecast.median * factor, errors.upper_bound), distribution=errors)
