"""A market or a group over all of a dataset's periods, as weighted sums that add over markets and over periods."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Frequency, Series

# A past sum is unknown if imputed gaps exceed this fraction of its value.
MAX_IMPUTED_FRACTION = 0.005


@dataclass(frozen=True, eq=False)
class Timeline:
    """The values are multiplied by `weight`, which is 1 for a summed measure."""

    actual: Floats
    imputed: Floats
    # The standard deviation of its error. Adding these treats the errors as fully correlated, which is conservative.
    imputed_sd: Floats
    forecast: Floats
    unadjusted: Floats
    # Per period: the weight of all the active markets, and of those with an actual.
    weight: Floats
    actual_weight: Floats
    # Per period: the number of markets that have started and not ended, and that are forecast.
    active_count: Floats
    forecast_count: Floats
    # Draw x period, for the last periods only: those in which any market is forecast.
    paths: Floats

    def __add__(self, other: "Timeline") -> "Timeline":
        shorter, longer = sorted((self.paths, other.paths), key=lambda paths: paths.shape[1])
        paths = longer.copy()
        paths[:, longer.shape[1] - shorter.shape[1] :] += shorter
        sums = {name: values + vars(other)[name] for name, values in vars(self).items() if name != "paths"}
        return Timeline(**sums, paths=paths)

    @property
    def future(self) -> slice:
        """The periods of `paths`."""
        return slice(len(self.actual) - self.paths.shape[1], None)


def build_timeline(
    panel: Panel, market: str, forecast: Floats, unadjusted: Floats, paths: Floats, first: date, count: int
) -> Timeline:
    """`forecast` covers the last of the `count` periods from `first`. It is empty for a market that has ended."""
    series, indices = panel.actuals[market], np.arange(count)
    actual, positions = series.get_window(first, count), indices + series.get_index(first)
    is_forecast = indices >= count - len(forecast)
    is_active = is_forecast | ((positions >= 0) & (positions < len(series)))
    weight = panel.get_weights(market, first, count) * is_active
    gaps = np.flatnonzero(np.isnan(actual) & is_active & ~is_forecast)
    imputed, imputed_sd, padding = np.zeros(count), np.zeros(count), np.zeros(count - len(forecast))
    if len(gaps):
        year_length = 364 if series.frequency is Frequency.DAY else series.frequency.season
        year_before = np.where(gaps >= year_length, actual[np.maximum(gaps - year_length, 0)], np.nan)
        imputed[gaps] = np.nan_to_num(year_before, nan=float(np.nanmean(actual)))
        # The error of last year's value is a year-on-year change; that of the mean is the series' own spread.
        changes = actual[year_length:] - actual[:-year_length]
        recent = changes[~np.isnan(changes)][-year_length:]
        change_sd = np.sqrt(np.mean(recent**2)) if len(recent) else np.nanstd(actual)
        imputed_sd[gaps] = np.where(np.isnan(year_before), np.nanstd(actual), change_sd)
    return Timeline(
        actual=np.nan_to_num(actual) * weight,
        imputed=imputed * weight,
        imputed_sd=imputed_sd * weight,
        forecast=np.concatenate([padding, forecast]) * weight,
        unadjusted=np.concatenate([padding, unadjusted]) * weight,
        weight=weight,
        actual_weight=weight * ~np.isnan(actual),
        active_count=is_active.astype(float),
        forecast_count=is_forecast.astype(float),
        paths=paths * weight[is_forecast],
    )


def apply_known_total(timeline: Timeline, total: Series, first: date) -> Timeline:
    """Make `total` the actual of a summed group wherever it is known, in place of forecasts and imputed values."""
    values = total.get_window(first, len(timeline.actual))
    is_unknown = np.isnan(values)
    return replace(
        timeline,
        actual=np.where(is_unknown, timeline.actual, values),
        imputed=timeline.imputed * is_unknown,
        imputed_sd=timeline.imputed_sd * is_unknown,
        forecast=timeline.forecast * is_unknown,
        unadjusted=timeline.unadjusted * is_unknown,
        active_count=np.maximum(timeline.active_count, ~is_unknown),
        forecast_count=timeline.forecast_count * is_unknown,
        paths=timeline.paths * is_unknown[timeline.future],
    )
