"""One market's past forecast errors, from which its drivers' contributions are removed one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from tourcast_dagster.default_model.driver_effects.linear_filter import (
    FilteredSeries,
    Indices,
    LinearFilter,
    fit_linear_filter,
)
from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters
from tourcast_dagster.default_model.driver_effects.regression import SlopeEstimate, estimate_slope
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.series import Bools, Floats, Series

# The key of the baseline's calendar effects in `contributions`. No driver has this name.
CALENDAR = ""


@dataclass(frozen=True, eq=False)
class MarketState:
    """Arrays cover the history from `start`, and then the horizon."""

    start: date
    filter: LinearFilter
    # Log demand less all `contributions`, which are by driver name.
    residual: Floats
    contributions: Mapping[str, Floats]
    # Over the horizon: the log baseline less the filter's forecast, such as an expected recovery.
    departure: Floats
    # Over the history: the log ratio of demand to the cleaned demand that the baseline was fitted to.
    removed: Floats

    @property
    def origin(self) -> int:
        return len(self.filter.disrupted) - 1

    @property
    def steps(self) -> Indices:
        return np.arange(1, len(self.departure) + 1)

    def count_periods(self, months: float) -> int:
        return max(round(months * self.filter.frequency.periods_per_year / 12), 1)

    def compute_past_errors(self, series: FilteredSeries, steps: Indices) -> tuple[Floats, Bools]:
        """Return the errors as step x target period, and whether each one's origin or target was disrupted."""
        steps, disrupted = steps[:, None], self.filter.disrupted
        origins = np.arange(len(disrupted)) - steps
        clipped = np.maximum(origins, 0)
        errors = series.compute_errors(clipped, np.where(origins < 0, 0, steps))
        return np.where(origins < 0, np.nan, errors), disrupted | disrupted[clipped]

    def regress_errors(
        self, target: FilteredSeries, regressor: FilteredSeries, months: float, params: DriverParameters
    ) -> SlopeEstimate:
        """Regress the errors of `target` on those of `regressor`, at up to four horizons within `months`."""
        longest, per_year = self.count_periods(months), self.filter.frequency.periods_per_year
        steps = np.unique(np.linspace(1, min(longest, max(self.origin // 3, 1)), 4).round().astype(int))
        target_errors, disrupted = self.compute_past_errors(target, steps)
        weights = 0.5 ** (np.arange(self.origin, -1, -1) / per_year / params.half_life_years)
        overlap = int(steps[-1]) + self.count_periods(1)
        return estimate_slope(
            target_errors, self.compute_past_errors(regressor, steps)[0], disrupted, weights, overlap, params
        )

    def remove_contribution(self, name: str, contribution: Floats, departure: Floats) -> "MarketState":
        return replace(
            self,
            residual=self.residual - contribution,
            contributions={**self.contributions, name: contribution},
            departure=self.departure - departure,
        )


def build_market_state(demand: Series, forecast: MarketForecast, params: DriverParameters) -> MarketState:
    frequency, horizon = demand.frequency, len(forecast.median)
    first = max(len(demand) - round(params.history_years * frequency.periods_per_year), 0)
    disrupted = np.isin(np.arange(first, len(demand)), forecast.disrupted)
    offset = params.offset_fraction * float(np.nanmean(demand.values)) or 1.0
    # Outside a disruption, a zero is a closure, which no driver explains.
    values = np.where((demand.values[first:] > 0) | disrupted, demand.values[first:], np.nan)
    calendar = np.log(forecast.calendar[first:]) if len(forecast.calendar) else np.zeros(len(values) + horizon)
    residual = np.append(np.log(values + offset), np.full(horizon, np.nan)) - calendar
    linear_filter = fit_linear_filter(residual, frequency, disrupted, params.filter)
    expected = linear_filter.filter_series(residual).predict_values(len(values) - 1, np.arange(1, horizon + 1))
    departure = np.nan_to_num(np.log(forecast.median + offset) - calendar[-horizon:] - expected) * (forecast.median > 0)
    contributions = {CALENDAR: calendar} if np.ptp(calendar) else {}
    cleaned = forecast.cleaned_demand[first:] if len(forecast.cleaned_demand) else values
    removed = np.nan_to_num(residual[:-horizon] - np.log(cleaned + offset))
    start = frequency.shift_period(demand.start, first)
    return MarketState(start, linear_filter, residual, contributions, departure, removed)
