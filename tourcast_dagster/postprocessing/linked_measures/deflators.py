"""The price index of each market of a dataset with a `deflator`."""

from dataclasses import replace
from datetime import date

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Series


def build_price_indices(panel: Panel, dataset: Dataset, last: date, setting: str) -> dict[str, Series]:
    """Return each market's index from the panel's first period to `last`. It is 1 in the period `panel.latest`."""
    frequency, first = panel.frequency, min(series.start for series in panel.actuals.values())
    count, latest_index = frequency.count_steps(first, last) + 1, frequency.count_steps(first, panel.latest)
    if isinstance(dataset.deflator, str):
        drivers = _find_price_drivers(panel, dataset, dataset.deflator, last, setting)
        levels = {market: _backcast_index(series, first, count) for market, series in drivers.items()}
    else:
        years = np.arange(count) / frequency.periods_per_year
        levels = dict.fromkeys(panel.demand, (1 + (dataset.deflator or 0) / 100) ** years)
    return {market: Series(frequency, first, values / values[latest_index]) for market, values in levels.items()}


def deflate_series(series: Series, price_index: Series) -> Series:
    return replace(series, values=series.values / price_index.interpolate_window(series.start, len(series)))


def _find_price_drivers(panel: Panel, dataset: Dataset, name: str, last: date, setting: str) -> dict[str, Series]:
    """Return the driver's known and extrapolated values at each market's destination, where the money is spent."""
    from tourcast_dagster.features.drivers.inputs import DriverInputs, normalize_driver_name, resolve_location

    inputs, variable, drivers = DriverInputs(panel, dataset, last), normalize_driver_name(name), {}
    spellings = {normalize_driver_name(key.variable): key.variable for key in panel.drivers}
    for market in panel.demand:
        own = (market, dataset.get_market_settings(market).country) if dataset.markets_are == "destinations" else ()
        location = (*(label for each in (*own, dataset.country) if each for label in resolve_location(each)), "")
        path = inputs.get_path("input", variable, location, panel.frequency) or inputs.get_path(
            "user", spellings.get(variable, name), location, panel.frequency
        )
        if path is None and variable not in spellings:
            hint = suggest_choice(name, sorted(spellings.values()))
            raise TourcastError(
                f"{setting}: there is no driver '{name}'. {hint or 'Add it, or give a yearly percent, such as 2.5.'}"
            )
        if path is None:
            raise TourcastError(
                f"{setting}: '{name}' has no recent year of values for the destination of '{market}'. Set `country`, "
                "add the driver without a market, or give a yearly percent, such as 2.5."
            )
        if path.series.values.min() <= 0:
            raise TourcastError(f"{setting}: '{name}' has values of 0 or less. Give a price index, not a growth rate.")
        drivers[market] = path.series
    return drivers


def _backcast_index(index: Series, first: date, count: int) -> Floats:
    """Return `count` values from `first`. Before its start, the index grows at its mean rate."""
    growth = np.log(index.values[-1] / index.values[0]) / max(len(index) - 1, 1)
    steps_before = np.minimum(np.arange(count) + index.get_index(first), 0)
    return index.interpolate_window(first, count) * np.exp(growth * steps_before)
