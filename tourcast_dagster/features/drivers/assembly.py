"""The selection and construction of each market's drivers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.countries import WORLD
from tourcast_dagster.domain.panel import DriverValues, Panel
from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.features.drivers.driver_path import DriverPath, multiply_paths
from tourcast_dagster.features.drivers.inputs import (
    MIN_PERIODS,
    PRECOMPUTED_ROLES,
    DriverInputs,
    Location,
    resolve_location,
)
from tourcast_dagster.features.drivers.prices import PriceLevels
from tourcast_dagster.features.drivers.search import build_search_index, build_weekly_indices, compute_query_weights
from tourcast_dagster.models.interface import Driver, Role

# History kept before demand begins, for lags.
_LAG_HISTORY = timedelta(days=2 * 366)
_ROLE_ORDER = {role: order for order, role in enumerate(Role)}


class Elasticity(NamedTuple):
    """A driver's `exponent` with respect to an input, and the first day on which that input is unknown."""

    exponent: float
    unknown_from: date


@dataclass(frozen=True, eq=False)
class Feature:
    """A driver as prepared for one market, with its `elasticities` by input name."""

    name: str
    role: Role
    path: DriverPath
    elasticities: Mapping[str, Elasticity] = field(default_factory=dict)

    def to_driver(self, series: Series) -> Driver:
        return Driver(self.name, self.role, series)


def assemble_drivers(
    panel: Panel,
    dataset: Dataset,
    horizons: Mapping[str, int],
    later: Panel | None = None,
    overrides: DriverValues | None = None,
) -> dict[str, list[Feature]]:
    """Return the drivers of the markets in `horizons`. Selection and weights use only `panel`, never `later`."""
    return {
        market: builder.build_drivers()
        for market, builder in create_market_builders(panel, dataset, horizons, later, overrides).items()
    }


def create_market_builders(
    panel: Panel,
    dataset: Dataset,
    horizons: Mapping[str, int],
    later: Panel | None = None,
    overrides: DriverValues | None = None,
) -> dict[str, "MarketBuilder"]:
    ends = {
        market: panel.frequency.shift_period(demand.last, horizons[market] + 1) - timedelta(days=1)
        for market, demand in panel.demand.items()
        if market in horizons
    }
    if not ends:
        return {}
    inputs = DriverInputs(panel, dataset, max(ends.values()), later, overrides)
    prices = PriceLevels(inputs, panel.frequency)
    return {
        market: MarketBuilder(inputs, prices, dataset, market, panel.demand[market], end)
        for market, end in ends.items()
    }


class MarketBuilder:
    def __init__(
        self, inputs: DriverInputs, prices: PriceLevels, dataset: Dataset, market: str, demand: Series, end: date
    ) -> None:
        self._inputs, self._prices, self._dataset, self._demand, self._end = inputs, prices, dataset, demand, end
        country = dataset.get_market_settings(market).country
        self._market: Location = (*resolve_location(market)[:1], *resolve_location(country or market), "")
        counterpart = resolve_location(dataset.country) if dataset.country else ()
        self._is_origin = dataset.markets_are == "origins"
        self._origin, self._destination = (
            (self._market, counterpart) if self._is_origin else (counterpart, self._market)
        )

    def build_drivers(self) -> list[Feature]:
        direct = [
            Feature(role, role, path)
            for role in (*PRECOMPUTED_ROLES, Role.EMV, Role.SENTIMENT)
            if (path := self._get_input(role, self._market))
        ]
        direct_roles = {driver.role for driver in direct}
        derived = [
            driver
            for driver in (*self._build_income_drivers(), *self._build_price_ratios(), *self._build_search_drivers())
            if driver.role not in direct_roles
        ]
        features = self._select_usable([*direct, *derived])
        # A user's input that no driver uses, such as an exchange rate without prices, becomes a driver itself.
        unused = self._get_unused_paths(features)
        features += self._select_usable([Feature(name, Role.USER, path) for name, path in unused.items() if path])
        return _deduplicate_names(sorted(features, key=lambda driver: _ROLE_ORDER[driver.role]))

    def find_unused_inputs(self, drivers: list[Feature]) -> dict[str, str]:
        """Return the reason, by name, for each of the user's series that none of this market's drivers uses."""
        frequency, reasons = self._demand.frequency, {}
        for name, path in self._get_unused_paths(drivers).items():
            if path is None:
                reasons[name] = "it is too short, or ended over a year before demand"
            elif len(self._get_overlap(path)) < MIN_PERIODS[frequency]:
                reasons[name] = f"it overlaps demand by fewer than {MIN_PERIODS[frequency]} {frequency}s"
            else:
                reasons[name] = "it is constant where it overlaps demand"
        return reasons

    def _get_unused_paths(self, drivers: list[Feature]) -> dict[str, DriverPath | None]:
        used_keys = {key for driver in drivers for key in driver.path.source_keys}
        return {
            name: self._inputs.get_path("user", name, self._market, self._demand.frequency)
            for name in self._inputs.catalog.list_names("user", self._market)
            if used_keys.isdisjoint(self._inputs.catalog.find_keys("user", name, self._market))
        }

    def _get_input(self, variable: str, location: Location, excluded: Location = ()) -> DriverPath | None:
        return self._inputs.get_path("input", variable, location, self._demand.frequency, excluded)

    def _build_income_drivers(self) -> Iterator[Feature]:
        locations = [self._origin]
        if not self._is_origin:
            # The user's GDP for a destination represents its visitors' income; a publisher's does not.
            locations += [(self._market[0], "")] if self._origin else [(self._market[0], ""), (WORLD,)]
        for location in locations:
            quarterly = self._inputs.get_path("input", "gdp", location, Frequency.QUARTER)
            if quarterly and (monthly := self._get_input("gdp", location)):
                yield Feature(Role.GDP, Role.GDP, quarterly)
                yield Feature(
                    Role.GDP_MONTHLY, Role.GDP_MONTHLY, monthly, {"gdp": Elasticity(1.0, monthly.unknown_from)}
                )
                break
        if world := self._get_input("production", (WORLD,), excluded=self._destination):
            yield Feature(
                Role.WORLD_INCOME, Role.WORLD_INCOME, world, {"production": Elasticity(1.0, world.unknown_from)}
            )

    def _build_price_ratios(self) -> Iterator[Feature]:
        origin, destination = self._prices.get_level(self._origin), self._prices.get_level(self._destination)
        competitors = origin and self._prices.compute_competitor_level(
            self._dataset.competitors, self._origin + self._destination
        )
        world = destination and self._prices.get_world_level(self._destination)
        # `exponent` is that of the market's own price level in the ratio.
        for role, numerator, denominator, exponent in (
            (Role.OWN_PRICE, destination, origin, -1.0 if self._is_origin else 1.0),
            (Role.SUBSTITUTE_PRICE, competitors, origin, -1.0 if self._is_origin else 0.0),
            (Role.RELATIVE_PRICE, destination, world, 0.0 if self._is_origin else 1.0),
        ):
            if numerator and denominator:
                yield Feature(
                    role,
                    role,
                    multiply_paths([(numerator, 1.0), (denominator, -1.0)]),
                    self._compute_price_elasticities(exponent),
                )

    def _compute_price_elasticities(self, exponent: float) -> dict[str, Elasticity]:
        cpi = self._get_input("cpi", self._market)
        if not exponent or cpi is None:
            return {}
        rate = self._get_input("exchange_rate", self._market) or cpi
        return {
            "cpi": Elasticity(exponent, cpi.unknown_from),
            "exchange_rate": Elasticity(-exponent, rate.unknown_from),
        }

    def _build_search_drivers(self) -> Iterator[Feature]:
        frequency = self._demand.frequency
        queries = {
            name: path
            for name in self._inputs.catalog.list_names("query", self._market)
            if (path := self._inputs.get_path("query", name, self._market, frequency)) and self._is_informative(path)
        }
        known = {name: path.known_series for name, path in queries.items()}
        weights = compute_query_weights(self._demand, known, self._dataset.screening) if known else {}
        for name, path in queries.items():
            to_index = {Role.SEARCH_INDEX.value: Elasticity(np.sign(weights.get(name, 1.0)), path.unknown_from)}
            yield Feature(name, Role.QUERY, path, to_index)
        if not weights:
            return
        elasticities = {name: Elasticity(weight, queries[name].unknown_from) for name, weight in weights.items()}
        yield Feature(Role.SEARCH_INDEX, Role.SEARCH_INDEX, build_search_index(queries, weights), elasticities)
        native = {name: self._inputs.get_path("query", name, self._market) or queries[name] for name in weights}
        is_submonthly = any(path.series.frequency.periods_per_year > 12 for path in native.values())
        if frequency is Frequency.MONTH and is_submonthly:
            for week, path in enumerate(build_weekly_indices(queries, native, weights), start=1):
                elasticities = {
                    name: Elasticity(exponent, path.unknown_from)
                    for name, exponent in {**weights, "search_index": 1.0}.items()
                }
                yield Feature(f"search_week_{week}", Role.SEARCH_WEEK, path, elasticities)

    def _is_informative(self, path: DriverPath) -> bool:
        """Return whether `path` overlaps demand by `MIN_PERIODS` known periods, and varies over them."""
        values = self._get_overlap(path)
        return len(values) >= MIN_PERIODS[path.series.frequency] and np.ptp(values) > 1e-9 * np.abs(values).max()

    def _get_overlap(self, path: DriverPath) -> Floats:
        series = path.series
        first = max(series.get_index(self._demand.start), 0)
        end = min(series.get_index(path.unknown_from), series.get_index(self._demand.last) + 1)
        return series.values[first : max(end, 0)]

    def _select_usable(self, features: list[Feature]) -> list[Feature]:
        usable = [driver for driver in features if self._is_informative(driver.path)]
        if sum(driver.role is Role.SEARCH_WEEK for driver in usable) < 4:
            usable = [driver for driver in usable if driver.role is not Role.SEARCH_WEEK]
        return [
            Feature(str(driver.name), driver.role, self._trim_path(driver.path), driver.elasticities)
            for driver in usable
        ]

    def _trim_path(self, path: DriverPath) -> DriverPath:
        series = path.series
        series = series.slice_periods(
            series.get_index(self._demand.start - _LAG_HISTORY), series.get_index(self._end) + 1
        )
        return replace(path, series=series)


def _deduplicate_names(features: list[Feature]) -> list[Feature]:
    """Append the role to a duplicate name: a query may be named "gdp", or like one of the user's drivers."""
    by_name: dict[str, Feature] = {}
    for driver in features:
        while driver.name in by_name:
            driver = replace(driver, name=f"{driver.name} ({driver.role})")
        by_name[driver.name] = driver
    return list(by_name.values())
