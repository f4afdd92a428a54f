"""A market as models receive it: raw, and with disruptions, breaks and calendar effects removed."""

from dataclasses import dataclass, field

import numpy as np

from tourcast_dagster.domain.forecasts import ErrorDistribution
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import Fitted, Market


@dataclass(frozen=True, eq=False)
class CleanedMarket(Market):
    # Demand with only calendar effects removed, for models whose drivers explain outliers and breaks.
    observed: Floats | None = None
    # Over the horizon: the expected recovery factor, which drivers may also predict.
    recovery: Floats | None = None


@dataclass(frozen=True, eq=False)
class PreparedMarket:
    raw: Market
    cleaned: CleanedMarket
    # The structural fit that produced `cleaned`. It predicts cleaned demand.
    structural: Fitted
    # Over the horizon: the product of the calendar, recovery and event factors.
    factor: Floats
    distribution: ErrorDistribution
    latest_break: str | None = None
    # If the market has an `end`: the first horizon index with zero demand.
    end_index: int | None = None
    # The variance of the noise over the squared mean.
    dispersion: float = 0.0
    # Over the history and the horizon: the calendar factor alone.
    calendar: Floats = field(default_factory=lambda: np.empty(0))

    def restore_effects(self, cleaned_forecast: Floats) -> Floats:
        """Apply the calendar, recovery and event factors and the upper bound to a forecast of cleaned demand."""
        return np.minimum(cleaned_forecast * self.factor, self.distribution.upper_bound)
