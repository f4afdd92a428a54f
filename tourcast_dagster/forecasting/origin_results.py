"""The results of one as-of date."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tourcast_dagster.default_model.driver_effects.effects import DriverEffects
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.driver_features import DriverFeatures
from tourcast_dagster.models.execution import Fit


@dataclass(frozen=True, eq=False)
class OriginResult:
    panel: Panel
    horizons: Mapping[str, int]
    # The default forecast, corrected by `driver_effects`.
    baseline: Mapping[str, MarketForecast]
    # By model, then by market: the requested models, and the default's members if it was requested.
    fits: Mapping[str, Mapping[str, Fit]]
    # Empty except on the live forecast.
    drivers: DriverFeatures = field(default_factory=DriverFeatures)
    driver_effects: DriverEffects = field(default_factory=DriverEffects)
    # The default forecast from demand alone, which `apply_driver_effects` takes. Empty if it was not requested.
    uncorrected: Mapping[str, MarketForecast] = field(default_factory=dict)
    # The baseline of `build_group_panel`'s sums. None if there are none, or if the default was not requested.
    groups: "OriginResult | None" = None
