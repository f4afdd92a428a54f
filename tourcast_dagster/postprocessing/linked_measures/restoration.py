"""Convert the fits of ratios and real values back to a dataset's own unit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.execution import Fit
from tourcast_dagster.postprocessing.forecast_paths import ComposedResult, ForecastPaths
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths, multiply_paths
from tourcast_dagster.postprocessing.linked_measures.transforms import Transform
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths


@dataclass(frozen=True, eq=False, kw_only=True)
class RestoredResult(ComposedResult):
    """A transformed dataset's result in its own unit."""

    name: str
    transform: Transform
    fitted: OriginResult
    # The result of the dataset that `ratio_to` names, on the same date.
    base: OriginResult | None

    def build_paths(self, model: str) -> ForecastPaths:
        base = reconcile_paths(self.base, _select_base_model(self.base, model)) if self.base else None
        return self._multiply_paths(reconcile_paths(self.fitted, model), base)

    def follow_base(self, model: str, base: DatasetPaths) -> DatasetPaths:
        """Return the paths under the base's adjustments, and under each of its scenarios."""
        fitted = reconcile_paths(self.fitted, model)
        return DatasetPaths(
            self._multiply_paths(fitted, base.paths),
            self._multiply_paths(fitted, replace(base.paths, points=base.unadjusted)).points,
            {name: self._multiply_paths(fitted, paths) for name, paths in base.scenarios.items()},
        )

    def _multiply_paths(self, fitted: ForecastPaths, base: ForecastPaths | None) -> ForecastPaths:
        # `self.panel` may have gained weights.
        return multiply_paths(self.name, fitted, replace(self.transform, observed=self.panel), base)


def restore_result(name: str, fitted: OriginResult, transform: Transform, base: OriginResult | None) -> RestoredResult:
    """Multiply each model's fits by the deflator and by the base's forecast."""

    @cache
    def compute_multipliers(model: str | None) -> dict[str, Floats]:
        fits = base.fits[model] if base and model else {}
        return transform.compute_multipliers(
            {key: fit.forecast for key, fit in fits.items() if fit.forecast is not None}
        )

    fits = {
        model: _restore_fits(by_market, compute_multipliers(base and _select_base_model(base, model)))
        for model, by_market in fitted.fits.items()
    }
    multipliers = compute_multipliers(base and DEFAULT_MODEL)
    baseline, uncorrected = (
        {market: _restore_forecast(item, market, multipliers[market], transform) for market, item in forecasts.items()}
        for forecasts in (fitted.baseline, fitted.uncorrected)
    )
    if base:
        baseline = _add_base_disruptions(baseline, transform, base)
    restored = replace(fitted, baseline=baseline, uncorrected=uncorrected, fits=fits)
    restored = replace(restored, panel=transform.observed, horizons=transform.horizons)
    return RestoredResult(**vars(restored), name=name, transform=transform, fitted=fitted, base=base)


def _select_base_model(base: OriginResult, model: str) -> str:
    """Return `model` if it forecast all of the base's markets, so that `snaive` remains the dataset's own benchmark."""
    is_complete = model in base.fits and all(fit.forecast is not None for fit in base.fits[model].values())
    return model if is_complete else DEFAULT_MODEL


def _restore_fits(fits: Mapping[str, Fit], multipliers: Mapping[str, Floats]) -> dict[str, Fit]:
    restored = dict(fits)
    for market, multiplier in multipliers.items():
        if (forecast := fits[market].forecast) is not None:
            future = slice(-len(multiplier), None)
            alternatives = {name: values[future] * multiplier for name, values in fits[market].alternatives.items()}
            restored[market] = replace(fits[market], forecast=forecast[future] * multiplier, alternatives=alternatives)
    return restored


def _restore_forecast(item: MarketForecast, market: str, multiplier: Floats, transform: Transform) -> MarketForecast:
    """A ratio may start later and end earlier than its market, so its forecast may begin with past periods."""
    series, fitted_series = transform.observed.demand[market], transform.fitted.demand[market]
    errors, future = item.distribution, slice(-len(multiplier), None)
    distribution = replace(
        errors,
        **{name: vars(errors)[name][future] * multiplier for name in ("center", "offset")},
        upper_bound=np.full(1, transform.observed.measure.get_upper_bound(market)),
        **{name: vars(errors)[name][future] for name in ("sd_lower", "sd_upper", "recovery_headroom", "persistence")},
    )
    cleaned = series.values
    if len(item.cleaned_demand):
        factors = item.cleaned_demand / np.where(fitted_series.values > 0, fitted_series.values, np.nan)
        factors = replace(fitted_series, values=factors).get_window(series.start, len(series))
        cleaned = series.interpolate_window(series.start, len(series)) * np.nan_to_num(factors, nan=1)
    disrupted = [index + series.get_index(fitted_series.start) for index in item.disrupted]
    median = item.median[future] * multiplier
    return replace(item, median=median, distribution=distribution, disrupted=disrupted, cleaned_demand=cleaned)


def _add_base_disruptions(
    baseline: Mapping[str, MarketForecast], transform: Transform, base: OriginResult
) -> dict[str, MarketForecast]:
    """A market is also disrupted where the largest market of its denominator is."""
    sizes, updated = {name: np.nansum(series.values) for name, series in base.panel.demand.items()}, {}
    find_largest = cache(lambda members: max(members, key=lambda name: sizes.get(name, -1)))
    for market, item in baseline.items():
        series, largest = transform.observed.demand[market], find_largest(transform.base_members[market])
        offset = series.get_index(base.panel.demand[largest].start)
        indices = {index + offset for index in base.baseline[largest].disrupted if 0 <= index + offset < len(series)}
        updated[market] = replace(item, disrupted=sorted(indices.union(item.disrupted)))
    return updated
